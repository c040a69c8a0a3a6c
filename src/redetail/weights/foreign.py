"""Opens the authors' and the community's checkpoints, whose settings must be inferred from their tensors."""

import math
import re
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from redetail.errors import UsageError, require
from redetail.networks.atd.config import ATDConfig, UNetConfig
from redetail.weights.card import Card
from redetail.weights.foreign_names import foreign_names
from redetail.weights.format import Checkpoint, blank_network, fill

Tensors = dict[str, Tensor]

_DERIVED = ("relative_position_index_SA", "no_norm", "mean")
_OPTIONAL_BIAS = re.compile(r"\.w(qkv|q|k|v)\.bias$")  # the authors' qkv_bias setting leaves these out


def import_checkpoint(stored: object, group_size: int | None = None) -> Checkpoint:
    tensors = _unwrap(stored)
    config = infer_config(tensors)
    network = blank_network(config if group_size is None else replace(config, group_size=group_size))
    names, own = foreign_names(network), network.state_dict()
    absent = {name: torch.zeros_like(own[key]) for key, name in names.items() if _OPTIONAL_BIAS.search(name)}
    fill(network, absent | {name: tensor for name, tensor in tensors.items() if not name.endswith(_DERIVED)}, names)
    guesses = [f"a group size of {config.group_size}, which --group-size changes"] if group_size is None else []
    if config.kind == "atd" and config.channels == 3 and not tensors.keys() & {"no_norm", "mean"}:
        guesses.append("the authors' mean colour, where neosr trains with 0.5")
    assumed = f"its file does not show all settings, so redetail assumed {', and '.join(guesses)}" if guesses else ""
    return Checkpoint(network, Card("upscale" if config.scale > 1 else "restore"), assumed)


def is_atd(stored: dict[str, Any]) -> bool:
    inner = stored.get("params_ema", stored.get("params", stored))
    return isinstance(inner, dict) and any(
        str(name).endswith(("fc_td.weight", "attn_aca.logit_scale")) for name in inner
    )


def infer_config(tensors: Tensors) -> ATDConfig | UNetConfig:
    require(is_atd(tensors), "it is not an ATD but another architecture, which can only restore photos and be scored")
    journal = any(name.endswith("fc_td.weight") for name in tensors)
    try:
        if "middle_blks.block.td" in tensors:
            return _unet_config(tensors)
        return _residual_config(tensors, journal)
    except KeyError as error:
        raise UsageError(f"it lacks the tensor {error.args[0]}") from error
    except UsageError:
        raise
    except (ValueError, RuntimeError, IndexError, TypeError, ZeroDivisionError) as error:
        raise UsageError("its tensors have shapes that no ATD has") from error


def _unwrap(stored: object) -> Tensors:
    if isinstance(stored, dict):
        stored = stored.get("params_ema", stored.get("params", stored))
    if not isinstance(stored, dict) or not all(isinstance(value, Tensor) for value in stored.values()):
        raise UsageError("it holds no state dict, either bare or under params_ema or params")
    return {str(name).removeprefix("module."): tensor for name, tensor in stored.items()}


def _residual_config(tensors: Tensors, journal: bool) -> ATDConfig:
    first = "layers.0.residual_group"
    width, channels = tensors["conv_first.weight"].shape[:2]
    head, scale = _head(tensors, channels)
    blocks = range(_count(tensors, "layers"))
    # For the CVPR generation this is spandrel's guess too, so that a file looks the same here and in chaiNNer.
    is_light = head == "one-step" and (journal or width == 48)
    return ATDConfig(
        generation="journal" if journal else "cvpr",
        scale=scale,
        channels=channels,
        width=width,
        depths=tuple(_count(tensors, f"layers.{i}.residual_group.layers") for i in blocks),
        head=head,
        group_size=128 if is_light else 256,
        bottleneck="conv_after_body.4.weight" in tensors,
        subtract_mean="no_norm" not in tensors,
        mean=_mean(tensors),
        **_block_sizes(tensors, first),
        **_ffn_sizes(tensors, [first]),
    )


def _unet_config(tensors: Tensors) -> UNetConfig:
    levels = [*(f"encoders.{i}.block" for i in range(3)), "middle_blks.block"]
    sizes = [_block_sizes(tensors, level) | {"depths": _count(tensors, f"{level}.layers")} for level in levels]
    columns: dict[str, Any] = {name: tuple(level[name] for level in sizes) for name in sizes[0]}
    width, channels = tensors["conv_first.weight"].shape[:2]
    bias = "conv_first.bias" in tensors
    return UNetConfig(channels=channels, width=width, bias=bias, **columns, **_ffn_sizes(tensors, levels))


def _mean(tensors: Tensors) -> tuple[float, float, float]:
    if "mean" not in tensors:
        return ATDConfig.mean
    red, green, blue = (round(value, 4) for value in tensors["mean"].flatten().expand(3).tolist())
    return red, green, blue


def _head(tensors: Tensors, channels: int) -> tuple[Any, int]:
    if "conv_up1.weight" in tensors:
        return "nearest", 4
    if "conv_before_upsample.0.weight" in tensors:
        steps = [tensor for name, tensor in tensors.items() if re.fullmatch(r"upsample\.\d+\.weight", name)]
        return "pixel-shuffle", math.prod(math.isqrt(step.shape[0] // step.shape[1]) for step in steps)
    if "upsample.0.weight" in tensors:
        return "one-step", math.isqrt(len(tensors["upsample.0.weight"]) // channels)
    return "same-size", 1


def _block_sizes(tensors: Tensors, block: str) -> dict[str, Any]:
    layer = f"{block}.layers.0"
    offsets, heads = tensors[f"{layer}.attn_win.relative_position_bias_table"].shape
    sizes = {
        "heads": heads,
        "window": (math.isqrt(offsets) + 1) // 2,
        "entries": len(tensors[f"{block}.td"]),
        "reduced_width": len(tensors[f"{layer}.attn_atd.wq.weight"]),
    }
    if f"{layer}.fc_td.weight" in tensors:
        sizes["category_width"] = len(tensors[f"{layer}.fc_td.weight"])
    return sizes


def _ffn_sizes(tensors: Tensors, blocks: list[str]) -> dict[str, Any]:
    shapes = [tensors[f"{block}.layers.0.convffn.fc1.weight"].shape for block in blocks]
    least = max(hidden / width for hidden, width in shapes)
    # The shortest decimal that gives every level its hidden width.
    ratios = (math.ceil(least * 10**digits + nudge) / 10**digits for digits in range(7) for nudge in (-1e-6, 1e-6))
    ratio = next((r for r in ratios if all(int(width * r) == hidden for hidden, width in shapes)), least)
    return {"ratio": ratio, "kernel": tensors[f"{blocks[0]}.layers.0.convffn.dwconv.depthwise_conv.0.weight"].shape[-1]}


def _count(tensors: Tensors, prefix: str) -> int:
    return len({name[len(prefix) + 1 :].split(".")[0] for name in tensors if name.startswith(prefix + ".")})
