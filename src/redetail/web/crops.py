"""Which part of a photo a preview restores."""

from dataclasses import dataclass
from itertools import pairwise

from pydantic import NonNegativeInt, PositiveInt

from redetail.batch.preview import part_around
from redetail.restore.tiles import GRID, Place, Tiling

_SPOT = 160  # pixels a side
_SMALL_VIEW = 224


@dataclass(frozen=True)
class Spot:
    """The HTTP API's: a square around a point, given as shares of the photo's width and height."""

    x: float
    y: float
    frame: int = 0

    def part(self, width: int, height: int, tiling: Tiling) -> Place:
        return part_around(self.x * width, self.y * height, _SPOT, height, width, GRID)


@dataclass(frozen=True)
class View:
    """The page's: what the user can see of the preview's side, in the photo's pixels."""

    left: NonNegativeInt
    top: NonNegativeInt
    width: PositiveInt
    height: PositiveInt
    frame: NonNegativeInt = 0

    def part(self, width: int, height: int, tiling: Tiling) -> Place:
        return _span(self.top, self.height, height, tiling), _span(self.left, self.width, width, tiling)


def _span(start: int, seen: int, length: int, tiling: Tiling) -> slice:
    """All of a small view, and of a large one what a single tile gives.

    It starts on the grid, so that a JPEG of it has its blocks where the whole has them.
    """
    start, stop = min(start, length - 1), min(start + seen, length)
    if stop - start <= _SMALL_VIEW:
        return slice(max(0, start // GRID - 1) * GRID, min(length, stop + GRID))
    low, high = next(cut for cut in pairwise(tiling.cuts(length)) if cut[1] > (start + stop) / 2)
    margin = GRID if high - low > 4 * GRID else 0  # where it is blended with its neighbours
    return slice(low and (low + margin) // GRID * GRID, high if high == length else high - margin)
