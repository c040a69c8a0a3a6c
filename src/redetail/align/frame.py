"""Another frame of the scene, ready to be merged with any part of the input."""

from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from redetail.align.comparison import SIDE, fit_blur, fit_tones, likeness, sharpness_and_noise, through_blur, toned
from redetail.align.flow import Flow, sampled
from redetail.ops.pixels import Pixels, grey, ramp, to_tensor, with_channels
from redetail.ops.resize import blur

MOST_PATCHES = 16  # each way
LONGEST_BLUR = 16  # its reach, in pixels
ALIKE = 0.75  # the correlation of two patches that show the same thing
LEAST_ALIKE = 0.3  # the share of textured patches that must be
MOST_WEIGHT = 5.0  # beside the input's 1
# Ranges of `sharpness_and_noise`'s figures over which a frame fades in.
SHARP_ENOUGH, SHARPER = (-0.25, -0.1), (0.14, 0.24)
INDEPENDENT, NOISY = (-0.25, -0.08), ((0.3 / 255) ** 2, (0.7 / 255) ** 2)
USUAL, MOVED = 2.2, 4.0  # between these multiples of the usual difference, a place is left out
_TONES = 5  # the brightnesses at which the usual difference is known


@dataclass(frozen=True)
class Frame:
    colour: Pixels
    flow: Flow
    curves: Tensor | None = None  # to the input's tones
    kernel: Tensor | None = None  # the input's blur, if this frame is sharper
    sharper: float = 0.0  # from 0 to 1
    weight: float = 0.0  # in the mean, beside the input's 1
    usual: Tensor | None = None  # the two `differences` where nothing moved, from dark to bright: [2, _TONES]

    def views(self, rows: Tensor, columns: Tensor, channels: int) -> tuple[Tensor, Tensor, Tensor]:
        """For places as `Flow.at` takes them: the frame, the frame as blurred as the input, and where it has any."""
        reach = 0 if self.kernel is None else len(self.kernel) // 2
        wide, inside = self._warped(rows, columns, channels, reach)
        if self.curves is not None:
            wide = toned(wide, self.curves)
        inner = ..., slice(reach, wide.shape[2] - reach), slice(reach, wide.shape[3] - reach)
        seen = wide if self.kernel is None else wide[inner].lerp(through_blur(wide, self.kernel), self.sharper)
        return wide[inner], seen, inside[inner]

    def agreement(self, own: Tensor, seen: Tensor, inside: Tensor) -> Tensor:
        """From 0, where something moved, to 1: [N, 1, H, W]."""
        assert self.usual is not None
        found, tone, texture = differences(own, seen)
        place = (tone * (_TONES - 1)).clamp(0, _TONES - 1 - 1e-4)[:, 0]
        usual = self.usual[:, place.long()].lerp(self.usual[:, place.long() + 1], place.frac()).transpose(0, 1)
        veto = ramp((found / (usual + texture)).amax(1, keepdim=True), USUAL, MOVED)
        veto = veto.maximum(F.max_pool2d(1 - inside.float(), 2, ceil_mode=True))
        reach = 1 + round(self.sharper)  # what is sharp here may have been blurred from beside
        veto = F.max_pool2d(veto, 2 * reach + 1, 1, reach)
        kept = 1 - veto.maximum(blur(veto, 1.0))
        return F.interpolate(kept, scale_factor=2, mode="bilinear")[..., : own.shape[2], : own.shape[3]]

    def _warped(self, rows: Tensor, columns: Tensor, channels: int, reach: int) -> tuple[Tensor, Tensor]:
        wider = (x[:, :1] + torch.arange(-reach, x.shape[1] + reach) for x in (rows, columns))
        points, size, parts = self.flow.at(*wider), torch.tensor(self.colour.shape[1::-1]), []
        for own in points:  # only what is needed becomes floats
            low = (own.amin((0, 1)) - 3).clamp(min=0).minimum(size - 1).long()
            (left, top), (right, bottom) = low.tolist(), (own.amax((0, 1)) + 3).long().maximum(low + 1).tolist()
            part = with_channels(to_tensor(self.colour[top:bottom, left:right]), channels)
            parts.append(sampled(part, own[None] - low, "bicubic"))
        return torch.cat(parts), ((points > 0) & (points < size)).all(3)[:, None]


