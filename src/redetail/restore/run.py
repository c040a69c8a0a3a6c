"""One image through one network."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from redetail.errors import InputError
from redetail.networks.base import Network
from redetail.ops.choice import choose_engine, precision_name
from redetail.ops.pixels import Pixels, grey, to_pixels, to_tensor, with_channels
from redetail.ops.resize import resize
from redetail.restore.alpha import spread_visible
from redetail.restore.guides import Guide
from redetail.restore.tiles import GRID, Tiling, run_tiled

SMALLEST_RETRY = 4 * GRID


@dataclass
class Run:
    network: Network
    pixels: Pixels  # HWC
    tiling: Tiling
    guide: Guide | None = None
    advance: Callable[[float], None] = lambda share: None  # hears each finished share of the image; may raise to stop
    notes: list[str] = field(default_factory=list)

    def strips(self) -> Iterator[Pixels]:
        """The result from top to bottom, in the input's type."""
        height, width, _ = self.pixels.shape

        def tile(rows: slice, columns: slice) -> Tensor:
            result = self._within_memory(rows, columns)
            self.advance(1 / self.tiling.count(height, width))
            return result

        for strip in run_tiled(tile, height, width, self.network.config.scale, self.tiling):
            yield from (to_pixels(rows, self.pixels.dtype) for rows in strip.split(128, 1))
            del strip

    def _within_memory(self, rows: slice, columns: slice) -> Tensor:
        height, width = rows.stop - rows.start, columns.stop - columns.start
        try:
            return self._tile(rows, columns)
        except (MemoryError, RuntimeError) as error:
            if not isinstance(error, MemoryError | torch.OutOfMemoryError) and "memory" not in str(error):
                raise
            if max(height, width) <= SMALLEST_RETRY:
                raise InputError(
                    "memory ran out even for the smallest tiles; try a smaller model or --device cpu"
                ) from error
        self._note("memory ran out, so some tiles were made smaller")

        def part(inner_rows: slice, inner_columns: slice) -> Tensor:
            return self._within_memory(_moved(inner_rows, rows.start), _moved(inner_columns, columns.start))

        smaller = replace(self.tiling, size=max(GRID, max(height, width) // 3))
        return torch.cat(list(run_tiled(part, height, width, self.network.config.scale, smaller)), 1)

    @torch.no_grad()
    def _tile(self, rows: slice, columns: slice) -> Tensor:
        image = to_tensor(self.pixels[rows, columns])
        guidance = self.guide.inputs(rows, columns) if self.guide else []
        if len(image) in (1, 3):
            return self._colour(image, guidance)
        colour, alpha = self._colour(spread_visible(image[:-1], image[-1:]), guidance), image[-1:]
        return torch.cat([colour, resize(alpha, *colour.shape[1:])])

    def _colour(self, image: Tensor, guidance: list[Tensor]) -> Tensor:
        channels = self.network.config.channels
        if len(image) > channels:
            self._note("the model is grey, so red, green and blue were restored one by one")
            return torch.cat([self._finite([plane[None]]) for plane in image])
        result = self._finite([with_channels(image, channels), *guidance])
        return grey(result) if len(image) == 1 else result

    def _finite(self, inputs: list[Tensor]) -> Tensor:
        network, engine = self.network, self.network.engine
        device = next(network.parameters()).device
        batch = [tensor[None].to(device) for tensor in inputs]
        result: Tensor = network(*batch)[0].float().cpu()
        if not result.sum().isfinite() and engine.dtype != torch.float32:
            self._note(f"{precision_name(engine)} overflowed, so some tiles were redone in fp32")
            network.use(choose_engine(device, "fp32", engine.name))
            try:
                result = network(*batch)[0].cpu()
            finally:
                network.use(engine)
        if not result.sum().isfinite():
            raise InputError("the model gives numbers that are not finite, even in fp32; try another model")
        return result

    def _note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


def _moved(part: slice, offset: int) -> slice:
    return slice(part.start + offset, part.stop + offset)
