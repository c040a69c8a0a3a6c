"""The second half of an ATD layer on the kernels: x + FFN."""

from typing import Any

import torch
from torch import Tensor

from redetail.backends.native.kernels import Kernels
from redetail.backends.native.operation import Operation, Tensors
from redetail.backends.native.projection import Projection, padded

Weights = tuple[Tensor, Tensor]


class FeedForward(Operation):
    def __init__(self, kernels: Kernels, fc1: Weights, depthwise: Weights, fc2: Weights) -> None:
        # [vectors of channels, each tap and then the bias, lanes]
        taps = padded(torch.column_stack(depthwise), 0, kernels.lanes).unflatten(0, (-1, kernels.lanes)).mT.contiguous()
        super().__init__(kernels, *fc1, taps, *fc2)
        self.fc1, self.fc2 = Projection(kernels, *fc1, normed=True), Projection(kernels, *fc2)
        self.taps, self.kernel = taps.detach(), round(depthwise[0].shape[1] ** 0.5)

    def forward(self, x: Tensor, embeddings: Tensor | None, categories: Tensor | None) -> tuple[Tensor, Tensors]:
        """Inference overwrites `x`."""
        kernels = self.kernels
        u = kernels.buffers.take(*x.shape[:-1], self.fc2.inputs, dtype=kernels.dtype, briefly=not self.training)
        out = kernels.floats(x) if self.training else x
        mixed, first_slopes, second_slopes = (kernels.operands(u) if self.training else None for _ in range(3))
        kernels(
            "expand",
            x=x,
            weights=self.fc1.packed,
            embeddings=embeddings,
            categories=categories,
            u=u,
            slopes=first_slopes,
        )
        weights = {"taps": self.taps.flatten(1), "kernel": self.kernel, "weights": self.fc2.packed}
        kernels("contract", u=u, **weights, x=x, out=out, mixed=mixed, slopes=second_slopes)
        return out, (x, embeddings, categories, u, mixed, first_slopes, second_slopes)

    def backward(self, kept: Any, grad: Tensor) -> Tensors:  # type: ignore[override]
        x, embeddings, categories, u, mixed, first_slopes, second_slopes = kept
        (fc1, _, _, fc2, _), kernels = self.weights, self.kernels
        fc2_grads = self.fc2.weight_grads(mixed, grad)
        mixed_grad = self.fc2.input_grad(fc2, grad, kernels.operands(u))

        expanded_grad, taps_grad = kernels.operands(u), torch.zeros_like(self.taps)
        kernels(
            "depthwise_backward", u=u, flipped=_flipped(self.taps).flatten(1), kernel=self.kernel,
            first_slopes=first_slopes, second_slopes=second_slopes, mixed_grad=mixed_grad,
            expanded_grad=expanded_grad, grads=taps_grad.flatten(1),
        )  # fmt: skip
        del mixed_grad

        hidden_grad, embeddings_grad = expanded_grad[..., : len(fc1)], None
        if embeddings is not None:
            by_channel = expanded_grad[..., len(fc1) :].flatten(0, 2).T.float()
            places = categories.long().expand_as(by_channel)
            embeddings_grad = torch.zeros_like(embeddings.T).scatter_add_(1, places, by_channel).T
        fc1_grads = self.fc1.weight_grads(x, hidden_grad)
        x_grad = self.fc1.through_norm(fc1, x, hidden_grad, grad)
        return *fc1_grads, _flipped(taps_grad), *fc2_grads, x_grad, embeddings_grad


def _flipped(taps: Tensor) -> Tensor:
    """The taps in reverse order, with the bias still last."""
    return taps.flip(1).roll(-1, 1)
