"""A fixed set of real-world damage for scoring. It shares no code with the chains that models are trained on."""

from collections.abc import Callable
from dataclasses import dataclass
from io import BytesIO

import numpy as np
from numpy.random import RandomState
from PIL import Image, ImageFilter
from torch import Tensor

from redetail.ops.pixels import to_pixels, to_tensor

Picture = Image.Image
Size = tuple[int, int]
BICUBIC, BILINEAR, BOX, LANCZOS = (Image.Resampling[name] for name in ("BICUBIC", "BILINEAR", "BOX", "LANCZOS"))


@dataclass(frozen=True)
class Damage:
    """One of six chains of damage, chosen at random."""

    def __call__(self, image: Tensor, scale: int, random: RandomState) -> Tensor:
        picture = Image.fromarray(to_pixels(image).squeeze())
        size = picture.width // scale, picture.height // scale
        chain = CHAINS[random.randint(len(CHAINS))]
        return to_tensor(np.array(chain(picture, size, scale, random)))


def _thumbnail(picture: Picture, size: Size, scale: int, random: RandomState) -> Picture:
    return saved(picture.resize(size, LANCZOS).filter(ImageFilter.UnsharpMask(1, 60, 0)), "JPEG", 55)


def _phone(picture: Picture, size: Size, scale: int, random: RandomState) -> Picture:
    small = picture.filter(ImageFilter.BoxBlur(0.7 * scale)).resize(size, BOX)
    light = (np.array(small) / 255) ** 2.2
    noisy = from_levels(255 * (random.poisson(light * 150 + 0.3) / 150) ** (1 / 2.2))
    smoothed = Image.blend(noisy, noisy.filter(ImageFilter.MedianFilter(3)), 0.5)
    return saved(smoothed.filter(ImageFilter.UnsharpMask(1.2, 80, 2)), "JPEG", 88)


def _scan(picture: Picture, size: Size, scale: int, random: RandomState) -> Picture:
    small = np.array(picture.filter(ImageFilter.GaussianBlur(0.6 * scale)).resize(size, BILINEAR))
    clumps = random.normal(0, 11, (size[1] * 2 // 3 + 1, size[0] * 2 // 3 + 1)).astype(np.float32)
    grain = np.array(Image.fromarray(clumps).resize(size, BICUBIC))
    return from_levels(small + (grain[..., None] if small.ndim == 3 else grain) + random.normal(0, 3, small.shape))


def _reposted(picture: Picture, size: Size, scale: int, random: RandomState) -> Picture:
    first = saved(picture.resize((size[0] * 4 // 3, size[1] * 4 // 3), BICUBIC), "JPEG", 40)
    return saved(first.resize(size, BILINEAR), "JPEG", 72)


def _webp(picture: Picture, size: Size, scale: int, random: RandomState) -> Picture:
    return saved(picture.filter(ImageFilter.GaussianBlur(0.3 * scale)).resize(size, BICUBIC), "WEBP", 55)


def _shaken(picture: Picture, size: Size, scale: int, random: RandomState) -> Picture:
    small = np.array(picture.filter(ImageFilter.BoxBlur((1.0 * scale, 0.2 * scale))).resize(size, LANCZOS))
    return saved(from_levels(small + random.normal(0, 7, small.shape)), "JPEG", 80)


CHAINS: list[Callable[[Picture, Size, int, RandomState], Picture]] = [
    _thumbnail,
    _phone,
    _scan,
    _reposted,
    _webp,
    _shaken,
]


def saved(picture: Picture, format: str, quality: int) -> Picture:
    file = BytesIO()
    picture.save(file, format, quality=quality)
    return Image.open(file).convert(picture.mode)


def from_levels(levels: np.ndarray[tuple[int, ...], np.dtype[np.floating]]) -> Picture:
    return Image.fromarray(levels.round().clip(0, 255).astype(np.uint8))
