"""Gives a faded print back its black, its white and its neutral greys."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from redetail.ops.pixels import Pixels, colour_of, peak, ramp, to_tensor
from redetail.prints.borders import inside_borders

SIDE = 256  # about the size at which a picture is measured
TAIL = 0.001  # the share of it that is darker than its black, or lighter than its white
DUSTIEST = 0.03  # the share of it that light marks, or dark ones, may cover
HEALTHY, FADED = 0.2, 0.32  # of `_fading`
MOST_LIFT, MOST_LOSS = 0.44, 0.37  # how far fading may have raised black, and lowered white
NEUTRAL = 0.6  # how much of their colour the scene's own darkest and lightest parts lose
NARROWEST = 0.15  # a channel with less range than this would show little but grain
NEAR_GREY = 0.2
KNOTS = 256


@dataclass(frozen=True)
class Curves:
    """One smooth, rising curve for each channel."""

    table: NDArray[np.float64]  # [C, KNOTS]: what evenly spaced levels from 0 to 1 become

    @classmethod
    def of(cls, pixels: Pixels) -> "Curves":
        return cls(_table(*_sample(pixels)).numpy())

    def apply(self, pixels: Pixels) -> Pixels:
        """To the picture that was measured, or to any part of it."""
        result, white, knots = pixels.copy(), peak(pixels.dtype), np.linspace(0, 1, KNOTS)
        for plane, curve in zip(np.moveaxis(colour_of(result), 2, 0), self.table, strict=True):
            levels = np.interp(np.linspace(0, 1, white + 1), knots, white * curve).round()
            for rows in np.array_split(plane, len(plane) // 64 + 1):
                rows[:] = np.interp(rows, knots, curve) if white == 1 else levels[rows]
        return result


def _sample(pixels: Pixels) -> tuple[Tensor, Tensor]:
    """[C, N] twice: some of the picture's colours, and the same without dust and grain. Borders are left out."""
    step = max(1, round(max(pixels.shape[:2]) / SIDE))
    colour, alpha = to_tensor(pixels[::step, ::step]).tensor_split([colour_of(pixels).shape[2]])
    smooth = _median(_median(colour))  # the first leaves the cores of large specks
    inside = inside_borders(smooth, (alpha >= alpha.amax((1, 2), keepdim=True) / 2).all(0))
    return colour[:, inside].double(), smooth[:, inside].double()


def _median(image: Tensor) -> Tensor:
    return F.pad(image, (2, 2, 2, 2), mode="replicate").unfold(1, 5, 1).unfold(2, 5, 1).flatten(3).median(3).values


def _table(raw: Tensor, sample: Tensor) -> Tensor:
    # Grass or small print has its extremes in detail that the median removes, but has more of it than there is dust.
    low = sample.quantile(TAIL, 1).minimum(raw.quantile(DUSTIEST, 1))[:, None]
    high = sample.quantile(1 - TAIL, 1).maximum(raw.quantile(1 - DUSTIEST, 1))[:, None]
    amount = ramp(_fading(low, high), HEALTHY, FADED) * ramp((high - low).max(), 0, NARROWEST)  # a blank sheet stays
    low = low.minimum(high - NARROWEST).clamp(min=0)
    high = high.maximum(low + NARROWEST)

    # Fading explains only so much of the missing range. The rest is a scene with no black or no white.
    black, white = _up_to(low, MOST_LIFT), 1 - _up_to(1 - high, MOST_LOSS)
    darkest, lightest = (x.lerp(x.mean(), NEUTRAL) for x in (_between(end, black, white) for end in (low, high)))

    def levelled(x: Tensor) -> Tensor:
        """What lies beyond the ends is squeezed into the room that is left, not clipped."""
        below, within, above = _between(x, 0, low), _between(x, low, high), _between(x, high, 1)
        return darkest * below + (lightest - darkest) * within + (1 - lightest) * above

    knots = torch.linspace(0, 1, KNOTS, dtype=torch.float64).expand(len(sample), -1)
    gammas = _gammas(sample, levelled(sample)) if len(sample) == 3 else 1
    return knots.lerp(_smoothed(levelled(knots) ** gammas), amount)


def _between(x: Tensor, start: Tensor | float, end: Tensor | float) -> Tensor:
    return ((x - start) / (end - start + torch.finfo(x.dtype).eps)).clamp(0, 1)


def _up_to(x: Tensor, limit: float) -> Tensor:
    """Nearly all of `x` while that is small, and never more than `limit`."""
    return 0.97 * x / (1 + (x / limit) ** 4) ** 0.25


def _fading(low: Tensor, high: Tensor) -> Tensor:
    """How far the ends have moved. Coloured highlights count only if they are also dull, which a sunset's are not."""
    dullness, cast = 1 - high.max(), high.max() - high.min()
    return low.max() + 0.4 * low.min() + 0.3 * dullness + 0.6 * cast * ramp(dullness, 0, 0.1)


def _gammas(faded: Tensor, levelled: Tensor) -> Tensor:
    """[3, 1]: the powers that make the commonest near-grey neutral, or give a sepia print its own tint again."""
    levelled = levelled.clamp(0.03, 0.97)
    tone, one_colour = levelled.mean(0), _monochrome(levelled)
    casts = _log_density(levelled) - _log_density(levelled).mean(0)
    cast, reach = torch.zeros_like(casts[:, :1]), NEAR_GREY + one_colour
    for _ in range(2):  # mean shift; a picture with few near-greys is left alone
        weights = tone * (1 - tone) * torch.exp(-((casts - cast) / reach).square().sum(0))
        cast = (weights * casts).mean(1, keepdim=True) / (weights.mean() + 0.005)

    tint = faded.mean(1, keepdim=True) - faded.mean()
    warmth = F.cosine_similarity(tint, tint.new_tensor([[0.6], [0.15], [-0.75]]), 0).abs()  # or a cyanotype's blue
    tinted = tone.mean() + tint * one_colour * ramp(warmth, 0.6, 0.8)
    return torch.exp(_log_density(tinted.clamp(0.03, 0.97)) - _log_density(tone.mean()) - cast)


def _log_density(levels: Tensor) -> Tensor:
    """Here a gamma is a plain shift."""
    return (-levels.log()).log()


def _monochrome(sample: Tensor) -> Tensor:
    """1 where a pixel's colour follows from its lightness alone, and 0 for a picture in colour."""
    powers = torch.vander(sample.mean(0), 5)
    unexplained = sample.T - powers @ torch.linalg.lstsq(powers, sample.T, driver="gelsd").solution
    return 1 - ramp(unexplained.square().mean().sqrt(), 0.012, 0.024)


def _smoothed(curves: Tensor) -> Tensor:
    """With corners rounded off, and the ends where they were."""
    for _ in range(16):
        curves[:, 1:-1] = (curves[:, :-2] + curves[:, 1:-1] + curves[:, 2:]) / 3
    return curves
