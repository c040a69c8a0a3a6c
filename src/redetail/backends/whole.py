"""The stand-ins for whole networks, which every back end has. They set the precision, by autocast."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from redetail.backends.base import StandIn, tracing
from redetail.networks.atd.residual import ATD
from redetail.networks.atd.unet import ATDU
from redetail.networks.darts.aligned import AlignedDARTS
from redetail.networks.darts.blender import Blender
from redetail.networks.darts.paper import DARTS


@contextmanager
def without_tf32(device: torch.device) -> Iterator[None]:
    """cuDNN uses TF32 by default, which is good to three digits only."""
    if device.type != "cuda":
        yield
        return
    cudnn: Any = torch.backends.cudnn
    # Once a caller has used the newer switch, reading the older one raises.
    owner, switch, off = (
        (cudnn.conv, "fp32_precision", "ieee") if hasattr(cudnn, "conv") else (cudnn, "allow_tf32", False)
    )
    before = getattr(owner, switch)
    setattr(owner, switch, off)
    try:
        yield
    finally:
        setattr(owner, switch, before)


class Whole(StandIn):
    def forward(self, image: Tensor, *others: Any, **named: Any) -> Any:
        if tracing():
            return self._in_precision(image, *others, **named)
        with self._running(image):
            return self._in_precision(image, *others, **named)

    def _in_precision(self, image: Tensor, *others: Any, **named: Any) -> Any:
        # What the caller chose then holds: an autocast of their own, or the type that they gave the weights.
        if self.backend.dtype == torch.float32 or next(self.parameters()).dtype != torch.float32:
            return super().forward(image, *others, **named)
        with torch.autocast(image.device.type, self.backend.dtype):
            return super().forward(image, *others, **named)

    @contextmanager
    def _running(self, image: Tensor) -> Iterator[None]:
        try:
            with without_tf32(image.device):
                yield
        finally:
            self.backend.tidy()


class PreparedATD(Whole, ATD, replaces=ATD): ...


class PreparedATDU(Whole, ATDU, replaces=ATDU): ...


class PreparedDARTS(Whole, DARTS, replaces=DARTS): ...


class PreparedAlignedDARTS(Whole, AlignedDARTS, replaces=AlignedDARTS): ...


class PreparedBlender(Whole, Blender, replaces=Blender): ...


WHOLE_NETWORKS: list[type[StandIn]] = [PreparedATD, PreparedATDU, PreparedDARTS, PreparedAlignedDARTS, PreparedBlender]
