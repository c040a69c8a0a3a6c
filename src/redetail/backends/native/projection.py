"""Linear maps and dense convolutions, with their weights packed for the product in `native/product.h`."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from redetail.backends.native.kernels import Kernels


def weights_of(layer: nn.Linear | nn.Conv2d) -> tuple[Tensor, Tensor]:
    """[outputs, y · x · inputs], and a bias."""
    weight = layer.weight.movedim(1, -1).flatten(1)
    return weight, weight.new_zeros(len(weight)) if layer.bias is None else layer.bias


def after_norm(norm: nn.LayerNorm, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    """Weights that have taken in the norm's gain and offset, which leaves the kernel only to standardise."""
    return weight * norm.weight, bias.addmv(weight, norm.bias)


class Projection:
    def __init__(
        self, run: Kernels, weight: Tensor, bias: Tensor | None, kernel: int = 1, normed: bool = False
    ) -> None:
        self.run, self.kernel, self.normed = run, kernel, normed
        self.outputs, self.inputs = weight.shape
        per_word, extra = 4 // run.dtype.itemsize, -self.outputs % run.lanes
        padded = F.pad(weight.detach().to(run.dtype), (0, -self.inputs % per_word, 0, extra)).contiguous()
        words = padded.view(torch.float32).unflatten(0, (-1, run.lanes)).mT  # [vectors of outputs, words, lanes]
        self.packed = (
            words.flatten().view(run.dtype),
            torch.zeros(len(padded)) if bias is None else F.pad(bias.detach(), (0, extra)),
        )

    @classmethod
    def in_fp32(cls, run: Kernels, weight: Tensor, bias: Tensor, kernel: int = 1) -> "Projection":
        return cls(replace(run, dtype=torch.float32), weight, bias, kernel)

    def __call__(self, x: Tensor, out: Tensor, shortcut: Tensor | None = None) -> Tensor:
        self.run("convolution", x, self.kernel, self.normed, *self.packed, shortcut, out)
        return out

    def weight_grads(self, x: Tensor, grad: Tensor) -> tuple[Tensor, Tensor]:
        grads = torch.zeros(grad.shape[-1], self.inputs), torch.zeros(grad.shape[-1])
        self.run("weight_grad", x, self.kernel, self.normed, self.packed[0], grad, *grads)
        return grads

    def input_grad(self, weight: Tensor, grad: Tensor, out: Tensor) -> Tensor:
        """After a norm, this is the gradient of the standardised input."""
        reverse = weight.unflatten(1, (self.kernel**2, -1)).permute(2, 1, 0)
        return Projection(self.run, (reverse.flip(1) if self.kernel > 1 else reverse).flatten(1), None, self.kernel)(
            grad, out
        )

    def through_norm(self, weight: Tensor, x: Tensor, grad: Tensor, shortcut_grad: Tensor) -> Tensor:
        """The gradient of an `x` that went both through the norm and around it."""
        x_grad = self.input_grad(weight, grad, self.run.floats(x))
        self.run("norm_backward", x, None, x_grad, shortcut_grad, x_grad, None)
        return x_grad
