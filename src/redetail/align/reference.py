"""A reference photo, of which only a small grey copy need stay in memory."""

import copy
from collections.abc import Callable
from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from redetail.align.halos import without_halos
from redetail.align.pyramid import Pyramid
from redetail.imaging.picture import Picture
from redetail.imaging.spaces import WorkingSpace
from redetail.ops.pixels import Pixels, colour_of, grey, peak
from redetail.ops.resize import blur

OVERVIEW_PIXELS = 3e6
HIDDEN = 0.05  # the alpha below which a colour is not to be trusted
_BAND = 32  # reduced rows at a time, so that a large photo is never whole as floats


class Reference:
    """What is measured from it alone is kept, for all the inputs that it serves."""

    def __init__(
        self, photo: Picture | Pixels, name: str = "", read_again: Callable[[], Picture] | None = None
    ) -> None:
        picture = photo if isinstance(photo, Picture) else Picture(photo)
        self.name, (self.width, self.height) = name, picture.size
        self._picture, self._space = read_again or (lambda: picture), WorkingSpace.of(picture)
        self.spacing = max(1, min(round((self.height * self.width / OVERVIEW_PIXELS) ** 0.5), *picture.size))
        self.has_coarse_colour = picture.jpeg is not None and max(picture.jpeg.sampling) > (1, 1)
        # The variance that a JPEG's rounding adds to coarse texture.
        self.rounding = float(np.square(picture.jpeg.steps[0][:2, :2] / 255).mean() / 12) if picture.jpeg else 0.0
        pixels = self._visible(picture)
        self.small = pooled(pixels, self.spacing, grey).half()
        self._hidden = torch.from_numpy(hidden(pixels[:: self.spacing, :: self.spacing]).any(2))

    def in_space(self, space: WorkingSpace) -> "Reference":
        """The same photo, to be read in an input's colour space and range."""
        converted = copy.copy(self)
        converted._space = space
        return converted

    @property
    def knee(self) -> float:
        return self._space.shoulder.knee

    def read(self) -> Pixels:
        return self._visible(self._picture())

    def equals(self, other: "Reference") -> bool:
        return torch.equal(self.small, other.small)

    def shows(self, points: Tensor) -> Tensor:
        """Whether it is visible at all the points of each row of [n, k, 2]."""
        x, y = (points / self.spacing).long().clamp(min=0).minimum(torch.tensor(self._hidden.shape[::-1]) - 1).unbind(2)
        return ~self._hidden[y, x].any(1)

    def overview(self, step: float) -> Pyramid:
        """The whole photo in grey, for an input whose pixel spans `step` or more of the reference's."""
        if 1 < self.spacing > step / 1.5:  # a very small input, which may show a very small part
            spacing = max(1, int(step / 1.5))
            return Pyramid(pooled(self.read(), spacing, grey), (0, 0), spacing, step)
        return _overview(self.small, self.spacing, step)

    def outline(self, sigma: float) -> Tensor:
        """The small copy as frames are aligned: without a border, which does not move with the scene; at a standard
        contrast; and blurred, since noise and shake mislead in the finest detail."""
        luma = self.small.float()
        left, right, top, bottom = margins = [_margin(x) for side in (luma[0].T, luma[0]) for x in (side, side.flip(0))]
        inside = luma[:, top : luma.shape[1] - bottom, left : luma.shape[2] - right]
        inside = (inside - inside.mean()) * 0.2 / (inside.std() + 1e-5)
        return blur(F.pad(inside, margins, mode="replicate"), sigma)

    def part(self, points: Tensor, step: float, scale: int) -> Pyramid:
        """What lies around `points` [n, 2], in colour, as sharp as an enlargement by `scale` can use."""
        size = torch.tensor([self.width, self.height])
        low, high = points.amin(0), points.amax(0)
        margin = (high - low) / 4 + 64 * step
        corners = (low - margin).clamp(min=0).minimum(size - 1), (high + margin).clamp(min=1).minimum(size)
        (left, top), (right, bottom) = (corner.long().tolist() for corner in corners)
        spacing = max(1, min(int(step / scale), right - left, bottom - top))
        image = pooled(self.read()[top:bottom, left:right], spacing)
        return Pyramid(without_halos(image), (left, top), spacing, step)

    def _visible(self, picture: Picture) -> Pixels:
        """Whatever hides under transparency becomes plain grey."""
        picture = self._space.encode(picture)
        pixels = picture.pixels if picture.alpha == "transparency" else picture.colour
        if (clear := hidden(pixels)).any():
            pixels = pixels.copy()
            np.copyto(colour_of(pixels), peak(pixels.dtype) / 2, "unsafe", clear)
        return pixels


@lru_cache(maxsize=4)  # a few only, since each holds tens of megabytes
def _overview(small: Tensor, spacing: int, step: float) -> Pyramid:
    return Pyramid(small.float(), (0, 0), spacing, step)


def hidden(pixels: Pixels) -> Pixels:
    """Where a picture is transparent: [H, W, 1], or [H, W, 0] if it has no alpha."""
    return pixels[..., colour_of(pixels).shape[2] :] < HIDDEN * peak(pixels.dtype)


def _margin(luma: Tensor) -> int:
    """How many of the first rows are of one tone, if a straight edge ends them."""
    apart = (luma[: len(luma) // 3] - luma[0].median()).abs().median(1).values
    edges = (apart[3:] > 4 * apart.cummax(0).values[:-3] + 0.1 * luma.std(correction=0)).nonzero()
    return int(edges[0]) + 4 if len(edges) else 0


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
