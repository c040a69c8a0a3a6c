"""One picture through one network: the path that files, arrays, previews, scores and validation all take."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from redetail.backends import backend_of
from redetail.errors import InputError, require
from redetail.imaging.jpeg import JpegTables
from redetail.networks.base import Network
from redetail.ops.pixels import Pixels, colour_of, to_pixels, to_tensor
from redetail.ops.resize import resize
from redetail.restore.alpha import spread_visible
from redetail.restore.assistance import Assistance
from redetail.restore.focus import focus_of, keep_blur
from redetail.restore.forward import forward
from redetail.restore.guards import exposure_gain, keep_flat, keep_to_surroundings
from redetail.restore.jpeg_bounds import bounded, was_coarser_before
from redetail.restore.strength import weakened
from redetail.restore.tiles import GRID, Place, Tiling, run_tiled
from redetail.weights.card import Guard

SMALLEST_RETRY = 4 * GRID


@dataclass(frozen=True)
class Treatment:
    """What is done around the network. By default, nothing."""

    guards: tuple[Guard, ...] = ()
    strength: float = 1.0
    jpeg: JpegTables | None = None  # those of the file that the picture came from

    def __post_init__(self) -> None:
        require(0 <= self.strength <= 1, f"strength must lie in 0..1, not {self.strength}")


@dataclass
class Restoration:
    network: Network
    pixels: Pixels  # HWC
    tiling: Tiling = field(default_factory=Tiling)
    treatment: Treatment = field(default_factory=Treatment)
    assistance: Assistance = field(default_factory=Assistance)
    advance: Callable[[float], None] = lambda share: None  # hears each finished share of the work; may raise to stop
    alpha_network: Network | None = None  # without one, alpha is resized
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        """Whatever is measured is measured here, on the whole picture, so that all tiles and previews agree."""
        colour, guards = colour_of(self.pixels), self.treatment.guards
        self._bounds = self.treatment.jpeg if "jpeg-bounds" in guards else None
        if self._bounds and was_coarser_before(colour, self._bounds):
            self._bounds = None
            self._note("it shows the blocks of an earlier, coarser JPEG, so its own tables did not limit the repair")
        lifts = "exposure" in guards and not self.network.config.needs_reference and not self._bounds
        self._gain = exposure_gain(colour) if lifts else 1.0
        self._focus = focus_of(colour) if "focus" in guards else 0.0
        self._batch_pixels = backend_of(self.network).batch_pixels

    def strips(self, part: Place | None = None) -> Iterator[Pixels]:
        """The result, or what it has in one part of the input, from top to bottom and in the input's type."""
        height, width, _ = self.pixels.shape
        down, across = part or (slice(0, height), slice(0, width))
        row = [seen for seen, _ in self.tiling.spans(width, across)]
        count = len(row) * len(self.tiling.spans(height, down))
        ready: dict[tuple[int, int], Tensor] = {}

        def tile(rows: slice, columns: slice) -> Tensor:
            if (columns.start, columns.stop) not in ready:  # a GPU takes the next tiles of this size too
                alike = [s for s in row if s.stop > columns.stop and _length(s) == _length(columns)]
                batch = [columns, *alike][: max(1, self._batch_pixels // (_length(rows) * _length(columns)))]
                ready.update(zip(((s.start, s.stop) for s in batch), self._within_memory(rows, batch), strict=False))
            self.advance(1 / count)
            return ready.pop((columns.start, columns.stop))

        with backend_of(self.network).keeping_memory():
            for strip in run_tiled(tile, height, width, self.network.config.scale, self.tiling, part):
                yield from (to_pixels(rows, self.pixels.dtype) for rows in strip.split(32, 1))
                del strip
        self.notes += self.assistance.warnings(is_whole=part is None)

    def result(self, part: Place | None = None) -> Pixels:
        return np.concatenate(list(self.strips(part)))

    def _within_memory(self, rows: slice, batch: list[slice]) -> list[Tensor]:
        """The tiles of `batch`, or at least the first."""
        columns = batch[0]
        height, width = _length(rows), _length(columns)
        try:
            return self._tiles([(rows, columns) for columns in batch])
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

        smaller = replace(self.tiling, size=max(GRID, max(height, width) // 3), wrap=False)
        return [torch.cat(list(run_tiled(part, height, width, self.network.config.scale, smaller)), 1)]

    def _tiles(self, places: list[Place]) -> list[Tensor]:
        images, burst, guide = [self._cut(*place) for place in places], self.assistance.burst, self.assistance.guide
        has_alpha = len(images[0]) in (2, 4)
        colours = [spread_visible(image[:-1], image[-1:]) if has_alpha else image for image in images]
        merged = [burst.merged(*pair) for pair in zip(colours, places, strict=True)]
        guidance = [torch.stack(parts) for parts in zip(*map(guide.inputs, places), strict=True)]
        tiles = []
        for index, result in enumerate(self._exposed(torch.stack(merged), guidance)):
            rows, columns = places[index]
            if burst.frames and (soft := burst.left_soft(places[index])).any():
                # Amid sharp surroundings the network would leave these places blurred, so the input gives them.
                alone = self._exposed(colours[index][None], [part[index, None] for part in guidance])[0]
                result = result.lerp(alone, F.interpolate(soft[None, None], result.shape[1:], mode="bilinear")[0])
            result = guide.improved(result, merged[index], places[index], lambda x: self._exposed(x[None], [])[0])
            if self._focus:
                result = keep_blur(result, merged[index], self._focus)
            if "surroundings" in self.treatment.guards:
                result = keep_to_surroundings(result, merged[index])
            if self._bounds:
                result = bounded(result, merged[index], self._bounds, (rows.start, columns.start))
            result = weakened(result, colours[index], self.treatment.strength)
            tiles.append(torch.cat([result, self._enlarged_alpha(images[index][-1:])]) if has_alpha else result)
        return tiles

    def _enlarged_alpha(self, alpha: Tensor) -> Tensor:
        """As a grey picture, whose clear and opaque parts stay so under any model."""
        network, scale = self.alpha_network, self.network.config.scale
        if network is None or alpha.min() == alpha.max():
            return resize(alpha, scale * alpha.shape[1], scale * alpha.shape[2])
        result = keep_flat(forward(network, alpha[None], [], self._note)[0], alpha)
        return weakened(result, alpha, self.treatment.strength)

    def _cut(self, rows: slice, columns: slice) -> Tensor:
        if not self.tiling.wrap:
            return to_tensor(self.pixels[rows, columns])
        down, across = (np.arange(part.start, part.stop) for part in (rows, columns))
        return to_tensor(self.pixels[np.ix_(down % self.pixels.shape[0], across % self.pixels.shape[1])])

    def _exposed(self, images: Tensor, guidance: list[Tensor]) -> Tensor:
        result = forward(self.network, images * self._gain, guidance, self._note)
        return result if self._gain == 1 else result / self._gain

    def _note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


def _length(part: slice) -> int:
    return int(part.stop - part.start)


def _moved(part: slice, offset: int) -> slice:
    return slice(part.start + offset, part.stop + offset)
