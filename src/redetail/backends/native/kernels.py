"""Calls a kernel with tensors."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from redetail.backends.native.buffers import Buffers
from redetail.backends.native.library import compiled


@dataclass(frozen=True)
class Kernels:
    instruction_set: str
    precision: str  # of the operands of products; their results and the residual stream are fp32
    buffers: Buffers

    def __call__(self, name: str, **arguments: object) -> Any:
        """`native/module.cpp` names each kernel and its arguments."""
        kernel = getattr(compiled(self.instruction_set), name)
        arrays = {key: _plain(value) for key, value in arguments.items()}
        return kernel(**arrays, precision=self.precision, threads=torch.get_num_threads())

    @property
    def dtype(self) -> torch.dtype:
        """That of the maps between products. Integers never leave a kernel."""
        return torch.bfloat16 if self.precision == "bf16" else torch.float32

    @property
    def lanes(self) -> int:
        return compiled(self.instruction_set).LANES

    def fingerprint(self, tensor: Tensor) -> int:
        return self("fingerprint", numbers=tensor.detach().numpy().ravel())

    def in_fp32(self) -> "Kernels":
        return replace(self, precision="fp32")

    def autocast(self) -> torch.autocast:
        """Makes a fused block that is called from another choose these same kernels."""
        return torch.autocast("cpu", torch.bfloat16, enabled=self.dtype == torch.bfloat16)

    def floats(self, like: Tensor, width: int | None = None) -> Tensor:
        """An uninitialised fp32 map with the pixels of `like`."""
        return self.buffers.take(*like.shape[:-1], width or like.shape[-1])

    def operands(self, like: Tensor, width: int | None = None) -> Tensor:
        """The same in the operands' type."""
        return self.buffers.take(*like.shape[:-1], width or like.shape[-1], dtype=self.dtype)


def zeros(*shape: int) -> Tensor:
    """In fp32, whatever the caller's default type is."""
    return torch.zeros(shape, dtype=torch.float32)


def _plain(value: object) -> object:
    if not isinstance(value, Tensor):
        return value
    return (value.view(torch.int16) if value.dtype == torch.bfloat16 else value.detach()).numpy()
