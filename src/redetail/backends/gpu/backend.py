"""Which blocks run on the Triton kernels. Triton itself is imported only when one first does."""

import os
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from redetail.backends.base import Checkpointed, StandIn, tracing
from redetail.backends.gpu.heads import NearestHeadInStrips, PixelShuffleHeadInStrips
from redetail.backends.gpu.trial import Trial
from redetail.backends.pytorch import TorchBackend
from redetail.backends.untouched import LAYER_PARTS, Parts, is_untouched, is_usual, watched
from redetail.networks.atd.layer import Layer
from redetail.ops.precision import autocasting, full_precision

# Wider ones would not fit in a consumer card's shared memory.
WIDEST_HEAD = 128
WIDEST_QUERY = 64


@dataclass(frozen=True)
class TritonBackend(TorchBackend):
    name = "triton"
    trial: Trial | None = field(default=None, compare=False, repr=False)  # with none, the kernels always run

    def stand_ins(self) -> list[type[StandIn]]:
        return [*super().stand_ins(), TritonLayer, TritonLayerNorm, PixelShuffleHeadInStrips, NearestHeadInStrips]

    def take_notes(self) -> list[str]:
        return self.trial.take_notes() if self.trial else []


class OnKernels(StandIn):
    """Runs `fused` in place of the plain block, but only while the block is exactly what the kernels compute."""

    backend: TritonBackend
    parts: ClassVar[Parts] = {}

    def may_run(self, x: Tensor, dtype: torch.dtype, learns: bool) -> bool:
        raise NotImplementedError

    def fused(self, dtype: torch.dtype, *inputs: Any) -> Any:
        raise NotImplementedError

    def forward(self, *inputs: Any, **named: Any) -> Any:
        if tracing() or named or watched() or inputs[0].device.type not in kernel_devices():
            return super().forward(*inputs, **named)
        x, device = inputs[0], inputs[0].device
        dtype = torch.get_autocast_dtype(device.type) if autocasting(x) else torch.float32
        tensors = [tensor for tensor in inputs if tensor is not None]
        learns = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in (*tensors, *self.parameters()))
        usual = all(is_usual(tensor, device, dtype) for tensor in tensors) and is_untouched(self, self.parts, device)
        if not (usual and self.may_run(x, dtype, learns)):
            return super().forward(*inputs)
        with torch.set_grad_enabled(learns):
            return full_precision(partial(self.fused, dtype), *inputs)  # the kernels lower what they should


class TritonLayer(Checkpointed, OnKernels, Layer, replaces=Layer):
    parts = LAYER_PARTS

    def may_run(self, x: Tensor, dtype: torch.dtype, learns: bool) -> bool:
        if not fits(self) or x.shape[1] % self.swmsa.attention.side or x.shape[2] % self.swmsa.attention.side:
            return False
        trial = self.backend.trial  # fp32 has no use of the matrix units, so it is not worth a trial
        return trial is None or (dtype != torch.float32 and trial.admits(self, x, TritonBackend(dtype), learns))

    def fused(self, dtype: torch.dtype, x: Tensor, dictionary: Tensor) -> tuple[Tensor, Tensor]:
        from redetail.backends.gpu.layer import run_layer

        return run_layer(self, x, dictionary, dtype)


class TritonLayerNorm(OnKernels, nn.LayerNorm, replaces=nn.LayerNorm):
    def may_run(self, x: Tensor, dtype: torch.dtype, learns: bool) -> bool:
        return x.shape[-1:] == self.weight.shape and (self.backend.trial is None or self.backend.trial.is_passed)

    def fused(self, dtype: torch.dtype, x: Tensor) -> Tensor:
        from redetail.backends.gpu.layer import run_norm

        return run_norm(self, x)


def fits(layer: Layer) -> bool:
    """The paper's ablations, and sizes far past any preset's, are left to PyTorch."""
    if layer.tdca is None or layer.acmsa is None:
        return False
    heads, depthwise = layer.acmsa.attention.heads, layer.ffn.depthwise
    return (
        heads == layer.swmsa.position_bias.shape[1]
        and layer.qkv.in_features <= heads * WIDEST_HEAD
        and layer.tdca.query.out_features <= WIDEST_QUERY
        and 0 <= layer.swmsa.shift < layer.swmsa.attention.side
        and depthwise.groups == depthwise.in_channels
    )


def kernel_devices() -> tuple[str, ...]:
    """Triton's interpreter also runs the kernels on a CPU, slowly, for tests."""
    return ("cuda", "cpu") if os.environ.get("TRITON_INTERPRET") == "1" else ("cuda",)
