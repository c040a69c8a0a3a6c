"""Keeps flat colour flat, and grey grey."""

from functools import reduce

import torch
import torch.nn.functional as F
from torch import Tensor

from redetail.ops.pixels import grey, ramp
from redetail.restore.guards.step import Corner, Step

FLAT, TEXTURED = 1.1 / 255, 5 / 255  # between these spreads of 3×3 pixels, detail is let in
PLAIN = 1 / 65535  # under this spread they are of one colour
BANDED, DISTINCT = 32 / 255, 64 / 255  # between these differences, two colours cease to be bands of one gradient
CELL, CELLS = 4, 5  # a pixel's surroundings are this many cells of this many pixels, each way


class Surroundings(Step):
    def after(self, result: Tensor, image: Tensor, corner: Corner) -> Tensor:
        return keep_to_surroundings(result, image)


def keep_to_surroundings(result: Tensor, image: Tensor) -> Tensor:
    """Limit `result`, in place if it is contiguous, by what lies around each pixel of `image`. Both are [C, H, W]."""
    result, (channels, height, width) = result.contiguous(), image.shape
    scale = result.shape[1] // height
    blocks = result.view(channels, height, scale, width * scale)

    def limit(bounds: tuple[Tensor, Tensor]) -> None:
        blocks.clamp_(*(F.interpolate(bound, scale_factor=scale)[:, :, None] for bound in bounds))

    if channels == 3:
        brightness, tint = grey(result), image - grey(image)
        result -= brightness
        limit(_widened(*_nearby_range(tint, tint), 4.0))
        result += brightness
    limit(_bounds(image))
    return result


def keep_flat(result: Tensor, image: Tensor) -> Tensor:
    """Stricter, for where nothing is to be repaired: a pixel that equals its neighbours keeps its very value."""
    planes = torch.cat([image, ramp(_spread_of_3x3(image), 0, FLAT)])
    enlarged = F.interpolate(planes[None], result.shape[1:])[0]
    return enlarged[:-1].lerp(keep_to_surroundings(result, image), enlarged[-1:])


def _bounds(image: Tensor) -> tuple[Tensor, Tensor]:
    """Detail may exceed the range around it, since a thin line is stronger than its reduction. Its ground may not.

    Beside a strong edge, the inside of a plain area may move only toward other plain areas that it resembles. So the
    bands of a sky are smoothed, and nothing bleeds across the edge.
    """
    spread, (low, high) = _spread_of_3x3(image), _nearby_range(image, image)
    flattest = -_running_peak(-spread, 3)  # of the squares in which each pixel lies
    loose = _widened(low, high, 8.0 * ramp(flattest, FLAT, TEXTURED).square())
    uneven = ramp(spread, 0, PLAIN)
    darkest, lightest = _nearby_range(image + uneven, image - uneven)  # which leaves out all but the plain areas
    held, alike = (1 - uneven) * _distinct(low, high), 1 - _distinct(darkest, lightest)
    return (
        loose[0].lerp_(image.lerp(darkest.minimum(image), alike), held),
        loose[1].lerp_(image.lerp(lightest.maximum(image), alike), held),
    )


def _distinct(low: Tensor, high: Tensor) -> Tensor:
    return ramp((high - low).amax(0, keepdim=True), BANDED, DISTINCT)


def _widened(low: Tensor, high: Tensor, slack: Tensor | float) -> tuple[Tensor, Tensor]:
    margin = (high - low).mul_(slack)
    return low - margin, high + margin


def _nearby_range(for_low: Tensor, for_high: Tensor) -> tuple[Tensor, Tensor]:
    """The least of the one and the greatest of the other in each pixel's surroundings."""
    channels, height, width = for_low.shape
    planes = F.pad(torch.cat([-for_low, for_high]), (0, -width % CELL, 0, -height % CELL), mode="replicate")
    cells = F.max_pool2d(planes.unflatten(1, (-1, CELL)).amax(2), (1, CELL))
    peaks = _running_peak(cells, CELLS)
    peaks[:channels].neg_()
    low, high = F.interpolate(peaks[None], scale_factor=CELL)[0, :, :height, :width].split(channels)
    return low, high


def _spread_of_3x3(image: Tensor) -> Tensor:
    return (_running_peak(image, 3) + _running_peak(-image, 3)).amax(0, keepdim=True)


def _running_peak(planes: Tensor, side: int) -> Tensor:
    """As `max_pool2d` with a stride of 1, which is many times slower on a CPU."""
    x = F.pad(planes, [side // 2] * 4, mode="replicate")
    for axis in (1, 2):
        x = reduce(torch.maximum, (x.narrow(axis, shift, planes.shape[axis]) for shift in range(side)))
    return x
