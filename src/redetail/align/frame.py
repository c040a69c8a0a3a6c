"""Another frame of the scene, ready to be merged with any part of the input."""

from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from redetail.align.comparison import LEVEL, Spectra, through_blur
from redetail.align.flow import Flow
from redetail.align.reference import hidden
from redetail.align.tones import Tones
from redetail.ops.pixels import Pixels, colour_of, grey, ramp, to_tensor, with_channels
from redetail.ops.resize import blur

USUAL, MOVED = 2.2, 4.0  # between these multiples of the usual difference, a place is left out
_TONES = 5  # the brightnesses at which the usual difference is known


@dataclass(frozen=True)
class Warp:
    pixels: Pixels  # the frame's
    flow: Flow

    def __call__(self, rows: Tensor, columns: Tensor, channels: int, reach: int) -> tuple[Tensor, Tensor]:
        """At places as `Flow.at` takes them: the frame with a margin of `reach`; and where it ends or is hidden."""
        wider = (x[:, :1] + torch.arange(-reach, x.shape[1] + reach) for x in (rows, columns))
        points, size, parts, gaps = self.flow.at(*wider), torch.tensor(self.pixels.shape[1::-1]), [], []
        for own in points:  # only what is needed becomes floats
            low = (own.amin((0, 1)) - 3).clamp(min=0).minimum(size - 1).long()
            (left, top), (right, bottom) = low.tolist(), (own.amax((0, 1)) + 3).long().maximum(low + 1).tolist()
            part = self.pixels[top:bottom, left:right]
            grid = (own - low)[None] * 2 / torch.tensor(part.shape[1::-1]) - 1
            colour = with_channels(to_tensor(colour_of(part)), channels)[None]
            parts.append(F.grid_sample(colour, grid, "bicubic", "border", align_corners=False))
            shown = torch.from_numpy(~hidden(part).any(2))[None, None].float()
            gaps.append(F.grid_sample(shown, grid, "nearest", align_corners=False) == 0)
        return torch.cat(parts), inner(torch.cat(gaps), reach)


@dataclass(frozen=True)
class Gift:
    """What a frame offers to a part of the input."""

    change: Tensor  # how it differs from the input, at the same sharpness
    detail: Tensor  # what it has beyond that
    agreement: Tensor  # from 0, where something moved, to 1
    fine_agreement: Tensor  # the same for the `finest` of the change


@dataclass(frozen=True)
class Frame:
    warp: Warp
    kernel: Tensor  # makes it as sharp or as blurred as the input
    tones: Tones
    sharper: float  # from 0 to 1: how far what the kernel takes away is true detail
    softening: Tensor | None  # for a sharper frame, the kernel that takes its halos out
    weight: float  # in the mean, beside the input's 1
    fine: float  # how much of its finest detail is worth taking
    gain: float  # at which the two are compared; the figures below are for that brightness
    noise: float  # the variance of the input's, as far as this frame does not share it
    usual: Tensor  # the `_differences` where nothing moved, from dark to bright: [3, _TONES]
    samples: dict[int, Tensor]  # its brightness in each of the input's patches that it shows

    def gift(self, own: Tensor, rows: Tensor, columns: Tensor) -> Gift:
        """To a part of the input, [1, C, H, W]."""
        reach = len(self.kernel) // 2
        wide, missing = self.warp(rows, columns, own.shape[1], reach)
        seen = self.tones(through_blur(wide, self.kernel))
        sharp = seen if self.softening is None else self.tones(through_blur(wide, self.softening))
        change, detail = self.tones.change(seen - own), self.tones.change(sharp - seen)
        trust = self._trust(own, change, missing | self.tones.clipped(inner(wide, reach)))
        trust = F.interpolate(trust, scale_factor=2, mode="bilinear")[..., : own.shape[2], : own.shape[3]]
        return Gift(change, detail, *trust.split(1, 1))

    def repeats(self, other: "Frame") -> bool:
        """Whether it shows no more than another frame, and with the same noise or next to none."""
        both = sorted(self.samples.keys() & other.samples.keys())
        if len(both) < 0.8 * len(self.samples):
            return False
        pair = (torch.stack([frame.samples[number] for number in both]) for frame in (self, other))
        return bool(Spectra(*pair).unexplained()[1:3].min() <= 0.3 * self.noise + 1e-9)

    def _trust(self, own: Tensor, change: Tensor, missing: Tensor) -> Tensor:
        """A gift's two agreements, at half size."""
        found, tone, texture = _differences(own * self.gain, change * self.gain)
        place = (tone * (_TONES - 1)).clamp(0, _TONES - 1 - 1e-4)[:, 0]
        usual = self.usual[:, place.long()].lerp(self.usual[:, place.long() + 1], place.frac()).transpose(0, 1)
        # No alignment is perfect, and the steeper a picture is, the more that shows.
        excused = usual[:, :2] + texture * torch.tensor([0.012, 0.002])[:, None, None]
        veto = ramp((found[:, :2] / excused).amax(1, keepdim=True), USUAL, MOVED)
        noiseless = ramp(texture / (self.noise + 1e-12), 0.1, 0.02) * (1 - self.sharper)
        reach = 1 + round(self.sharper)  # what is sharp here may have been blurred from beside
        veto = F.max_pool2d(veto.maximum(noiseless), 2 * reach + 1, 1, reach)
        veto = veto.maximum(F.max_pool2d(F.max_pool2d(missing.float(), 3, 1, 1), 2, ceil_mode=True))
        kept = 1 - veto.maximum(blur(veto, 1.0))
        # Resampling spoils the finest detail, and a network, which would have removed noise, keeps that error.
        fine = self.fine * (usual[:, 2:] / found[:, 2:]).clamp(max=1).square()
        return torch.cat([kept, kept * (fine + self.sharper * (1 - fine))], 1)


def finest(image: Tensor) -> Tensor:
    return image - blur(image, 0.8)


def _differences(own: Tensor, change: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """At half size: the energy of the whole, the coarse and the finest change; the input's brightness; its variance."""
    luma, halved = grey(own), partial(F.avg_pool2d, kernel_size=2, ceil_mode=True)
    whole, fine = halved(change.square()).mean(1, keepdim=True), halved(finest(grey(change)).square())
    coarse = blur(halved(change), 0.9).square().mean(1, keepdim=True)
    planes = whole, coarse, fine, halved(luma), halved(luma.square())
    energies, tone, squares = blur(torch.cat(planes, 1), 1.1).split([3, 1, 1], 1)
    return energies, tone, (squares - tone.square()).clamp(min=0)


def inner(wide: Tensor, reach: int) -> Tensor:
    return wide[..., reach:-reach, reach:-reach]


def usual_differences(own: Tensor, change: Tensor) -> Tensor:
    """Noise depends on brightness, so each tone takes its figure from the patches that are nearest to it."""
    found, tone, _ = _differences(own, change)
    typical, tones = found.flatten(2).median(2).values, tone.mean((1, 2, 3))
    nearest = (tones - torch.linspace(0, 1, _TONES)[:, None]).abs().argsort()[:, : len(tones) // 3 + 1]
    slack, floor = torch.tensor([[1.0, 1.5, 1.0], [0.6 * LEVEL, 0.6 * LEVEL, 0.1 * LEVEL]])
    return (typical[nearest].median(1).values * slack + floor**2).T
