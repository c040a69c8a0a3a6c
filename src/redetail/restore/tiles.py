"""Runs a network over an image of any size in overlapping tiles, and hands back finished strips of rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

from redetail.errors import require

GRID = 16  # tiles start on this grid, so windows and JPEG blocks lie as they would in one piece
DEFAULT_TILE = 384


@dataclass(frozen=True)
class Tiling:
    size: int = DEFAULT_TILE  # the longest side of a tile without its margins; 0 is one piece
    margin: int = GRID  # how far a tile reaches into each neighbour
    blend: int = GRID // 2  # how far to each side of a cut two tiles are mixed
    wrap: bool = False  # the outer tiles get a margin too, which lies beyond the image

    def __post_init__(self) -> None:
        require(
            self.size == 0 or self.size >= GRID, f"tile must be at least {GRID}, or 0 for one piece, not {self.size}"
        )

    def cuts(self, length: int) -> list[int]:
        """Edges of tiles that are as equal as the grid allows."""
        if not self.size or length <= self.size:
            return [0, length]
        cells = -(-length // GRID)
        count = -(-cells // (self.size // GRID))
        return [cells * i // count * GRID for i in range(count)] + [length]

    def spans(self, length: int) -> list[slice]:
        """What each tile sees, margins included."""
        beyond = self.margin * self.wrap
        return [
            slice(max(-beyond, start - self.margin), min(length + beyond, end + self.margin))
            for start, end in pairwise(self.cuts(length))
        ]

    def count(self, height: int, width: int) -> int:
        return (len(self.cuts(height)) - 1) * (len(self.cuts(width)) - 1)


def run_tiled(
    run: Callable[[slice, slice], Tensor], height: int, width: int, scale: int, tiling: Tiling
) -> Iterator[Tensor]:
    """`run(rows, columns)` gives [C, H, W] for that part of the input, `scale` times as large."""

    def band(rows: slice) -> Tensor:
        return torch.cat(list(_joined(lambda columns: run(rows, columns), width, 2, scale, tiling)), 2)

    return _joined(band, height, 1, scale, tiling)


def _joined(run: Callable[[slice], Tensor], length: int, axis: int, scale: int, tiling: Tiling) -> Iterator[Tensor]:
    """Pieces along one axis, each fading in over the end of the one before."""
    tail = None
    for (start, end), seen in zip(pairwise(tiling.cuts(length)), tiling.spans(length), strict=True):
        first, last = max(0, start - tiling.blend), min(length, end + tiling.blend)
        piece = run(seen).narrow(axis, (first - seen.start) * scale, (last - first) * scale)
        if tail is not None and (overlap := tail.shape[axis]):
            fading = (1 - (torch.arange(overlap) + 0.5) / overlap).view(-1, *[1] * (2 - axis))
            piece.narrow(axis, 0, overlap).lerp_(tail, fading)
        done = piece.shape[axis] if end == length else (end - tiling.blend - first) * scale
        tail = piece.narrow(axis, done, piece.shape[axis] - done).clone()
        if done:
            yield piece.narrow(axis, 0, done)
        del piece
