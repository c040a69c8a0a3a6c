"""The general model's inputs: anything from a clean reduction to a ruined one."""

from dataclasses import dataclass
from io import BytesIO
from typing import Literal

import numpy as np
import torch
from numpy.random import RandomState
from PIL import Image
from torch import Tensor

from redetail.degrade.everyday import Everyday, resampled
from redetail.degrade.filters import convolve, rescale, soften
from redetail.degrade.optics import disc_kernel, shake_kernel
from redetail.degrade.sensor import camera_noise, grain
from redetail.degrade.steps import compress_off_grid, log_uniform, require_shares, white_noise
from redetail.errors import require
from redetail.ops.pixels import quantise, to_pixels, to_tensor, with_channels


@dataclass(frozen=True)
class Varied:
    """Each setting is a share of the images. The rest get `Everyday`'s damage."""

    kind: Literal["varied"] = "varied"
    clean: float = 0.23  # only reduced, by any kernel
    soft: float = 0.17  # blurred, defocused or enlarged before, with little noise
    shaken: float = 0.14
    compressed: float = 0.13  # sharp, then saved as JPEG or WebP
    noisy: float = 0.07  # sharp, with noise
    dithered: float = 0.04  # or only cut down to a few colours
    second_order: float = 0.1  # of the rest, the share that go through Real-ESRGAN's harsher chain

    def __post_init__(self) -> None:
        require_shares(self, *_KINDS, "second_order")
        require(sum(getattr(self, name) for name in _KINDS) <= 1, "the shares of varied damage come to more than 1")

    def __call__(self, image: Tensor, scale: int, random: RandomState) -> Tensor:
        draw = random.rand()
        for name, damage in _KINDS.items():
            if (draw := draw - getattr(self, name)) < 0:
                return damage(image, scale, random)
        return Everyday(sigma=(1.2, 26.0), second_order=self.second_order)(image, scale, random)


def _clean(image: Tensor, scale: int, random: RandomState) -> Tensor:
    return quantise(resampled(image, image.shape[1] // scale, image.shape[2] // scale, random))


def _soft(image: Tensor, scale: int, random: RandomState) -> Tensor:
    draw, (height, width) = random.rand(), image.shape[1:]
    if draw < 0.45:
        image = soften(image, scale * random.uniform(0.5, 1.8))
    elif draw < 0.8:
        image = convolve(image, disc_kernel(scale * random.uniform(1.2, 3.2)))
    else:
        factor = scale * random.uniform(1.3, 2.6)
        small = quantise(rescale(image, max(1, round(height / factor)), max(1, round(width / factor))))
        return _lightly_worn(resampled(small, height // scale, width // scale, random), random)
    return _lightly_worn(rescale(image, height // scale, width // scale), random)


def _shaken(image: Tensor, scale: int, random: RandomState) -> Tensor:
    image = convolve(image, shake_kernel(scale * random.uniform(2.5, 9), random))
    return _lightly_worn(rescale(image, image.shape[1] // scale, image.shape[2] // scale), random)


def _compressed(image: Tensor, scale: int, random: RandomState) -> Tensor:
    image = _clean(image, scale, random)
    if random.rand() < 0.85:
        return _jpeg(image, random.randint(18, 95), random)
    file = BytesIO()
    _picture(image).save(file, "WEBP", quality=random.randint(25, 90), method=1)
    return _like(Image.open(file), image)


def _noisy(image: Tensor, scale: int, random: RandomState) -> Tensor:
    image, sigma, draw = _clean(image, scale, random), log_uniform((3, 28), random) / 255, random.rand()
    noise = camera_noise if draw < 0.3 else grain
    image = image + (white_noise(image, random) * sigma if draw > 0.7 else noise(image, sigma, random))
    return _jpeg(image, random.randint(45, 96), random) if random.rand() < 0.6 else quantise(image)


def _dithered(image: Tensor, scale: int, random: RandomState) -> Tensor:
    image = _clean(image, scale, random)
    if random.rand() < 0.2:  # bands
        levels = round(log_uniform((14, 64), random))
        return quantise((image * levels).round() / levels)
    if random.rand() < 0.3:  # a fixed palette, such as the web's
        line = torch.linspace(0, 1, random.randint(5, 7))
        colours = torch.cartesian_prod(line, line, line).T[:, None]
        palette = Image.new("P", (1, 1))
        palette.putpalette(to_pixels(colours).tobytes())
    else:  # a whole picture's palette, of which few colours suit this part, and not exactly
        around = with_channels(image, 3) + torch.from_numpy(random.normal(0, 0.03, (3, *image.shape[1:]))).float()
        palette = _picture(around).quantize(round(log_uniform((4, 40), random)))
    return _like(_picture(image).quantize(palette=palette, dither=Image.Dither.FLOYDSTEINBERG), image)


_KINDS = {
    "clean": _clean, "soft": _soft, "shaken": _shaken, "compressed": _compressed, "noisy": _noisy,
    "dithered": _dithered,
}  # fmt: skip


def _lightly_worn(image: Tensor, random: RandomState) -> Tensor:
    if random.rand() < 0.5:
        image = image + white_noise(image, random) * log_uniform((0.4, 4), random) / 255
    return _jpeg(image, random.randint(75, 99), random) if random.rand() < 0.4 else quantise(image)


def _jpeg(image: Tensor, quality: int, random: RandomState) -> Tensor:
    corner = (random.randint(16), random.randint(16)) if random.rand() < 0.4 else (0, 0)
    return compress_off_grid(image, quality, random.rand() < 0.25, corner)


def _picture(image: Tensor) -> Image.Image:
    return Image.fromarray(to_pixels(with_channels(image, 3)))


def _like(picture: Image.Image, image: Tensor) -> Tensor:
    return quantise(with_channels(to_tensor(np.array(picture.convert("RGB"))), len(image)))
