"""A layer's weights as the kernels take them: padded, merged, and in the precision of the products.

They are made anew at each pass, since no change to a parameter can be noticed without waiting for the card. That costs
three launches: the layout is worked out once, on the parameters' places, and is then a single gather.
"""

from functools import cache
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from redetail.backends.gpu.kernels import aligned
from redetail.networks.atd.layer import Layer
from redetail.ops.attention import relative_positions

_LAID_OUT = ("qkv.", "tdca.query.", "swmsa.", "acmsa.proj.", "ffn.fc", "ffn.depthwise.")


class Weights(NamedTuple):
    qkv: Tensor
    qkv_bias: Tensor
    query: Tensor
    query_bias: Tensor
    position_bias: Tensor  # [heads, query, key]
    proj: Tensor  # the windows' beside the groups'
    proj_biases: Tensor
    fc1: Tensor  # gives zeros where the category's embedding goes
    fc1_bias: Tensor
    depthwise: Tensor  # [side, side, C]
    depthwise_bias: Tensor
    fc2: Tensor
    fc2_bias: Tensor


def weights_of(layer: Layer, dtype: torch.dtype) -> Weights:
    named = {
        name: parameter
        for name, parameter in layer.named_parameters(remove_duplicate=False)
        if name.startswith(_LAID_OUT)
    }
    shapes = tuple((name, parameter.shape) for name, parameter in named.items())
    zero, index, sizes, laid_out = _layout(shapes, layer.swmsa.attention.side, layer.qkv.weight.device)
    numbers = torch.cat([zero, *(parameter.flatten() for parameter in named.values())]).index_select(0, index).to(dtype)
    return Weights(*(_first(piece, shape) for piece, shape in zip(numbers.split(sizes), laid_out, strict=True)))


def _first(piece: Tensor, shape: torch.Size) -> Tensor:
    return (piece if len(piece) == shape.numel() else piece[: shape.numel()]).view(shape)


@cache  # never emptied, since a CUDA graph may hold the index
@torch.inference_mode(False)
def _layout(
    shapes: tuple[tuple[str, torch.Size], ...], side: int, device: torch.device
) -> tuple[Tensor, Tensor, list[int], list[torch.Size]]:
    """Places count from 1, so that padding gathers the zero that stands first."""
    sizes = [shape.numel() for _, shape in shapes]
    places = torch.arange(1, sum(sizes) + 1, dtype=torch.int32, device=device).split(sizes)
    laid_out = _lay_out({name: run.view(shape) for (name, shape), run in zip(shapes, places, strict=True)}, side)
    pieces = [padded(tensor.flatten()) for tensor in laid_out]
    zero = torch.zeros(1, dtype=torch.float32, device=device)
    return zero, torch.cat(pieces), [len(piece) for piece in pieces], [tensor.shape for tensor in laid_out]


def padded(x: Tensor) -> Tensor:
    return F.pad(x, (0, aligned(x.shape[-1]) - x.shape[-1]))


def _lay_out(named: dict[str, Tensor], side: int) -> Weights:
    table, kernel = named["swmsa.position_bias"], named["ffn.depthwise.weight"]
    heads, inner = table.shape[1], aligned(len(kernel))

    def bias(name: str) -> Tensor:
        return named.get(f"{name}.bias", table.new_zeros(len(named[f"{name}.weight"])))

    def matrix(weight: Tensor) -> Tensor:
        return padded(padded(weight).T).T

    def by_head(x: Tensor, count: int) -> Tensor:
        return padded(x.unflatten(-1, (count, -1))).flatten(-2)

    def widened(x: Tensor) -> Tensor:
        return F.pad(x, (0, inner - x.shape[-1]))

    return Weights(
        padded(by_head(named["qkv.weight"].T, 3 * heads).T), by_head(bias("qkv"), 3 * heads),
        matrix(named["tdca.query.weight"]), padded(bias("tdca.query")),
        table.T[:, relative_positions(side, table.device)],
        matrix(by_head(torch.cat([named["swmsa.proj.weight"], named["acmsa.proj.weight"]], 1), 2 * heads)),
        padded(torch.stack([bias("swmsa.proj"), bias("acmsa.proj")])),
        matrix(widened(named["ffn.fc1.weight"].T).T), widened(bias("ffn.fc1")),
        padded(kernel[:, 0].permute(1, 2, 0)), padded(bias("ffn.depthwise")),
        matrix(named["ffn.fc2.weight"]), padded(bias("ffn.fc2")),
    )  # fmt: skip
