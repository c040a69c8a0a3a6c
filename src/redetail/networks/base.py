"""What all networks share."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Generic, TypeVar

import torch
from torch import Tensor, nn

if TYPE_CHECKING:
    from redetail.networks import Config

Layer = TypeVar("Layer", bound=nn.Module)


class Layers(nn.ModuleList, Generic[Layer]):
    """A ModuleList that keeps the type of what it holds."""

    if TYPE_CHECKING:

        def __init__(self, layers: Iterable[Layer]) -> None: ...
        def __iter__(self) -> Iterator[Layer]: ...
        def __getitem__(self, index: int) -> Layer: ...  # type: ignore[override]


class Network(nn.Module):
    """Takes [B, C, H, W] in 0..1, of any size, and gives it `config.scale` times as large, not clamped."""

    config: "Config"

    @property
    def single_image(self) -> "Network | None":
        """The network, or the part of it, that works without a reference."""
        return None if self.config.needs_reference else self

    def at_scale(self, scale: int) -> "Network":
        """With only the head for one of `config.scales`. It shares this network's parameters."""
        return self

    def at_each_scale(self, inputs: Mapping[int, Sequence[Tensor]]) -> list[Tensor]:
        """The outputs for batches of one size, each at its own scale. Several heads share one pass of the trunk."""
        return [self(*batch) for batch in inputs.values()]


def linear(inputs: int, outputs: int, bias: bool = True) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias)
    nn.init.trunc_normal_(layer.weight, std=0.02)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer


def conv(inputs: int, outputs: int, bias: bool = True, kernel: int = 3) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=bias)


def zeroed(layer: nn.Conv2d) -> nn.Conv2d:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


@torch.no_grad()
def favour_detail(layer: nn.Conv2d) -> nn.Conv2d:
    """Start a first convolution as a high-pass filter. Otherwise a pixel's colour drowns its far fainter detail."""
    level = layer.weight.mean((2, 3), keepdim=True)
    layer.weight.copy_(6 * (layer.weight - level) + 0.3 * level)
    return layer


def position_table(side: int, heads: int) -> nn.Parameter:
    table = nn.Parameter(torch.empty((2 * side - 1) ** 2, heads))
    nn.init.trunc_normal_(table, std=0.02)
    return table


def to_map(image: Tensor) -> Tensor:
    """Convolutions take images, [B, C, H, W]. All other layers take maps, [B, H, W, C]."""
    return image.permute(0, 2, 3, 1).contiguous()


def to_image(x: Tensor) -> Tensor:
    return x.permute(0, 3, 1, 2)
