"""Which blocks run on the kernels."""

from dataclasses import dataclass, field

import torch

from redetail.backends.base import StandIn
from redetail.backends.native import blocks, heads, layer
from redetail.backends.native.buffers import Buffers
from redetail.backends.native.kernels import Kernels
from redetail.backends.native.library import cpu_features
from redetail.backends.pytorch import TorchBackend


@dataclass(frozen=True)
class NativeBackend(TorchBackend):
    name = "native"
    instruction_set: str = "portable"
    buffers: Buffers = field(default_factory=Buffers, compare=False, repr=False)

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
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else torch.float32
        has_bf16 = self.instruction_set == "avx512" and "bf16" in cpu_features()
        if dtype == torch.float32 or (dtype == torch.bfloat16 and has_bf16):
            return Kernels(self.instruction_set, dtype, self.buffers)
        return None

    def tidy(self) -> None:
        if not torch.is_grad_enabled():  # training needs the same buffers again at the next step
            self.buffers.release()
