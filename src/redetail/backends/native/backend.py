"""Which blocks run on the kernels."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import torch

from redetail.backends.base import StandIn
from redetail.backends.native import blocks, heads, layer
from redetail.backends.native.buffers import Buffers
from redetail.backends.native.kernels import Kernels
from redetail.backends.native.library import precisions
from redetail.backends.pytorch import TorchBackend


@dataclass(frozen=True)
class NativeBackend(TorchBackend):
    name = "native"
    instruction_set: str = "portable"
    integers: bool = False  # products that would be fp32 are int16
    buffers: Buffers = field(default_factory=Buffers, compare=False, repr=False)

    @property
    def precision(self) -> str:
        return "int16" if self.integers else super().precision

    def in_fp32(self) -> "NativeBackend":
        return replace(self, dtype=torch.float32, integers=False)

    def stand_ins(self) -> list[type[StandIn]]:
        return [
            *super().stand_ins(),
            layer.NativeLayer, layer.NativeStack, layer.NativeRefinement,
            blocks.NativeLinear, blocks.NativeConv2d, blocks.NativeLayerNorm, blocks.NativeResidualConv,
            blocks.NativeWindows,
            heads.NativeOneStepHead, heads.NativePixelShuffleHead, heads.NativeBicubic,
        ]  # fmt: skip

    def kernels(self) -> Kernels | None:
        """Those for the precision that autocast asks for, if there are any."""
        if not torch.is_autocast_enabled("cpu"):
            return Kernels(self.instruction_set, "int16" if self.integers else "fp32", self.buffers)
        usable = torch.get_autocast_dtype("cpu") == torch.bfloat16 and "bf16" in precisions(self.instruction_set)
        return Kernels(self.instruction_set, "bf16", self.buffers) if usable else None

    @contextmanager
    def keeping_memory(self) -> Iterator[None]:
        self.buffers.kept = True
        try:
            yield
        finally:
            self.buffers.kept = False
            self.buffers.release()

    def tidy(self) -> None:
        if not (self.buffers.kept or torch.is_grad_enabled()):  # training needs the same buffers at the next step
            self.buffers.release()
