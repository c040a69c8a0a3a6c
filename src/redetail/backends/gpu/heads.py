"""The wide heads hold 64 channels at the output's size, which is more than any layer needs. So they work in strips."""

import torch
from torch import Tensor, nn

from redetail.backends.base import StandIn, tracing
from redetail.backends.untouched import Parts, is_untouched, watched
from redetail.networks.atd.heads import NearestHead, PixelShuffleHead
from redetail.networks.base import Layers

STRIPS = 4
LEAST_ROWS = 32  # of a strip
REACH = 3  # rows of the input, to each side, on which an output depends

_CONVOLUTIONS = "first", "steps.0", "steps.1", "steps.2", "smooth", "last"
_PARTS: Parts = {"steps": Layers, **dict.fromkeys(_CONVOLUTIONS, nn.Conv2d)}


class InStrips(StandIn):
    def forward(self, y: Tensor) -> Tensor:
        whole, height = super().forward, y.shape[2]
        if tracing() or torch.is_grad_enabled() or watched() or not self._is_local(y.device):
            return whole(y)
        strips, rows = [], max(LEAST_ROWS, -(-height // STRIPS))
        for start in range(0, height, rows):
            top = max(0, start - REACH)
            strip = whole(y[:, :, top : start + rows + REACH])
            scale = strip.shape[3] // y.shape[3]
            strips.append(strip[:, :, (start - top) * scale : (start - top + rows) * scale])
        return torch.cat(strips, 2)

    def _is_local(self, device: torch.device) -> bool:
        sides = (part.weight.shape[2] for part in self.modules() if isinstance(part, nn.Conv2d))
        return is_untouched(self, _PARTS, device) and max(sides) <= 3


class PixelShuffleHeadInStrips(InStrips, PixelShuffleHead, replaces=PixelShuffleHead): ...


class NearestHeadInStrips(InStrips, NearestHead, replaces=NearestHead): ...
