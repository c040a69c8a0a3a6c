"""The second-order chain of Real-ESRGAN (Wang et al., 2021): blur, resize, noise and JPEG twice, and a sinc filter."""

from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from numpy.random import RandomState
from torch import Tensor

from redetail.degrade.filters import blur_kernel, convolve, sinc_kernel
from redetail.degrade.steps import Range, compress, white_noise
from redetail.ops.pixels import grey, quantise


@dataclass(frozen=True)
class RealWorld:
    kind: Literal["real-world"] = "real-world"

    def __call__(self, image: Tensor, scale: int, random: RandomState) -> Tensor:
        height, width = image.shape[1] // scale, image.shape[2] // scale
        image = convolve(image, blur_kernel((0.2, 3.0), random))
        image = _resize(image, image.shape[1], image.shape[2], _zoom((0.15, 1.5), (0.2, 0.7), random), random)
        image = compress(_add_noise(image, 30, 3.0, random), random.randint(30, 96))
        if random.rand() < 0.8:
            image = convolve(image, blur_kernel((0.2, 1.5), random))
        image = _resize(image, height, width, _zoom((0.3, 1.2), (0.3, 0.4), random), random)
        image = _add_noise(image, 25, 2.5, random)
        jpeg_first = random.rand() < 0.5
        if jpeg_first:
            image = compress(image, random.randint(30, 96))
        image = _resize(image, height, width, 1.0, random)
        if random.rand() < 0.8:
            image = convolve(image, sinc_kernel(random))
        return quantise(image) if jpeg_first else compress(image, random.randint(30, 96))


def _zoom(bounds: Range, chances: Range, random: RandomState) -> float:
    """Up or down with the given chances, else 1."""
    up, down = chances
    draw = random.rand()
    return random.uniform(1, bounds[1]) if draw < up else random.uniform(bounds[0], 1) if draw < up + down else 1.0


def _resize(image: Tensor, height: int, width: int, zoom: float, random: RandomState) -> Tensor:
    size = max(1, round(height * zoom)), max(1, round(width * zoom))
    return F.interpolate(image[None], size, mode=("area", "bilinear", "bicubic")[random.randint(3)])[0]


def _add_noise(image: Tensor, most_sigma: float, most_poisson: float, random: RandomState) -> Tensor:
    source = (grey(image) if random.rand() < 0.4 else image).clamp(0, 1)
    if random.rand() < 0.5:
        return image + white_noise(source, random) * (random.uniform(1, most_sigma) / 255)
    counts = torch.from_numpy(random.poisson(source.numpy() * 255)).float()
    return image + (counts / 255 - source) * random.uniform(0.05, most_poisson)
