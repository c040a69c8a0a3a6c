"""The ATD paper's pictures of the token dictionary, for any image."""

import math
from dataclasses import dataclass
from pathlib import Path

import torch
from matplotlib import colormaps
from matplotlib.figure import Figure
from torch import Tensor

from redetail.errors import require
from redetail.files import atomic
from redetail.imaging.write import write_pixels
from redetail.networks.atd.layer import TDCA
from redetail.networks.base import Network
from redetail.ops.attention import dictionary_scores
from redetail.ops.pixels import Pixels, to_pixels, to_tensor, with_channels
from redetail.ops.resize import mirror_to_multiple

LONGEST_SIDE = 768  # of a larger photo the middle is drawn, since all of it is run in one piece


@dataclass(frozen=True)
class Seen:
    """What one layer's dictionary attention was given and gave."""

    queries: Tensor  # [H, W, d_r]
    keys: Tensor  # [M, d_r]
    categories: Tensor  # [H, W]

    def shares(self) -> Tensor:
        return self.categories.flatten().bincount(minlength=len(self.keys)) / self.categories.numel()

    def evenness(self) -> float:
        """The entropy of the categories, where 1 is all entries used alike."""
        return float(torch.special.entr(self.shares()).sum()) / math.log(max(2, len(self.keys)))


def draw_dictionary(network: Network, pixels: Pixels, folder: Path, layer: int, entry: int | None) -> dict[str, object]:
    top, left = (max(0, (size - LONGEST_SIDE) // 2) for size in pixels.shape[:2])
    image = to_tensor(pixels[top : top + LONGEST_SIDE, left : left + LONGEST_SIDE])
    layers = watch(network, with_channels(image, network.config.channels))
    require(layers, "this model has no token dictionary to draw")
    require(-len(layers) <= layer < len(layers), f"--layer must lie in 0..{len(layers) - 1}, not {layer}")
    chosen = layers[layer]
    entry = int(chosen.shares().argmax()) if entry is None else entry
    require(0 <= entry < len(chosen.keys), f"--entry must lie in 0..{len(chosen.keys) - 1}, not {entry}")
    padded_height = mirror_to_multiple(image, network.config.multiple).shape[1]

    def at_pixels(values: Tensor) -> Tensor:
        """A U-Net's lower levels, and a stem, have fewer tokens than pixels."""
        factor = padded_height // len(values)
        return values.repeat_interleave(factor, 0).repeat_interleave(factor, 1)[: image.shape[1], : image.shape[2]]

    for number, seen in enumerate(layers):
        hues = at_pixels(seen.categories) * 0.618034 % 1  # steps of the golden ratio keep neighbours apart
        write_pixels(folder / f"categories-layer-{number:02}.png", coloured(hues, "turbo"))
    name = f"layer-{layer % len(layers):02}-entry-{entry}"
    members = at_pixels(chosen.categories) == entry
    write_pixels(folder / f"pixels-{name}.png", to_pixels(image.where(members, 0.85 + 0.15 * image)))
    attention = torch.cat(
        [dictionary_scores(rows, chosen.keys).softmax(-1)[..., entry].clone() for rows in chosen.queries.split(32)]
    )
    write_pixels(folder / f"attention-{name}.png", coloured(at_pixels(attention / attention.max()), "magma"))
    _plot_usage(layers, folder / "usage.png")
    return {
        "region": f"{image.shape[2]}×{image.shape[1]} at {left},{top}",
        "layer": layer % len(layers),
        "entry": entry,
        "entries used": [int(seen.shares().count_nonzero()) for seen in layers],
        "evenness": [round(seen.evenness(), 2) for seen in layers],
    }


@torch.no_grad()
def watch(network: Network, image: Tensor) -> list[Seen]:
    layers = []

    def record(_tdca: TDCA, _inputs: object, results: tuple[Tensor, ...]) -> None:
        categories, queries, keys = (result[0].cpu() for result in results[1:])
        layers.append(Seen(queries, keys, categories))

    hooks = [module.register_forward_hook(record) for module in network.modules() if isinstance(module, TDCA)]
    try:
        network(image[None].to(next(network.parameters()).device))
    finally:
        for hook in hooks:
            hook.remove()
    return layers


def coloured(values: Tensor, colour_map: str) -> Pixels:
    pixels: Pixels = colormaps[colour_map](values.numpy(), bytes=True)[..., :3]
    return pixels


def _plot_usage(layers: list[Seen], path: Path) -> None:
    figure = Figure((7, 4), layout="constrained")
    axes = figure.subplots()
    for number, seen in enumerate(layers):
        axes.plot(seen.shares().sort(descending=True).values, color=colormaps["viridis"](number / len(layers)))
    axes.set(
        xlabel="Entries, most used first",
        ylabel="Share of tokens",
        title="Use of the dictionary; later layers are lighter",
    )
    with atomic(path) as draft:
        figure.savefig(draft, format="png")
