"""A fixed set of kinds of input, from clean to ruined. It shares no code with the chains that models are trained on.

Each kind first reduces the picture, so sizes are in pixels of the input.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from redetail.evaluate.damage import BICUBIC, BILINEAR, BOX, LANCZOS, Picture, from_levels, saved
from redetail.ops.pixels import to_pixels, to_tensor

_Y, _X = np.mgrid[-6:7, -6:7]


@dataclass(frozen=True)
class Kind:
    name: str
    harm: Callable[[Picture, RandomState], Picture] = lambda picture, random: picture
    kernel: Image.Resampling = BICUBIC

    def __call__(self, image: Tensor, scale: int, random: RandomState) -> Tensor:
        picture = Image.fromarray(to_pixels(image).squeeze())
        small = picture.resize((picture.width // scale, picture.height // scale), self.kernel)
        return to_tensor(np.array(self.harm(small, random)))


def _filtered(picture: Picture, kernel: NDArray[np.floating]) -> Picture:
    levels = np.array(picture, np.float32)
    padded = np.pad(levels, [(6, 6), (6, 6), (0, 0)][: levels.ndim], "symmetric")
    taps = (kernel[y, x] * padded[y : y + picture.height, x : x + picture.width] for y, x in np.argwhere(kernel > 1e-4))
    return from_levels(sum(taps, np.zeros_like(levels)) / kernel[kernel > 1e-4].sum())


def _soft(picture: Picture, random: RandomState) -> Picture:
    return _filtered(picture, np.exp(-(_X**2 + _Y**2) / (2 * random.uniform(1, 1.6) ** 2)))


def _defocused(picture: Picture, random: RandomState) -> Picture:
    return _filtered(picture, (np.hypot(_X, _Y) <= 2.5) * 1.0)


def _shaken(picture: Picture, random: RandomState) -> Picture:
    angle = random.uniform(0, np.pi)
    along, across = _X * np.cos(angle) + _Y * np.sin(angle), _Y * np.cos(angle) - _X * np.sin(angle)
    return _filtered(picture, (4 - np.abs(along)).clip(0, 1) * (1 - np.abs(across)).clip(0))


def _enlarged_before(picture: Picture, random: RandomState) -> Picture:
    return saved(picture.reduce(2).resize(picture.size, BICUBIC), "JPEG", 90)


def _grainy(picture: Picture, random: RandomState, sigma: float = 12, quality: int = 60) -> Picture:
    levels = np.atleast_3d(np.array(picture))
    grain = random.normal(0, sigma, (*levels.shape[:2], 1)) + random.normal(0, sigma / 3, levels.shape)
    return saved(from_levels((levels + grain).squeeze()), "JPEG", quality)


def _dithered(picture: Picture, random: RandomState) -> Picture:
    colour = picture.convert("RGB")
    return colour.quantize(palette=colour.quantize(32), dither=Image.Dither.FLOYDSTEINBERG).convert(picture.mode)


def _ruined(picture: Picture, random: RandomState) -> Picture:
    return _grainy(_filtered(picture, np.exp(-(_X**2 + _Y**2) / 1.5)), random, 15, 25)


_REDUCTIONS = {"bicubic": BICUBIC, "Lanczos": LANCZOS, "bilinear": BILINEAR, "box": BOX}
_DAMAGED = [
    Kind("soft", _soft),
    Kind("defocused", _defocused),
    Kind("shaken", _shaken),
    Kind("enlarged before", _enlarged_before),
    Kind("JPEG 40", lambda picture, random: saved(picture, "JPEG", 40)),
    Kind("grainy JPEG", _grainy),
    Kind("dithered", _dithered),
    Kind("ruined", _ruined),
]


def kinds(scale: int) -> list[Kind]:
    clean = [Kind(f"clean, {name}", kernel=kernel) for name, kernel in _REDUCTIONS.items()]
    return [*(clean if scale > 1 else [Kind("clean")]), *_DAMAGED]
