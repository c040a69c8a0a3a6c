"""One image through one network."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from redetail.backends import backend_of
from redetail.errors import InputError, require
from redetail.imaging.jpeg import JpegTables
from redetail.networks.base import Network
from redetail.ops.pixels import Pixels, colour_of, to_pixels, to_tensor
from redetail.ops.resize import resize
from redetail.restore.alpha import spread_visible
from redetail.restore.forward import forward
from redetail.restore.guards import exposure_gain, keep_to_surroundings
from redetail.restore.guides import Guide
from redetail.restore.jpeg_bounds import bounded, was_coarser_before
from redetail.restore.strength import weakened
from redetail.restore.tiles import GRID, Tiling, run_tiled

SMALLEST_RETRY = 4 * GRID
NO_HELP = "warning: the reference did not help; it must show the same thing, larger and sharper"


@dataclass(frozen=True)
class Treatment:
    """What is done around the network. By default, nothing."""

    guarded: bool = False  # apply the rules of `guards`
    strength: float = 1.0
    wrap: bool = False  # the picture is a tile of a pattern, whose opposite edges meet
    jpeg: JpegTables | None = None  # keep a repair within these

    def __post_init__(self) -> None:
        require(0 <= self.strength <= 1, f"strength must lie in 0..1, not {self.strength}")


@dataclass
class Run:
    network: Network
    pixels: Pixels  # HWC
    tiling: Tiling
    guide: Guide = field(default_factory=Guide)
    advance: Callable[[float], None] = lambda share: None  # hears each finished share of the image; may raise to stop
    treatment: Treatment = field(default_factory=Treatment)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.treatment.jpeg and was_coarser_before(colour_of(self.pixels), self.treatment.jpeg):
            self.treatment = replace(self.treatment, jpeg=None)
            self._note("it shows the blocks of an earlier, coarser JPEG, so its own tables did not limit the repair")
        lifts = self.treatment.guarded and not self.network.config.reference and not self.treatment.jpeg
        self._gain = exposure_gain(colour_of(self.pixels)) if lifts else 1.0
        self._batch_pixels = backend_of(self.network).batch_pixels

    def strips(self) -> Iterator[Pixels]:
        """The result from top to bottom, in the input's type."""
        height, width, _ = self.pixels.shape
        tiling = replace(self.tiling, wrap=self.treatment.wrap)
        ready: dict[tuple[int, int], Tensor] = {}

        def tile(rows: slice, columns: slice) -> Tensor:
            if (columns.start, columns.stop) not in ready:  # a GPU takes the next tiles of this size too
                alike = [s for s in tiling.spans(width) if s.stop > columns.stop and _length(s) == _length(columns)]
                batch = [columns, *alike][: max(1, self._batch_pixels // (_length(rows) * _length(columns)))]
                ready.update(zip(((s.start, s.stop) for s in batch), self._within_memory(rows, batch), strict=False))
            self.advance(1 / tiling.count(height, width))
            return ready.pop((columns.start, columns.stop))

        for strip in run_tiled(tile, height, width, self.network.config.scale, tiling):
            yield from (to_pixels(rows, self.pixels.dtype) for rows in strip.split(128, 1))
            del strip
        if not self.guide.helped:
            self._note(NO_HELP)

    def whole(self) -> Pixels:
        return np.concatenate(list(self.strips()))

    def _within_memory(self, rows: slice, batch: list[slice]) -> list[Tensor]:
        """The tiles of `batch`, or at least the first."""
        columns = batch[0]
        height, width = _length(rows), _length(columns)
        try:
            return self._tiles(rows, batch)
        except (MemoryError, RuntimeError) as error:
            if not isinstance(error, MemoryError | torch.OutOfMemoryError) and "memory" not in str(error):
                raise
            if len(batch) == 1 and max(height, width) <= SMALLEST_RETRY:
                raise InputError(
                    "memory ran out even for the smallest tiles; try a smaller model or --device cpu"
                ) from error
        if len(batch) > 1:
            self._batch_pixels = 0
            return self._within_memory(rows, [columns])
        self._note("memory ran out, so some tiles were made smaller")

        def part(inner_rows: slice, inner_columns: slice) -> Tensor:
            return self._within_memory(_moved(inner_rows, rows.start), [_moved(inner_columns, columns.start)])[0]

        smaller = replace(self.tiling, size=max(GRID, max(height, width) // 3))
        return [torch.cat(list(run_tiled(part, height, width, self.network.config.scale, smaller)), 1)]

    def _tiles(self, rows: slice, batch: list[slice]) -> list[Tensor]:
        images = [self._cut(rows, columns) for columns in batch]
        has_alpha = len(images[0]) in (2, 4)
        colours = torch.stack([spread_visible(image[:-1], image[-1:]) if has_alpha else image for image in images])
        guidance = zip(*(self.guide.inputs((rows, columns)) for columns in batch), strict=True)
        restored = self._exposed(colours, [torch.stack(parts) for parts in guidance])
        tiles = []
        for result, colour, image, columns in zip(restored, colours, images, batch, strict=True):
            result = self.guide.improved(result, colour, (rows, columns), lambda x: self._exposed(x[None], [])[0])
            if self.treatment.guarded:
                result = keep_to_surroundings(result.contiguous(), colour)
            if self.treatment.jpeg:
                result = bounded(result, colour, self.treatment.jpeg, (rows.start, columns.start))
            result = weakened(result, colour, self.treatment.strength)
            tiles.append(torch.cat([result, resize(image[-1:], *result.shape[1:])]) if has_alpha else result)
        return tiles

    def _cut(self, rows: slice, columns: slice) -> Tensor:
        """What lies beyond an edge comes from the opposite one."""
        height, width, _ = self.pixels.shape
        places = np.ix_(np.arange(rows.start, rows.stop) % height, np.arange(columns.start, columns.stop) % width)
        return to_tensor(self.pixels[places])

    def _exposed(self, images: Tensor, guidance: list[Tensor]) -> Tensor:
        if self._gain == 1:
            return forward(self.network, images, guidance, self._note)
        shown = (images * self._gain).clamp(max=1)
        result = forward(self.network, shown, guidance, self._note) / self._gain
        return result + resize(images - shown / self._gain, *result.shape[2:])  # the few lights that did not fit

    def _note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


def _length(part: slice) -> int:
    return int(part.stop - part.start)


def _moved(part: slice, offset: int) -> slice:
    return slice(part.start + offset, part.stop + offset)
