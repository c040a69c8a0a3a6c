"""A reference photo, of which only a small grey copy need stay in memory."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from redetail.align.pyramid import Pyramid
from redetail.ops.pixels import Pixels, colour_of, grey, peak

COPY = "it has no detail that the photo lacks"
OVERVIEW_PIXELS = 3e6
_BAND = 32  # reduced rows at a time, so that a large photo is never whole as floats


class Reference:
    """What is measured from it alone is kept, for all the inputs that it serves."""

    def __init__(self, pixels: Pixels, name: str = "", read_again: Callable[[], Pixels] | None = None) -> None:
        self.name, (self.height, self.width) = name, pixels.shape[:2]
        self.read = read_again or (lambda: pixels)
        self.spacing = max(1, min(round((self.height * self.width / OVERVIEW_PIXELS) ** 0.5), *pixels.shape[:2]))
        self.small = pooled(pixels, self.spacing, grey).half()

    @lru_cache(maxsize=4)  # noqa: B019 - a few only, since each holds tens of megabytes
    def overview(self, step: float) -> Pyramid:
        """The whole photo in grey, for an input whose pixel spans `step` or more of the reference's."""
        if 1 < self.spacing > step / 1.5:  # a very small input, which may show a very small part
            spacing = max(1, int(step / 1.5))
            return Pyramid(pooled(self.read(), spacing, grey), (0, 0), spacing, step)
        return Pyramid(self.small.float(), (0, 0), self.spacing, step)

    def part(self, points: Tensor, step: float, scale: int) -> Pyramid:
        """What lies around `points` [n, 2], in colour, as sharp as an enlargement by `scale` can use."""
        size = torch.tensor([self.width, self.height])
        low, high = points.amin(0), points.amax(0)
        margin = (high - low) / 4 + 64 * step
        corners = (low - margin).clamp(min=0).minimum(size - 1), (high + margin).clamp(min=1).minimum(size)
        (left, top), (right, bottom) = (corner.long().tolist() for corner in corners)
        spacing = max(1, min(int(step / scale), right - left, bottom - top))
        return Pyramid(pooled(self.read()[top:bottom, left:right], spacing), (left, top), spacing, step)


def pooled(pixels: Pixels, spacing: int, convert: Callable[[Tensor], Tensor] = lambda band: band) -> Tensor:
    colour, (height, width) = colour_of(pixels), (side // spacing for side in pixels.shape[:2])
    result = torch.empty(len(convert(torch.empty(colour.shape[2], 1, 1))), height, width)
    for top in range(0, height, _BAND):
        band = colour[top * spacing : min(height, top + _BAND) * spacing, : width * spacing]
        rows = torch.from_numpy(band.reshape(-1, spacing, *band.shape[1:]).sum(1, dtype=np.float32)).permute(2, 0, 1)
        result[:, top : top + _BAND] = convert(
            sum((rows[..., x::spacing] for x in range(1, spacing)), rows[..., ::spacing])
        )
    return result.div_(spacing**2 * peak(pixels.dtype))
