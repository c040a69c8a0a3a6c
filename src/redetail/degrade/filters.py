"""Blurring and resampling as products of small matrices or spectra, which on a patch take microseconds."""

import math
from collections.abc import Callable

import numpy as np
import torch
from numpy.random import RandomState
from numpy.typing import NDArray
from torch import Tensor

from redetail.degrade.steps import Range
from redetail.ops.resize import mirrored

Distances = NDArray[np.float64]

KERNELS: dict[str, Callable[[Distances], Distances]] = {
    "bicubic": lambda x: np.where(x <= 1, (1.5 * x - 2.5) * x * x + 1, ((2.5 - 0.5 * x) * x - 4) * x + 2) * (x < 2),
    "lanczos": lambda x: np.sinc(x) * np.sinc(x / 3) * (x < 3),
    "bilinear": lambda x: np.maximum(1 - x, 0),
    "box": lambda x: np.clip((0.5 - x) * 1e3 + 0.5, 0, 1),
}


def rescale(image: Tensor, height: int, width: int, kernel: str = "bicubic", antialias: float = 1.0) -> Tensor:
    """With `antialias` below 1 the kernel is too narrow for a reduction, as in many programs."""

    def matrix(before: int, after: int) -> Tensor:
        step = before / after
        centres = (np.arange(after) + 0.5) * step - 0.5
        return _weights(KERNELS[kernel](np.abs(np.arange(before) - centres[:, None]) / max(1.0, step * antialias)))

    return matrix(image.shape[1], height) @ image @ matrix(image.shape[2], width).T


def soften(image: Tensor, sigma: float) -> Tensor:
    def matrix(size: int) -> Tensor:
        distances = np.abs(np.arange(size) - np.arange(size)[:, None]) / max(sigma, 1e-3)
        return _weights(np.exp(-0.5 * np.minimum(distances, 5) ** 2) * (distances < 5))

    return matrix(image.shape[1]) @ image @ matrix(image.shape[2]).T


def sharpen(image: Tensor, sigma: float, amount: float) -> Tensor:
    """An unsharp mask."""
    return image.lerp(soften(image, sigma), -amount)


def convolve(image: Tensor, kernel: Tensor) -> Tensor:
    """Apply an odd-sized kernel, scaled to sum to 1, with mirrored borders."""
    reach = len(kernel) // 2
    for axis in (1, 2):
        image = image.index_select(axis, mirrored(torch.arange(-reach, image.shape[axis] + reach), image.shape[axis]))
    size = image.shape[1:]
    padded = [side + -side % 16 for side in size]  # lengths with small factors are quick
    spectrum = torch.fft.rfft2(image, padded) * torch.fft.rfft2(kernel / kernel.sum(), padded)
    result: Tensor = torch.fft.irfft2(spectrum, padded)
    return result[:, 2 * reach : size[0], 2 * reach : size[1]]


def sinc_kernel(random: RandomState) -> Tensor:
    """An ideal low-pass filter, which rings and overshoots as sharpening does."""
    phase = (torch.hypot(*_offsets(random)) * random.uniform(math.pi / 3, math.pi)).clamp(min=1e-3)
    kernel: Tensor = torch.special.bessel_j1(phase) / phase
    return kernel


def blur_kernel(sigmas: Range, random: RandomState) -> Tensor:
    """Real-ESRGAN's mixture: round or drawn out, and Gaussian, pointed, flat-topped or ringing."""
    if random.rand() < 0.1:
        return sinc_kernel(random)
    y, x = _offsets(random)
    along, angle = random.uniform(*sigmas), random.uniform(0, math.pi)
    across = random.uniform(*sigmas) if random.rand() < 0.35 else along
    cos, sin = math.cos(angle), math.sin(angle)
    distance = ((x * cos + y * sin) / along).square() + ((y * cos - x * sin) / across).square()
    shape = random.rand()
    if shape < 0.15:  # a plateau
        return (1 + distance.pow(random.uniform(1, 2))).reciprocal()
    return torch.exp(-0.5 * distance.pow(random.uniform(0.5, 4) if shape < 0.3 else 1).clamp(max=60))


def _offsets(random: RandomState) -> tuple[Tensor, ...]:
    reach = random.randint(3, 11)
    line = torch.arange(-reach, reach + 1.0)
    return torch.meshgrid(line, line, indexing="ij")


def _weights(raw: Distances) -> Tensor:
    return torch.from_numpy(raw / raw.sum(1, keepdims=True)).float()
