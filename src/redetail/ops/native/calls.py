"""Calls a kernel with tensors."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from redetail.ops.native.buffers import Buffers
from redetail.ops.native.library import kernels


@dataclass
class Kernels:
    instruction_set: str
    bf16: bool
    buffers: Buffers = field(default_factory=Buffers)

    def __call__(self, name: str, *arguments: object) -> None:
        plain = [value.detach().numpy() if isinstance(value, Tensor) else value for value in arguments]
        getattr(kernels(self.instruction_set), name)(*plain, torch.get_num_threads())

    def output(self, like: Tensor, width: int) -> Tensor:
        return self.buffers.take(*like.shape[:-1], width)

    def partial_sums(self, *shape: int) -> Tensor:
        """Zeros for a sum over pixels. It is made in fixed parts, so the number of threads cannot change it."""
        return torch.zeros(kernels(self.instruction_set).PARTS, *shape)
