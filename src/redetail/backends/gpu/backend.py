"""Which blocks run on the Triton kernels. Triton itself is imported only when one first does."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from redetail.backends.base import Checkpointed, StandIn, tracing
from redetail.backends.pytorch import TorchBackend
from redetail.backends.untouched import LAYER_PARTS, Parts, is_untouched, is_usual, watched
from redetail.networks.atd.layer import Layer
from redetail.ops.precision import autocasting


class OnKernels(StandIn):
    """Runs `fused` in place of the plain block, but only while the block is exactly what the kernels compute."""

    parts: ClassVar[Parts] = {}

    def fits(self) -> bool:
        return True

    def fused(self, dtype: torch.dtype, *inputs: Any) -> Any:
        raise NotImplementedError

    def forward(self, *inputs: Any, **named: Any) -> Any:
        if tracing() or named or watched():
            return super().forward(*inputs, **named)
        device = inputs[0].device
        dtype = torch.get_autocast_dtype(device.type) if autocasting(inputs[0]) else torch.float32
        usual = all(is_usual(x, device, dtype) for x in inputs) and is_untouched(self, self.parts, device)
        if not (usual and self.fits()):
            return super().forward(*inputs)
        learns = torch.is_grad_enabled() and any(x.requires_grad for x in (*inputs, *self.parameters()))
        with torch.autocast(device.type, enabled=False), torch.set_grad_enabled(learns):
            return self.fused(dtype, *inputs)


class TritonLayer(Checkpointed, OnKernels, Layer, replaces=Layer):
    parts = LAYER_PARTS

    def fits(self) -> bool:
        from redetail.backends.gpu.layer import fits

        return fits(self)

    def fused(self, dtype: torch.dtype, x: Tensor, dictionary: Tensor) -> tuple[Tensor, Tensor]:
        from redetail.backends.gpu.layer import run_layer

        return run_layer(self, x, dictionary, dtype)


class TritonLayerNorm(OnKernels, nn.LayerNorm, replaces=nn.LayerNorm):
    def fused(self, dtype: torch.dtype, x: Tensor) -> Tensor:
        from redetail.backends.gpu.layer import run_norm

        return run_norm(self, x)


@dataclass(frozen=True)
class TritonBackend(TorchBackend):
    name = "triton"

    def stand_ins(self) -> list[type[StandIn]]:
        return [*super().stand_ins(), TritonLayer, TritonLayerNorm]
