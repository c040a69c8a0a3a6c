"""One picture through one network: the path that files, arrays, previews, scores and validation all take."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from redetail.backends import backend_of
from redetail.errors import InputError, require
from redetail.imaging.jpeg import JpegTables
from redetail.networks.base import Network
from redetail.ops.pixels import Pixels, colour_of
from redetail.ops.resize import resize
from redetail.restore.alpha import keep_outline, spread_visible
from redetail.restore.assistance import Assistance
from redetail.restore.forward import forward, unchecked
from redetail.restore.guards import steps_for
from redetail.restore.guards.step import Run, Source
from redetail.restore.guards.surroundings import keep_flat
from redetail.restore.strength import weakened
from redetail.restore.tiles import GRID, Place, Span, Tiling, finished_parts, length_of, moved
from redetail.restore.transfer import Download, Upload
from redetail.weights.card import Guard

SMALLEST_TILE = 2 * GRID  # that is tried when memory runs out


@dataclass(frozen=True)
class Treatment:
    """What is done around the network. By default, nothing."""

    guards: tuple[Guard, ...] = ()
    strength: float = 1.0
    jpeg: JpegTables | None = None  # those of the file that the picture came from
    wrap: tuple[bool, bool] = (False, False)  # whether the top meets the bottom, and the left side the right
    alpha_hides: bool = True  # otherwise it is data, such as gloss, and the colour under it counts

    def __post_init__(self) -> None:
        require(0 <= self.strength <= 1, f"strength must lie in 0..1, not {self.strength}")


@dataclass(frozen=True)
class Tile:
    place: Place
    image: Tensor  # [C, H, W], on the device
    alpha_levels: Pixels  # [H, W, 0 or 1], on the host, so that no choice waits for the device

    def colour(self, spread: bool) -> Tensor:
        if not self.alpha_levels.size:
            return self.image
        partly_hidden = self.alpha_levels.any() and not self.alpha_levels.all()
        return spread_visible(self.image[:-1], self.image[-1:]) if spread and partly_hidden else self.image[:-1]


@dataclass
class Restoration:
    network: Network
    pixels: Pixels  # HWC, as networks take them
    tiling: Tiling = field(default_factory=Tiling)
    treatment: Treatment = field(default_factory=Treatment)
    assistance: Assistance = field(default_factory=Assistance)
    advance: Callable[[float], None] = lambda share: None  # hears each finished share of the work; may raise to stop
    alpha_network: Network | None = None  # without one, alpha is resized
    decode: Callable[[Pixels, tuple[int, int], int], Pixels] = lambda strip, *place: strip  # as WorkingSpace.decode
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        source = Source(colour_of(self.pixels), self.treatment.jpeg, is_texture=not self.treatment.alpha_hides)
        self._steps = steps_for(self.treatment.guards, source)
        self.notes += [step.note for step in self._steps if step.note]
        self._scale, self._batch_pixels = self.network.config.scale, backend_of(self.network).batch_pixels
        # References are merged on the host, and MPS lacks operations that the guards use.
        device = next(self.network.parameters()).device
        self._device = torch.device("cpu") if self.assistance.references or device.type == "mps" else device
        self._checks_each_pass = bool(self.assistance.references)

    def strips(self, part: Place | None = None) -> Iterator[Pixels]:
        """The result, or what it has in one part of the input, from top to bottom and in the input's type.

        After an overflow, or when memory runs out, it goes on more carefully from the first row that is missing.
        """
        down, across = part or (slice(0, self.pixels.shape[0]), slice(0, self.pixels.shape[1]))
        top, self._share_left = down.start, 1.0
        while top < down.stop:
            try:
                for strip in self._strips_until_overflow((slice(top, down.stop), across)):
                    decoded = self.decode(strip, (top, across.start), self._scale)
                    top += len(strip) // self._scale
                    yield decoded
            except (MemoryError, RuntimeError) as error:
                if not isinstance(error, MemoryError | torch.OutOfMemoryError) and "memory" not in str(error):
                    raise
                self._use_less_memory()
        self.notes += self.assistance.warnings(is_whole=part is None)

    def result(self, part: Place | None = None) -> Pixels:
        return np.concatenate(list(self.strips(part)))

    def _use_less_memory(self) -> None:
        if self._batch_pixels:
            self._batch_pixels = 0
            return
        size = min(self.tiling.size or max(self.pixels.shape), max(self.pixels.shape)) // 2
        if size < SMALLEST_TILE:
            raise InputError("memory ran out even for the smallest tiles; try a smaller model or --device cpu")
        self.tiling = replace(self.tiling, size=size)
        self._note("memory ran out, so some tiles were made smaller")

    def _strips_until_overflow(self, part: Place) -> Iterator[Pixels]:
        # A picture that wraps is tiled as if it went on beyond its edges.
        beyond = [GRID * wraps for wraps in self.treatment.wrap]
        rows, columns = (
            [span.moved(-extra) for span in self.tiling.spans(length + 2 * extra, moved(wanted, extra))]
            for length, extra, wanted in zip(self.pixels.shape, beyond, part, strict=False)
        )
        share = self._share_left / (len(rows) * len(columns))
        self._outputs_sum = torch.zeros((), device=self._device)
        bands = finished_parts(partial(self._row_of_tiles, columns), rows, columns, self._scale)
        with backend_of(self.network).keeping_memory():
            for row, band in zip(rows, bands, strict=True):
                size = self._scale * length_of(row.finished), self._scale * length_of(part[1])
                download = Download((*size, self.pixels.shape[2]), self.pixels.dtype, self._device)
                for finished in band:
                    download.append(finished)
                    self._share_left -= share
                    self.advance(share)
                strip, overflowed = download.fetch(~self._outputs_sum.isfinite())
                if overflowed:
                    self._checks_each_pass = True
                    return
                if len(strip):
                    yield strip

    def _row_of_tiles(self, spans: list[Span], rows: slice) -> Iterator[Tensor]:
        left, right = spans[0].seen.start, spans[-1].seen.stop
        pixels = _wrapped(_wrapped(self.pixels, rows, 0), slice(left, right), 1)
        upload, alpha = Upload(pixels, self._device), pixels[..., colour_of(pixels).shape[2] :]

        def cut(columns: slice) -> Tile:
            return Tile((rows, columns), upload.image(moved(columns, -left)), alpha[:, moved(columns, -left)])

        for width, group in groupby((span.seen for span in spans), length_of):
            alike, count = list(group), max(1, self._batch_pixels // (length_of(rows) * width))
            for start in range(0, len(alike), count):
                yield from self._restored([cut(columns) for columns in alike[start : start + count]])

    def _restored(self, tiles: list[Tile]) -> Iterator[Tensor]:
        colours = [tile.colour(spread=self.treatment.alpha_hides) for tile in tiles]
        results, merged = self.assistance.restored(self._guarded, torch.stack(colours), [tile.place for tile in tiles])
        results = results.contiguous()
        for tile, colour, result, image in zip(tiles, colours, results, merged, strict=True):
            for step in self._steps:
                result = step.after(result, image, (tile.place[0].start, tile.place[1].start))
            result = weakened(result, colour, self.treatment.strength)
            yield self._with_alpha(result, tile) if tile.alpha_levels.size else result

    def _with_alpha(self, result: Tensor, tile: Tile) -> Tensor:
        colour, alpha = tile.image[:-1], tile.image[-1:]
        if self._scale == 1:  # nothing is resampled, so hidden colour cannot show, and is kept
            return torch.cat([result.where(alpha > 0, colour) if self.treatment.alpha_hides else result, alpha])
        if self.alpha_network is None or tile.alpha_levels.min() == tile.alpha_levels.max():
            enlarged = resize(alpha, *result.shape[1:])
        else:  # as a grey picture, whose flat parts stay flat under any model
            enlarged = keep_flat(self._run(self.alpha_network, alpha[None], [])[0], alpha)
            enlarged = weakened(enlarged, alpha, self.treatment.strength)
        return torch.cat([result, keep_outline(enlarged, alpha) if self.treatment.alpha_hides else enlarged])

    def _guarded(self, images: Tensor, guidance: list[Tensor]) -> Tensor:
        run: Run = partial(self._run, self.network, guidance=guidance)
        for step in [] if guidance else self._steps:  # a changed input would no longer match its references
            run = partial(step.around, run)
        return run(images)

    def _run(self, network: Network, images: Tensor, guidance: list[Tensor]) -> Tensor:
        if self._checks_each_pass:
            return forward(network, images, guidance, self._note)
        result = unchecked(network, images, guidance, self._note)
        self._outputs_sum += result.sum()
        return result

    def _note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


def _wrapped(pixels: Pixels, part: slice, axis: int) -> Pixels:
    """That part of an axis, which may reach beyond its ends."""
    if part.start < 0 or part.stop > pixels.shape[axis]:
        return pixels.take(range(part.start, part.stop), axis, mode="wrap")
    return pixels[:, part] if axis else pixels[part]
