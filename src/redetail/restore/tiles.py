"""Runs a network over an image of any size in overlapping tiles, and hands back their finished parts."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

from redetail.errors import require

GRID = 16  # tiles start on this grid, so windows and JPEG blocks lie as they would in one piece
DEFAULT_TILE = 384

Place = tuple[slice, slice]  # rows and columns of the input


@dataclass(frozen=True)
class Span:
    """A tile's extent along one axis."""

    seen: slice
    fading_in: slice  # where it is mixed with the tile before it
    fading_out: slice
    finished: slice  # the wanted part that needs no later tile; it may be empty

    def moved(self, offset: int) -> "Span":
        return Span(*(moved(part, offset) for part in vars(self).values()))


@dataclass(frozen=True)
class Tiling:
    size: int = DEFAULT_TILE  # the longest side of a tile without its margins; 0 is one piece
    margin: int = GRID  # how far a tile reaches into each neighbour
    blend: int = GRID // 2  # how far to each side of a cut two tiles are mixed

    def __post_init__(self) -> None:
        require(
            self.size == 0 or self.size >= GRID, f"tile must be at least {GRID}, or 0 for one piece, not {self.size}"
        )

    def cuts(self, length: int) -> list[int]:
        """With their margins all tiles but the last are equally long, so a picture's tiles have four shapes at most."""
        cells = -(-(length - 2 * self.margin) // GRID)
        if not self.size or cells <= self.size // GRID:
            return [0, length]
        count = -(-cells // (self.size // GRID))
        stride = -(-cells // count) * GRID
        return [0, *range(stride + self.margin, length - self.margin, stride), length]

    def spans(self, length: int, wanted: slice) -> list[Span]:
        """Of the tiles that have a part in `wanted`."""

        def overlap(cut: int) -> slice:
            return slice(cut - self.blend, cut + self.blend) if 0 < cut < length else slice(cut, cut)

        spans = []
        for start, end in pairwise(self.cuts(length)):
            seen = slice(max(0, start - self.margin), min(length, end + self.margin))
            fading_in, fading_out = overlap(start), overlap(end)
            first, last = (min(max(edge.start, wanted.start), wanted.stop) for edge in (fading_in, fading_out))
            if fading_in.start < wanted.stop and fading_out.stop > wanted.start:
                spans.append(Span(seen, fading_in, fading_out, slice(first, last)))
        return spans


def finished_parts(
    tiles_of: Callable[[slice], Iterable[Tensor]], rows: list[Span], columns: list[Span], scale: int
) -> Iterator[Iterator[Tensor]]:
    """For each row of tiles, the finished part of each. They have the very pixels that the whole has there.

    `tiles_of(rows)` gives [C, H, W] for each of the `columns`, `scale` times as large. They are changed in place.
    """
    above: list[Tensor | None] = [None] * len(columns)

    def band(row: Span) -> Iterator[Tensor]:
        left = None
        for index, (column, tile) in enumerate(zip(columns, tiles_of(row.seen), strict=True)):
            part, left = _joined(tile, left, column, 2, scale)
            part, above[index] = _joined(part, above[index], row, 1, scale)
            yield part

    return map(band, rows)


def run_tiled(
    tile: Callable[[slice, slice], Tensor], height: int, width: int, scale: int, tiling: Tiling
) -> Iterator[Tensor]:
    """The whole result, in strips of rows."""
    rows, columns = (tiling.spans(length, slice(0, length)) for length in (height, width))
    bands = finished_parts(lambda down: (tile(down, column.seen) for column in columns), rows, columns, scale)
    return (torch.cat(list(band), 2) for band in bands)


def length_of(part: slice) -> int:
    return int(part.stop - part.start)


def moved(part: slice, offset: int) -> slice:
    return slice(part.start + offset, part.stop + offset)


def _joined(piece: Tensor, tail: Tensor | None, span: Span, axis: int, scale: int) -> tuple[Tensor, Tensor]:
    """Fades `piece` in over the `tail` of the one before. Gives its finished part, and its own tail."""

    def within(part: slice) -> Tensor:
        return piece.narrow(axis, (part.start - span.seen.start) * scale, length_of(part) * scale)

    if tail is not None and (overlap := tail.shape[axis]):
        fading = 1 - (torch.arange(overlap, device=tail.device) + 0.5) / overlap
        within(span.fading_in).lerp_(tail, fading.view(-1, *[1] * (2 - axis)))
    return within(span.finished), within(span.fading_out).clone()
