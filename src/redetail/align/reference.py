"""A reference photo, of which only a small grey copy need stay in memory."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from redetail.align.pyramid import Pyramid
from redetail.ops.pixels import Pixels, colour_of, grey, to_tensor

OVERVIEW_PIXELS = 3e6
_BAND = 32  # reduced rows at a time, so that a large photo is never whole as floats


class Reference:
    def __init__(self, pixels: Pixels, read_again: Callable[[], Pixels] | None = None) -> None:
        self.height, self.width = pixels.shape[:2]
        self.read = read_again or (lambda: pixels)
        self._spacing = max(1, min(round((self.height * self.width / OVERVIEW_PIXELS) ** 0.5), *pixels.shape[:2]))
        self._overview = _pooled(pixels, self._spacing, grey).half()

    def overview(self, step: float) -> Pyramid:
        """The whole photo in grey, for an input whose pixel spans `step` or more of the reference's."""
        if 1 < self._spacing > step / 1.5:  # a very small input, which may show a very small part
            spacing = max(1, int(step / 1.5))
            return Pyramid(_pooled(self.read(), spacing, grey), (0, 0), spacing, step)
        return Pyramid(self._overview.float(), (0, 0), self._spacing, step)

    def part(self, points: Tensor, step: float, scale: int) -> Pyramid:
        """What lies around `points` [n, 2], in colour, as sharp as an enlargement by `scale` can use."""
        size = torch.tensor([self.width, self.height])
        low, high = points.amin(0), points.amax(0)
        margin = (high - low) / 4 + 64 * step
        corners = (low - margin).clamp(min=0).minimum(size - 1), (high + margin).clamp(min=1).minimum(size)
        (left, top), (right, bottom) = (corner.long().tolist() for corner in corners)
        spacing = max(1, min(int(step / scale), right - left, bottom - top))
        return Pyramid(_pooled(self.read()[top:bottom, left:right], spacing), (left, top), spacing, step)


def _pooled(pixels: Pixels, spacing: int, convert: Callable[[Tensor], Tensor] = lambda band: band) -> Tensor:
    rows = colour_of(pixels)[: len(pixels) // spacing * spacing]
    bands = (to_tensor(rows[top : top + _BAND * spacing]) for top in range(0, len(rows), _BAND * spacing))
    return torch.cat([convert(F.avg_pool2d(band, spacing)) for band in bands], 1)
