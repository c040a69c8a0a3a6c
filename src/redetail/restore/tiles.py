"""Runs a network over an image of any size in overlapping tiles, and hands back finished strips of rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

from redetail.errors import require

GRID = 16  # tiles are cut on this grid, so windows and JPEG blocks lie as they would in one piece
DEFAULT_TILE = 384

Place = tuple[slice, slice]  # rows and columns of the input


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

    def spans(self, length: int, wanted: slice) -> list[tuple[slice, slice]]:
        """For each tile that has a part in `wanted`: what it sees, and what it gives."""

        def around(start: int, end: int, reach: int, beyond: int = 0) -> slice:
            return slice(max(-beyond, start - reach), min(length + beyond, end + reach))

        return [
            (around(start, end, self.margin, self.margin * self.wrap), around(start, end, self.blend))
            for start, end in pairwise(self.cuts(length))
            if start - self.blend < wanted.stop and end + self.blend > wanted.start
        ]


def run_tiled(
    tile: Callable[[slice, slice], Tensor],
    height: int,
    width: int,
    scale: int,
    tiling: Tiling,
    part: Place | None = None,
) -> Iterator[Tensor]:
    """`tile(rows, columns)` gives [C, H, W] for that place in the input, `scale` times as large.

    A `part` gets the very pixels that it has in the whole.
    """
    down, across = part or (slice(0, height), slice(0, width))

    def band(rows: slice) -> Tensor:
        pieces = _joined(lambda columns: tile(rows, columns), tiling.spans(width, across), across, 2, scale)
        out, done = None, 0
        for piece in pieces:  # one at a time, since a band of a large photo is hundreds of megabytes
            out = piece.new_empty(*piece.shape[:2], (across.stop - across.start) * scale) if out is None else out
            out[..., done : done + piece.shape[2]] = piece
            done += piece.shape[2]
        assert out is not None
        return out

    return _joined(band, tiling.spans(height, down), down, 1, scale)


def _joined(
    compute: Callable[[slice], Tensor], spans: list[tuple[slice, slice]], wanted: slice, axis: int, scale: int
) -> Iterator[Tensor]:
    """Pieces along one axis, each fading in over the end of the one before."""

    def between(piece: Tensor, origin: int, start: int, stop: int) -> Tensor:
        return piece.narrow(axis, (start - origin) * scale, (stop - start) * scale)

    tail = None
    for (seen, given), following in zip(
        spans, [*(given.start for _, given in spans[1:]), spans[-1][1].stop], strict=True
    ):
        piece = compute(seen)
        if tail is not None and (overlap := tail.shape[axis]):
            fading = (1 - (torch.arange(overlap).to(tail) + 0.5) / overlap).view(-1, *[1] * (2 - axis))
            piece.narrow(axis, (given.start - seen.start) * scale, overlap).lerp_(tail, fading)
        tail = between(piece, seen.start, following, given.stop).clone()
        start, stop = max(given.start, wanted.start), min(following, wanted.stop)
        if start < stop:
            yield between(piece, seen.start, start, stop)
        del piece
