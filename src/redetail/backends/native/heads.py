"""The stand-ins for what enlarges the picture. They spare inference a copy of its largest maps."""

from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from redetail.backends.native.blocks import OnMaps
from redetail.backends.native.fused import Fused
from redetail.backends.native.kernels import Kernels, zeros
from redetail.backends.native.projection import Projection, weights_of
from redetail.networks.atd.heads import HIDDEN_SLOPE, OneStepHead, PixelShuffleHead
from redetail.networks.base import Layers, to_image, to_map


class ShuffledConvolution:
    """A convolution that writes each result where a pixel shuffle would move it. It has no gradient."""

    def __init__(self, kernels: Kernels, weights: tuple[Tensor, Tensor], kernel: int, factor: int) -> None:
        weight, bias = (x.unflatten(0, (-1, factor**2)).transpose(0, 1).flatten(0, 1) for x in weights)
        self.projection, self.factor = Projection(kernels, weight, bias, kernel), factor

    @classmethod
    def of(cls, kernels: Kernels, layer: nn.Conv2d, factor: int) -> "ShuffledConvolution":
        return cls(kernels, weights_of(layer), layer.weight.shape[-1], factor)

    def __call__(self, image: Tensor) -> Tensor:
        (batch, _, height, width), factor, projection = image.shape, self.factor, self.projection
        out = projection.kernels.buffers.take(batch, factor * height, width, projection.outputs // factor)
        return to_image(projection(to_map(image), out, shuffle=factor).view(batch, factor * height, factor * width, -1))


class Head(OnMaps):
    def kernels_for(self, *inputs: Any) -> Kernels | None:
        return None if torch.is_grad_enabled() else super().kernels_for(*inputs)


class NativeOneStepHead(Head, OneStepHead, replaces=OneStepHead):
    parts = dict.fromkeys(["hidden", "last"], nn.Conv2d)

    def fused(self, kernels: Kernels, y: Tensor) -> Tensor:
        exact = kernels if kernels.precision == "int16" else kernels.in_fp32()  # bf16 has too few digits for pixels

        def pack() -> tuple[ShuffledConvolution | None, ShuffledConvolution]:
            hidden = None if self.hidden is None else ShuffledConvolution.of(kernels, self.hidden, self.stem)
            return hidden, ShuffledConvolution.of(exact, self.last, self.factor)

        hidden, last = self.packed(kernels, pack)
        return last(F.leaky_relu_(hidden(y), HIDDEN_SLOPE) if hidden else y)


class NativePixelShuffleHead(Head, PixelShuffleHead, replaces=PixelShuffleHead):
    parts = {"steps": Layers} | dict.fromkeys(["first", "steps.0", "steps.1", "steps.2", "last"], nn.Conv2d)

    def fused(self, kernels: Kernels, y: Tensor) -> Tensor:
        with kernels.autocast():
            y = F.leaky_relu_(self.first(y), 0.01)
        for step in self.packed(
            kernels, lambda: [ShuffledConvolution.of(kernels, conv, self.factor) for conv in self.steps]
        ):
            y = step(y)
        return self.last(y)


class NativeBicubic(Fused, nn.Upsample, replaces=nn.Upsample):
    """A bicubic enlargement by a whole factor is a fixed 5×5 convolution and a pixel shuffle."""

    def kernels_for(self, *inputs: Any) -> Kernels | None:
        usual = self.mode == "bicubic" and self.scale_factor in range(2, 9) and not self.align_corners
        return super().kernels_for(*inputs) if usual and inputs[0].ndim == 4 and not inputs[0].requires_grad else None

    def fused(self, kernels: Kernels, image: Tensor) -> Tensor:
        factor, channels = int(self.scale_factor), image.shape[1]  # type: ignore[arg-type]
        kept: dict[tuple[int, int], ShuffledConvolution] = self.packed(kernels, dict)
        if (factor, channels) not in kept:
            weight = _bicubic_weight(factor, channels)
            kept[factor, channels] = ShuffledConvolution(kernels.in_fp32(), (weight, zeros(len(weight))), 5, factor)
        inside = slice(2 * factor, -2 * factor)
        return kept[factor, channels](F.pad(image, (2, 2, 2, 2), "replicate"))[..., inside, inside]


@cache
@torch.inference_mode(False)
def _bicubic_weight(factor: int, channels: int) -> Tensor:
    """What torch's own enlargement makes of the middle pixel, for an impulse at each tap."""
    impulses = to_image(torch.eye(25 * channels, dtype=torch.float32).view(-1, 5, 5, channels))
    middle = slice(2 * factor, 3 * factor)
    return F.interpolate(impulses, scale_factor=factor, mode="bicubic")[..., middle, middle].flatten(1).T
