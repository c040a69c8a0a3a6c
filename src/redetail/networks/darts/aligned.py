"""DARTS's blocks on top of a single-image ATD, for a reference that has been warped onto the input.

The base network enlarges both the input and a reduced copy of the warped reference. What it misses of the reference
is what it would miss of the input, if the match is true. The blocks decide how much of that detail to add at each
pixel. Detail has no colour of its own, so the reference's colours cannot leak in.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from redetail.networks.atd.residual import ATD
from redetail.networks.base import Network, conv, to_image, to_map, zeroed
from redetail.networks.darts.blocks import Stage, enlarged
from redetail.networks.darts.config import AlignedConfig
from redetail.networks.darts.evidence import level, opening_for
from redetail.ops.pixels import grey
from redetail.ops.precision import full_precision
from redetail.ops.resize import blur, mirror_to, mirror_to_multiple, resize

_DETAIL_GAIN = 16  # brings detail, a few levels in 255, near unit size
_EVIDENCE = 14  # channels


class Head(nn.Module):
    """A weight for each of two bands of detail, and a correction. All start at zero."""

    def __init__(self, config: AlignedConfig) -> None:
        super().__init__()
        self.factor = config.scale // config.stages[-1]
        self.norm = nn.LayerNorm(config.width)
        self.last = zeroed(conv(config.width, 2 + 3 * self.factor**2))

    def forward(self, x: Tensor, opening: Tensor) -> tuple[Tensor, Tensor]:
        y = full_precision(self.last, to_image(self.norm(x))) * opening
        return enlarged(y[:, :2], self.factor), F.pixel_shuffle(y[:, 2:], self.factor)


class AlignedDARTS(Network):
    config: AlignedConfig

    def __init__(self, config: AlignedConfig) -> None:
        super().__init__()
        self.config = config
        self.base = ATD(config.base).requires_grad_(False)
        self.first = conv(_EVIDENCE, config.width)
        self.stages = nn.ModuleList(
            Stage(config, 4 * (4 // factor) ** 2, first=factor == 1) for factor in config.stages
        )
        self.head = Head(config)

    @property
    def single_image(self) -> ATD:
        return self.base

    def forward(self, image: Tensor, warped: Tensor | None = None, confidence: Tensor | None = None) -> Tensor:
        """`warped` is [B, 3, 4H, 4W], and `confidence` [B, 2, H, W]: each match's score, and its support."""
        with torch.no_grad():
            single: Tensor = self.base(image)
            if warped is None or confidence is None:
                return single
            seen = resize(warped, *image.shape[2:])
            predicted = self.base(seen)
            detail = warped - predicted
            coarse = blur(detail, 1.0)
            evidence = mirror_to_multiple(_evidence(image, seen, detail, confidence), self.config.window)
            view = torch.cat([detail, grey(single - predicted)], 1) * _DETAIL_GAIN
            view = mirror_to(view, 4 * evidence.shape[2], 4 * evidence.shape[3])
            opening = evidence[:, :1] * opening_for(evidence[:, 1:2])

        x = to_map(full_precision(self.first, evidence))
        for factor, stage in zip(self.config.stages, self.stages, strict=True):
            x = stage(x, F.pixel_unshuffle(view, 4 // factor), to_map(enlarged(opening, factor)))
        height, width = single.shape[2:]
        weights, correction = (part[..., :height, :width] for part in self.head(x, enlarged(opening, factor)))
        return single + weights[:, :1] * coarse + weights[:, 1:] * (detail - coarse) + correction / (4 * _DETAIL_GAIN)


def _evidence(image: Tensor, seen: Tensor, detail: Tensor, confidence: Tensor) -> Tensor:
    """What tells a true match from a false one, at the input's size. The confidence comes first."""
    mismatch = image - seen
    fine_mismatch, texture = (grey(x - blur(x, 1.0)) for x in (mismatch, image))
    added = F.avg_pool2d(grey(detail).square(), 4)
    energies = torch.cat([mismatch.square().mean(1, keepdim=True), fine_mismatch.square(), texture.square(), added], 1)
    levels = [level(blur(energies, sigma)) for sigma in (0.8, 2.5)]
    agreement = (levels[0][:, 2:3] - levels[0][:, 1:2]).tanh()
    signed = (torch.cat([grey(mismatch), fine_mismatch, texture], 1) * _DETAIL_GAIN).tanh()
    return torch.cat([confidence, *levels, agreement, signed], 1)
