"""Linear maps and dense convolutions, with their weights packed for the product in `native/product.h`."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from redetail.backends.native.kernels import Kernels, zeros

LEAST_FOR_WINOGRAD = 16  # input channels; with fewer, the transforms cost more than they save


def weights_of(layer: nn.Linear | nn.Conv2d) -> tuple[Tensor, Tensor]:
    """[outputs, y · x · inputs], and a bias."""
    weight = layer.weight if isinstance(layer, nn.Linear) else layer.weight.movedim(1, -1).flatten(1)
    return weight, weight.new_zeros(len(weight)) if layer.bias is None else layer.bias


def after_norm(norm: nn.LayerNorm, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    """Weights that have taken in the norm's gain and offset, which leaves the kernel only to standardise."""
    return weight * norm.weight, bias.addmv(weight, norm.bias)


def padded(x: Tensor, axis: int, multiple: int) -> Tensor:
    lacking = -x.shape[axis] % multiple
    return F.pad(x, (0, 0) * (x.ndim - 1 - axis) + (0, lacking)) if lacking else x


def winograd_terms(weight: Tensor) -> Tensor:
    """[outputs, 9 · inputs] -> [outputs, 16 · inputs], as `native/winograd.h` takes them."""
    line = torch.tensor([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]], dtype=torch.float32)
    return (torch.kron(line, line) @ weight.unflatten(1, (9, -1))).flatten(1)


class Projection:
    def __init__(
        self, kernels: Kernels, weight: Tensor, bias: Tensor | None, kernel: int = 1, normed: bool = False
    ) -> None:
        self.kernels, self.kernel, self.normed = kernels, kernel, normed
        self.outputs, self.inputs = weight.shape
        self._reverse: Projection | None = None
        self.in_terms = kernel == 3 and self.inputs >= 9 * LEAST_FOR_WINOGRAD
        rows, parts = (winograd_terms(weight.detach()), 16) if self.in_terms else (weight.detach(), 1)
        self.packed = rows.new_empty(
            kernels("packed_size", outputs=self.outputs, inputs=rows.shape[1] // parts, parts=parts)
        )
        bias = bias if bias is None else bias.contiguous()
        kernels("pack", weight=rows.contiguous(), bias=bias, parts=parts, packed=self.packed)

    def __call__(self, x: Tensor, out: Tensor, shortcut: Tensor | None = None, shuffle: int = 1) -> Tensor:
        x = x.float() if self.in_terms else x
        settings = {"kernel": self.kernel, "standardised": self.normed, "in_terms": self.in_terms}
        self.kernels("convolution", x=x, **settings, weights=self.packed, shortcut=shortcut, factor=shuffle, out=out)
        return out

    def weight_grads(self, x: Tensor, grad: Tensor) -> tuple[Tensor, Tensor]:
        grads = {"weight_grad": zeros(grad.shape[-1], self.inputs), "bias_grad": zeros(grad.shape[-1])}
        self.kernels("weight_grad", x=x, kernel=self.kernel, standardised=self.normed, out_grad=grad, **grads)
        return grads["weight_grad"], grads["bias_grad"]

    def input_grad(self, weight: Tensor, grad: Tensor, out: Tensor) -> Tensor:
        if self._reverse is None:
            taps = weight.unflatten(1, (self.kernel**2, -1))
            self._reverse = Projection(self.kernels, taps.flip(1).permute(2, 1, 0).flatten(1), None, self.kernel)
        return self._reverse(grad, out)

    def through_norm(self, weight: Tensor, x: Tensor, grad: Tensor, shortcut_grad: Tensor) -> Tensor:
        """The gradient of an `x` that went both through the norm and around it."""
        x_grad, reverse = self.kernels.floats(x), Projection(self.kernels, weight.T, None).packed
        self.kernels("through_norm", out_grad=grad, weights=reverse, x=x, shortcut_grad=shortcut_grad, x_grad=x_grad)
        return x_grad
