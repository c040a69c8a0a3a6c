"""Fixed kinds of input for scoring, from clean to ruined.

They are made with Pillow and share no code with `degrade/`, so that no model is scored on what it was trained on.
"""

from collections.abc import Callable
from dataclasses import dataclass
from io import BytesIO

import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray
from PIL import Image, ImageFilter
from torch import Tensor

from redetail.ops.pixels import to_pixels, to_tensor

Picture = Image.Image
Size = tuple[int, int]
BICUBIC, BILINEAR, BOX, LANCZOS = (Image.Resampling[name] for name in ("BICUBIC", "BILINEAR", "BOX", "LANCZOS"))
_Y, _X = np.mgrid[-6:7, -6:7]


@dataclass(frozen=True)
class Kind:
    name: str
    chain: Callable[[Picture, Size, int, RandomState], Picture]  # from the original to an input of that size

    def __call__(self, image: Tensor, scale: int, random: RandomState) -> Tensor:
        picture = Image.fromarray(to_pixels(image).squeeze())
        return to_tensor(
            np.array(self.chain(picture, (picture.width // scale, picture.height // scale), scale, random))
        )


def kinds(scale: int) -> list[Kind]:
    """Each first reduces the picture, so its blur and grain are sized in pixels of the input."""
    reductions = {"bicubic": BICUBIC, "Lanczos": LANCZOS, "bilinear": BILINEAR, "box": BOX}
    clean = [_reduced(f"clean, {name}", kernel=kernel) for name, kernel in reductions.items()]
    return [
        *(clean if scale > 1 else [_reduced("clean")]),
        _reduced("soft", _soft),
        _reduced("defocused", _defocused),
        _reduced("shaken", _shaken),
        _reduced("enlarged before", _enlarged_before),
        _reduced("JPEG 40", lambda picture, random: _saved(picture, "JPEG", 40)),
        _reduced("grainy JPEG", _grainy),
        _reduced("dithered", _dithered),
        _reduced("ruined", _ruined),
    ]


def damaged() -> Kind:
    """One of six chains of real-world damage, chosen at random."""
    chains = _thumbnail, _phone, _scan, _reposted, _webp, _handheld
    return Kind(
        "damaged",
        lambda picture, size, scale, random: chains[random.randint(len(chains))](picture, size, scale, random),
    )


def _reduced(
    name: str,
    harm: Callable[[Picture, RandomState], Picture] = lambda picture, random: picture,
    kernel: Image.Resampling = BICUBIC,
) -> Kind:
    return Kind(name, lambda picture, size, scale, random: harm(picture.resize(size, kernel), random))


def _filtered(picture: Picture, kernel: NDArray[np.floating]) -> Picture:
    levels = np.array(picture, np.float32)
    padded = np.pad(levels, [(6, 6), (6, 6), (0, 0)][: levels.ndim], "symmetric")
    taps = (kernel[y, x] * padded[y : y + picture.height, x : x + picture.width] for y, x in np.argwhere(kernel > 1e-4))
    return _from_levels(sum(taps, np.zeros_like(levels)) / kernel[kernel > 1e-4].sum())


def _soft(picture: Picture, random: RandomState) -> Picture:
    return _filtered(picture, np.exp(-(_X**2 + _Y**2) / (2 * random.uniform(1, 1.6) ** 2)))


def _defocused(picture: Picture, random: RandomState) -> Picture:
    return _filtered(picture, (np.hypot(_X, _Y) <= 2.5) * 1.0)


def _shaken(picture: Picture, random: RandomState) -> Picture:
    angle = random.uniform(0, np.pi)
    along, across = _X * np.cos(angle) + _Y * np.sin(angle), _Y * np.cos(angle) - _X * np.sin(angle)
    return _filtered(picture, (4 - np.abs(along)).clip(0, 1) * (1 - np.abs(across)).clip(0))


def _enlarged_before(picture: Picture, random: RandomState) -> Picture:
    return _saved(picture.reduce(2).resize(picture.size, BICUBIC), "JPEG", 90)


def _grainy(picture: Picture, random: RandomState, sigma: float = 12, quality: int = 60) -> Picture:
    levels = np.atleast_3d(np.array(picture))
    grain = random.normal(0, sigma, (*levels.shape[:2], 1)) + random.normal(0, sigma / 3, levels.shape)
    return _saved(_from_levels((levels + grain).squeeze()), "JPEG", quality)


def _dithered(picture: Picture, random: RandomState) -> Picture:
    colour = picture.convert("RGB")
    return colour.quantize(palette=colour.quantize(32), dither=Image.Dither.FLOYDSTEINBERG).convert(picture.mode)


def _ruined(picture: Picture, random: RandomState) -> Picture:
    return _grainy(_filtered(picture, np.exp(-(_X**2 + _Y**2) / 1.5)), random, 15, 25)


def _thumbnail(picture: Picture, size: Size, scale: int, random: RandomState) -> Picture:
    return _saved(picture.resize(size, LANCZOS).filter(ImageFilter.UnsharpMask(1, 60, 0)), "JPEG", 55)


def _phone(picture: Picture, size: Size, scale: int, random: RandomState) -> Picture:
    small = picture.filter(ImageFilter.BoxBlur(0.7 * scale)).resize(size, BOX)
    light = (np.array(small) / 255) ** 2.2
    noisy = _from_levels(255 * (random.poisson(light * 150 + 0.3) / 150) ** (1 / 2.2))
    smoothed = Image.blend(noisy, noisy.filter(ImageFilter.MedianFilter(3)), 0.5)
    return _saved(smoothed.filter(ImageFilter.UnsharpMask(1.2, 80, 2)), "JPEG", 88)


def _scan(picture: Picture, size: Size, scale: int, random: RandomState) -> Picture:
    small = np.array(picture.filter(ImageFilter.GaussianBlur(0.6 * scale)).resize(size, BILINEAR))
    clumps = random.normal(0, 11, (size[1] * 2 // 3 + 1, size[0] * 2 // 3 + 1)).astype(np.float32)
    grain = np.array(Image.fromarray(clumps).resize(size, BICUBIC))
    return _from_levels(small + (grain[..., None] if small.ndim == 3 else grain) + random.normal(0, 3, small.shape))


def _reposted(picture: Picture, size: Size, scale: int, random: RandomState) -> Picture:
    first = _saved(picture.resize((size[0] * 4 // 3, size[1] * 4 // 3), BICUBIC), "JPEG", 40)
    return _saved(first.resize(size, BILINEAR), "JPEG", 72)


def _webp(picture: Picture, size: Size, scale: int, random: RandomState) -> Picture:
    return _saved(picture.filter(ImageFilter.GaussianBlur(0.3 * scale)).resize(size, BICUBIC), "WEBP", 55)


def _handheld(picture: Picture, size: Size, scale: int, random: RandomState) -> Picture:
    small = np.array(picture.filter(ImageFilter.BoxBlur((1.0 * scale, 0.2 * scale))).resize(size, LANCZOS))
    return _saved(_from_levels(small + random.normal(0, 7, small.shape)), "JPEG", 80)


def _saved(picture: Picture, format: str, quality: int) -> Picture:
    file = BytesIO()
    picture.save(file, format, quality=quality)
    return Image.open(file).convert(picture.mode)


def _from_levels(levels: NDArray[np.floating]) -> Picture:
    return Image.fromarray(levels.round().clip(0, 255).astype(np.uint8))
