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
KEPT = 0.15  # of the way to pure black and white: few scenes reach them in every channel
STEEPEST = 2.4  # more gain than this would show little but grain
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
    black = sample.quantile(TAIL, 1).minimum(raw.quantile(DUSTIEST, 1))[:, None]
    white = sample.quantile(1 - TAIL, 1).maximum(raw.quantile(1 - DUSTIEST, 1))[:, None]
    knots = torch.linspace(0, 1, KNOTS, dtype=torch.float64).expand(len(sample), -1)

    # Levels. A narrow range is widened about its middle, so a blank sheet stays as it is.
    span = (white - black).clamp(min=1e-6)
    share = ((STEEPEST - 1) * span / ((1 - KEPT) * (1 - span)).clamp(min=1e-6)).mean().clamp(max=1) * (1 - KEPT)
    darkest, lightest = black * (1 - share), white + (1 - white) * share

    def levelled(x: Tensor) -> Tensor:
        """What lies beyond black and white is squeezed into the room that is left, not clipped."""
        below, above = (black - x).clamp(min=0) / (black + 1e-6), (x - white).clamp(min=0) / (1 - white + 1e-6)
        line = darkest + (lightest - darkest) * (x - black) / span
        return line.clamp(darkest, lightest) - darkest * below + (1 - lightest) * above

    gammas = _gammas(sample, levelled(sample)) ** (share / (1 - KEPT)) if len(sample) == 3 else 1
    return knots.lerp(_smoothed(levelled(knots).clamp(0, 1) ** gammas), ramp(_fading(black, white), HEALTHY, FADED))


def _fading(black: Tensor, white: Tensor) -> Tensor:
    """How far the ends have moved. A healthy photo may well lack a neutral white, so that counts for less."""
    return black.max() + 0.4 * (black.min() + 1 - white.max()) + 0.25 * (white.max() - white.min())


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
