"""The stand-ins for what lies outside ATD's layers. They also serve DARTS, and a layer that has had to stay plain."""

from typing import Any

from torch import Tensor, nn

from redetail.backends.native.attention import Windows, WindowsAlone, bias_rows
from redetail.backends.native.fused import Fused
from redetail.backends.native.kernels import Kernels, zeros
from redetail.backends.native.operation import Operation, Tensors
from redetail.backends.native.projection import Projection, weights_of
from redetail.backends.pytorch import TorchWindows
from redetail.networks.atd.residual import ResidualConv
from redetail.networks.base import Layers, to_image, to_map
from redetail.ops.attention import WindowAttention

LEAST_FOR_INTEGERS = 16  # channels; a narrower layer gains nothing, and is one that takes or gives pixels


class Convolution(Operation):
    """Of a map, with an optional shortcut. A linear map's result is lowered, as autocast's would be."""

    def __init__(self, kernels: Kernels, layer: nn.Linear | nn.Conv2d) -> None:
        weights, linear = weights_of(layer), isinstance(layer, nn.Linear)
        super().__init__(kernels, *weights)
        if kernels.precision == "int16" and min(layer.weight.shape[:2]) < LEAST_FOR_INTEGERS:
            kernels = kernels.in_fp32()
        self.projection = Projection(kernels, *weights, 1 if linear else layer.weight.shape[-1])
        self.output = kernels.operands if linear else kernels.floats

    def forward(self, x: Tensor, shortcut: Tensor | None = None) -> tuple[Tensor, Tensors]:
        return self.projection(x, self.output(x, self.projection.outputs), shortcut), (x,)

    def backward(self, kept: Any, grad: Tensor) -> Tensors:  # type: ignore[override]
        (x,), x_grad = kept, None
        frozen = not any(weight.requires_grad for weight in self.weights)
        if x.requires_grad:
            x_grad = self.projection.input_grad(
                self.weights[0], grad, self.kernels.buffers.take(*x.shape, dtype=x.dtype)
            )
        return *((None, None) if frozen else self.projection.weight_grads(x, grad)), x_grad, grad


class Norm(Operation):
    def forward(self, x: Tensor, gain: Tensor, offset: Tensor) -> tuple[Tensor, Tensors]:
        out = self.kernels.floats(x)
        self.kernels("norm", x=x, gain=gain, offset=offset, out=out)
        return out, (x, gain)

    def backward(self, kept: Any, grad: Tensor) -> Tensors:  # type: ignore[override]
        (x, gain), x_grad, grads = kept, self.kernels.floats(grad), zeros(2, grad.shape[-1])
        self.kernels("norm_backward", x=x, gain=gain, out_grad=grad, x_grad=x_grad, grads=grads)
        return x_grad, *grads


class OnMaps(Fused):
    """A layer of torch's own may be given anything, and may have groups. The kernels take neither."""

    def kernels_for(self, *inputs: Any) -> Kernels | None:
        kernels = super().kernels_for(*inputs) if inputs[0].ndim == 4 else None
        return kernels if kernels and all(getattr(part, "groups", 1) == 1 for part in self.modules()) else None


class NativeLinear(OnMaps, nn.Linear, replaces=nn.Linear):
    def fused(self, kernels: Kernels, x: Tensor) -> Tensor:
        return self.packed(kernels, lambda: Convolution(kernels, self))(x.contiguous())


class NativeConv2d(OnMaps, nn.Conv2d, replaces=nn.Conv2d):
    def fused(self, kernels: Kernels, image: Tensor) -> Tensor:
        return to_image(self.packed(kernels, lambda: Convolution(kernels, self))(to_map(image)))


class NativeLayerNorm(OnMaps, nn.LayerNorm, replaces=nn.LayerNorm):
    def fused(self, kernels: Kernels, x: Tensor) -> Tensor:
        return Norm(kernels)(x.float().contiguous(), self.weight, self.bias)


class NativeResidualConv(OnMaps, ResidualConv, replaces=ResidualConv):
    parts = {"inner": Layers, "last": nn.Conv2d}  # noqa: RUF012

    def fused(self, kernels: Kernels, x: Tensor, shortcut: Tensor) -> Tensor:
        return self.packed(kernels, lambda: Convolution(kernels, self.last))(
            x.contiguous(), shortcut.float().contiguous()
        )


class NativeWindows(Fused, TorchWindows, replaces=WindowAttention):
    def fused(self, kernels: Kernels, qkv: Tensor, table: Tensor, shift: int) -> Tensor:
        windows = Windows(self.side, shift, (qkv.shape[-1] / 3 / table.shape[1]) ** -0.5)
        return WindowsAlone(kernels, bias_rows(table.float(), self.side), windows)(qkv.to(kernels.dtype).contiguous())