def differences(own: Tensor, seen: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """At half size: the energy of the fine and the coarse difference; the brightness; and what texture excuses."""
    error, luma = own - seen, grey(own)
    fine, coarse, tone, squares = (
        F.avg_pool2d(x, 2, ceil_mode=True) for x in (error.square(), error, luma, luma.square())
    )
    planes = fine.mean(1, keepdim=True), blur(coarse, 0.9).square().mean(1, keepdim=True), tone, squares
    energies, tone, squares = blur(torch.cat(planes, 1), 1.1).split([2, 1, 1], 1)
    # No alignment is perfect, and the steeper a picture is, the more that shows.
    return energies, tone, (squares - tone.square()).clamp(min=0) * torch.tensor([0.012, 0.002])[:, None, None]


def compared(colour: Pixels, frame: Frame) -> Frame | None:
    """With all that merging needs. None if it does not show what the input, `colour`, shows."""
    height, width, channels = colour.shape
    side = min(SIDE, min(height, width) // 8 * 8)
    tops, lefts = (torch.linspace(0, x - side, min(MOST_PATCHES, 3 * x // side)).long() for x in (height, width))
    corners = torch.cartesian_prod(tops, lefts)
    own = torch.stack([to_tensor(colour[top : top + side, left : left + side]) for top, left in corners.tolist()])
    rows, columns = corners.T[..., None] + torch.arange(side) + 0.5
    seen, _, inside = frame.views(rows, columns, channels)
    (alike, strength), shown = likeness(own, seen), inside.flatten(1).float().mean(1) > 0.98
    textured = shown & (strength >= strength.quantile(0.6))
    same = shown & (alike > ALIKE)
    if same.sum() < max(2, LEAST_ALIKE * int(textured.sum())) or not (same & textured).any():
        return None

    frame = replace(frame, curves=fit_tones(own[same], seen[same]))
    seen = frame.views(rows, columns, channels)[0]
    errors = (own - seen).square().mean((1, 2, 3))
    same |= shown & (errors <= 1.5 * errors[same].median())  # a flat patch has no correlation to show
    sharpness, own_noise, their_noise = sharpness_and_noise(own[same], seen[same])
    weight = own_noise / their_noise.maximum(own_noise / MOST_WEIGHT).clamp(min=1e-12) * ramp(own_noise, *NOISY)
    weight *= ramp(sharpness, *SHARP_ENOUGH) * ramp(their_noise / own_noise.clamp(min=1e-12), *INDEPENDENT)
    sharper = float(ramp(sharpness, *SHARPER))
    frame = replace(frame, sharper=sharper, weight=float(weight) + sharper * (MOST_WEIGHT - float(weight)))
    if sharper:
        best = (strength * same).topk(min(96, int(same.sum()))).indices
        reach = min(LONGEST_BLUR, max(4, min(height, width) // 16))
        wide = frame._warped(rows[best], columns[best], channels, reach)[0]
        assert frame.curves is not None
        frame = replace(frame, kernel=fit_blur(own[best], toned(wide, frame.curves)), curves=None)
        frame = replace(frame, curves=fit_tones(own[same], frame.views(rows, columns, channels)[1][same]))
        seen = frame.views(rows, columns, channels)[1]
    return replace(frame, usual=_usual_differences(own[same], seen[same]))


def _usual_differences(own: Tensor, seen: Tensor) -> Tensor:
    """Noise depends on brightness, so each tone takes its figure from the patches that are nearest to it."""
    found, tone, _ = differences(own, seen)
    typical, tones = found.flatten(2).median(2).values, tone.mean((1, 2, 3))
    nearest = (tones - torch.linspace(0, 1, _TONES)[:, None]).abs().argsort()[:, : len(tones) // 3 + 1]
    return typical[nearest].median(1).values.T * torch.tensor([[1.0], [1.5]]) + (0.6 / 255) ** 2
