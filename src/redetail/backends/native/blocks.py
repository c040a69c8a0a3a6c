"""The stand-ins for what lies outside ATD's layers. They also serve DARTS, and a layer that has had to stay plain."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from redetail.backends.base import StandIn
from redetail.backends.native.attention import Windows, WindowsAlone, bias_rows
from redetail.backends.native.fused import Fused
from redetail.backends.native.kernels import Kernels
from redetail.backends.native.operation import Operation, Tensors
from redetail.backends.native.projection import Projection, weights_of
from redetail.backends.pytorch import TorchWindows
from redetail.networks.atd.heads import OneStepHead, PixelShuffleHead
from redetail.networks.atd.residual import ResidualConv
from redetail.networks.base import Layers, to_image, to_map
from redetail.ops.attention import WindowAttention


class Convolution(Operation):
    """Of a map, with an optional shortcut. A linear map's result is lowered, as autocast's would be."""

    def __init__(self, run: Kernels, layer: nn.Linear | nn.Conv2d) -> None:
        weights, linear = weights_of(layer), isinstance(layer, nn.Linear)
        super().__init__(run, *weights)
        self.projection = Projection(run, *weights, 1 if linear else layer.weight.shape[-1])
        self.output = run.operands if linear else run.floats

    def forward(self, x: Tensor, shortcut: Tensor | None = None) -> tuple[Tensor, Tensors]:
        self.needs_input_grad = x.requires_grad
        return self.projection(x, self.output(x, self.projection.outputs), shortcut), (x,)

    def backward(self, kept: Any, grad: Tensor) -> Tensors:  # type: ignore[override]
        (x,), x_grad = kept, None
        if self.needs_input_grad:
            x_grad = self.projection.input_grad(self.weights[0], grad, self.run.buffers.take(*x.shape, dtype=x.dtype))
        return *self.projection.weight_grads(x, grad), x_grad, grad


class Norm(Operation):
    def forward(self, x: Tensor, gain: Tensor, offset: Tensor) -> tuple[Tensor, Tensors]:
        out = self.run.floats(x)
        self.run("norm", x, gain, offset, out)
        return out, (x, gain)

    def backward(self, kept: Any, grad: Tensor) -> Tensors:  # type: ignore[override]
        x_grad, grads = self.run.floats(grad), torch.zeros(2, grad.shape[-1])
        self.run("norm_backward", *kept, grad, None, x_grad, grads)
        return x_grad, *grads


class OnMaps(Fused):
    """A layer of torch's own may be given anything, and may have groups. The kernels take neither."""

    def kernels_for(self, *inputs: Any) -> Kernels | None:
        run = super().kernels_for(*inputs) if inputs[0].ndim == 4 else None
        return run if run and all(getattr(part, "groups", 1) == 1 for part in self.modules()) else None


class NativeLinear(OnMaps, nn.Linear, replaces=nn.Linear):
    def fused(self, run: Kernels, x: Tensor) -> Tensor:
        return self.packed(run, lambda: Convolution(run, self))(x.contiguous())


class NativeConv2d(OnMaps, nn.Conv2d, replaces=nn.Conv2d):
    def fused(self, run: Kernels, image: Tensor) -> Tensor:
        return to_image(self.packed(run, lambda: Convolution(run, self))(to_map(image)))


class NativeLayerNorm(OnMaps, nn.LayerNorm, replaces=nn.LayerNorm):
    def fused(self, run: Kernels, x: Tensor) -> Tensor:
        return Norm(run)(x.float().contiguous(), self.weight, self.bias)


class NativeResidualConv(OnMaps, ResidualConv, replaces=ResidualConv):
    parts = {"inner": Layers, "last": nn.Conv2d}  # noqa: RUF012

    def fused(self, run: Kernels, x: Tensor, shortcut: Tensor) -> Tensor:
        return self.packed(run, lambda: Convolution(run, self.last))(x.contiguous(), shortcut.float().contiguous())


class NativeWindows(Fused, TorchWindows, replaces=WindowAttention):
    def fused(self, run: Kernels, qkv: Tensor, table: Tensor, shift: int) -> Tensor:
        windows = Windows(self.side, shift, (qkv.shape[-1] / 3 / table.shape[1]) ** -0.5)
        return WindowsAlone(run, bias_rows(table.float(), self.side), windows)(qkv.to(run.dtype).contiguous())


class ShuffledConvolution:
    """A convolution that writes each result where a pixel shuffle would move it. It has no gradient."""

    def __init__(self, run: Kernels, layer: nn.Conv2d, factor: int, exact: bool = False) -> None:
        weight, bias = (x.unflatten(0, (-1, factor**2)).transpose(0, 1).flatten(0, 1) for x in weights_of(layer))
        self.projection = (Projection.in_fp32 if exact else Projection)(run, weight, bias, layer.weight.shape[-1])
        self.factor = factor

    def __call__(self, x: Tensor) -> Tensor:
        (batch, height, width, _), factor, projection = x.shape, self.factor, self.projection
        out = projection.run.buffers.take(batch, factor * height, width, projection.outputs // factor)
        projection.run("shuffled_convolution", x, projection.kernel, *projection.packed, factor, out)
        return out.view(batch, factor * height, factor * width, -1)


class Head(OnMaps):
    def kernels_for(self, *inputs: Any) -> Kernels | None:
        return None if torch.is_grad_enabled() else super().kernels_for(*inputs)


class NativeOneStepHead(Head, OneStepHead, replaces=OneStepHead):
    parts = {"last": nn.Conv2d}  # noqa: RUF012

    def fused(self, run: Kernels, y: Tensor) -> Tensor:
        return to_image(
            self.packed(run, lambda: ShuffledConvolution(run, self.last, self.factor, exact=True))(to_map(y))
        )


class NativePixelShuffleHead(Head, PixelShuffleHead, replaces=PixelShuffleHead):
    parts = {"steps": Layers} | dict.fromkeys(["first", "steps.0", "steps.1", "steps.2", "last"], nn.Conv2d)

    def fused(self, run: Kernels, y: Tensor) -> Tensor:
        steps = self.packed(run, lambda: [ShuffledConvolution(run, step, self.factor) for step in self.steps])
        with run.autocast():
            y = to_map(F.leaky_relu_(self.first(y), 0.01))
        for step in steps:
            y = step(y)
        return self.last(to_image(y))


BLOCKS: list[type[StandIn]] = [
    NativeLinear, NativeConv2d, NativeLayerNorm, NativeResidualConv, NativeWindows, NativeOneStepHead,
    NativePixelShuffleHead,
]  # fmt: skip
