"""Kernel calls as one node of autograd's graph."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from redetail.backends.native.kernels import Kernels

Tensors = Sequence[Tensor | None]


class Operation(ABC):
    """Packs its weights when it is made. They may be any function of the parameters, which autograd then follows."""

    def __init__(self, kernels: Kernels, *weights: Tensor) -> None:
        self.kernels, self.training = kernels, torch.is_grad_enabled()
        self.weights = weights if self.training else ()

    def __call__(self, *inputs: Any) -> Any:
        if not self.training:
            return self.forward(*inputs)[0]
        self.kernels.buffers.training = True
        return _Node.apply(self, *self.weights, *inputs)  # type: ignore[no-untyped-call]

    @abstractmethod
    def forward(self, *inputs: Any) -> tuple[Any, Tensors]:
        """The result, and what `backward` will need."""

    @abstractmethod
    def backward(self, kept: Any, *grads: Tensor) -> Tensors:
        """The gradients of the weights, then of the inputs. Inputs at the end that have none may be left out."""


class _Node(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, operation: Operation, *arguments: Any) -> Any:
        result, kept = operation.forward(*arguments[len(operation.weights) :])
        ctx.save_for_backward(*operation.weights, *kept)  # so that autograd objects if a weight changes meanwhile
        ctx.operation = operation
        ctx.set_materialize_grads(False)
        return result

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():  # `once_differentiable` lets this pass where the incoming gradient is a constant
            raise RuntimeError("the native engine has no second derivatives; load the model with engine='torch'")
        if grads[0] is None:
            return (None,) * len(ctx.needs_input_grad)
        kept = ctx.saved_tensors[len(ctx.operation.weights) :]
        with torch.autocast("cpu", enabled=False):
            found = (
                None,
                *ctx.operation.backward(kept, *(grad if grad is None else grad.contiguous() for grad in grads)),
            )
        return tuple(found[i] if needed else None for i, needed in enumerate(ctx.needs_input_grad))
