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


class Whole(StandIn):
    def forward(self, image: Tensor, *others: Any, **named: Any) -> Any:
        if tracing():
            return self._in_precision(image, *others, **named)
        with self._running(image):
            return self._in_precision(image, *others, **named)

    def _in_precision(self, image: Tensor, *others: Any, **named: Any) -> Any:
        if self.backend.dtype == torch.float32:  # the caller's own autocast then holds
            return super().forward(image, *others, **named)
        with torch.autocast(image.device.type, self.backend.dtype):
            return super().forward(image, *others, **named)

    @contextmanager
    def _running(self, image: Tensor) -> Iterator[None]:
        tf32 = image.is_cuda and torch.backends.cudnn.allow_tf32  # on by default, and good to three digits only
        try:
            if tf32:
                torch.backends.cudnn.allow_tf32 = False
            yield
        finally:
            if tf32:
                torch.backends.cudnn.allow_tf32 = True
            self.backend.tidy()


class PreparedATD(Whole, ATD, replaces=ATD): ...


class PreparedATDU(Whole, ATDU, replaces=ATDU): ...


class PreparedDARTS(Whole, DARTS, replaces=DARTS): ...


class PreparedAlignedDARTS(Whole, AlignedDARTS, replaces=AlignedDARTS): ...


class PreparedBlender(Whole, Blender, replaces=Blender): ...


WHOLE_NETWORKS: list[type[StandIn]] = [PreparedATD, PreparedATDU, PreparedDARTS, PreparedAlignedDARTS, PreparedBlender]
