"""The second-order chain of Real-ESRGAN (Wang et al., 2021): blur, resize, noise and JPEG twice, and a sinc filter."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from numpy.random import RandomState
from torch import Tensor

from redetail.degrade.steps import Range, compress, white_noise
from redetail.ops.pixels import grey, quantise
from redetail.ops.resize import mirrored


@dataclass(frozen=True)
class RealWorld:
    kind: Literal["real-world"] = "real-world"

    def __call__(self, image: Tensor, scale: int, random: RandomState) -> Tensor:
        height, width = image.shape[1] // scale, image.shape[2] // scale
        image = _filter(image, _blur_kernel((0.2, 3.0), random))
        image = _resize(image, image.shape[1], image.shape[2], _zoom((0.15, 1.5), (0.2, 0.7), random), random)
        image = compress(_add_noise(image, 30, 3.0, random), random.randint(30, 96))
        if random.rand() < 0.8:
            image = _filter(image, _blur_kernel((0.2, 1.5), random))
        image = _resize(image, height, width, _zoom((0.3, 1.2), (0.3, 0.4), random), random)
        image = _add_noise(image, 25, 2.5, random)
        jpeg_first = random.rand() < 0.5
        if jpeg_first:
            image = compress(image, random.randint(30, 96))
        image = _resize(image, height, width, 1.0, random)
        if random.rand() < 0.8:
            image = _filter(image, _sinc_kernel(random))
        return quantise(image) if jpeg_first else compress(image, random.randint(30, 96))


def _offsets(random: RandomState) -> tuple[Tensor, ...]:
    reach = random.randint(3, 11)
    line = torch.arange(-reach, reach + 1.0)
    return torch.meshgrid(line, line, indexing="ij")


def _sinc_kernel(random: RandomState) -> Tensor:
    """An ideal low-pass filter, which rings and overshoots as sharpening does."""
    phase = (torch.hypot(*_offsets(random)) * random.uniform(math.pi / 3, math.pi)).clamp(min=1e-3)
    kernel: Tensor = torch.special.bessel_j1(phase) / phase
    return kernel


def _blur_kernel(sigmas: Range, random: RandomState) -> Tensor:
    if random.rand() < 0.1:
        return _sinc_kernel(random)
    y, x = _offsets(random)
    along, angle = random.uniform(*sigmas), random.uniform(0, math.pi)
    across = random.uniform(*sigmas) if random.rand() < 0.35 else along
    cos, sin = math.cos(angle), math.sin(angle)
    distance = ((x * cos + y * sin) / along).square() + ((y * cos - x * sin) / across).square()
    shape = random.rand()
    if shape < 0.15:  # a plateau
        return (1 + distance.pow(random.uniform(1, 2))).reciprocal()
    return torch.exp(-0.5 * distance.pow(random.uniform(0.5, 4) if shape < 0.3 else 1))


def _filter(image: Tensor, kernel: Tensor) -> Tensor:
    reach = len(kernel) // 2
    for axis in (1, 2):
        image = image.index_select(axis, mirrored(torch.arange(-reach, image.shape[axis] + reach), image.shape[axis]))
    return F.conv2d(image, (kernel / kernel.sum()).expand(len(image), 1, -1, -1), groups=len(image))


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
