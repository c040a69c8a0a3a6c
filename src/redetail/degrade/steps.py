"""The single steps that degradations are made of."""

import math

import torch
import torch.nn.functional as F
from numpy.random import RandomState
from torch import Tensor

from redetail.errors import require
from redetail.imaging.jpeg import decode_jpeg, encode_jpeg
from redetail.ops.pixels import to_pixels, to_tensor
from redetail.ops.resize import resize_axis

Range = tuple[float, float]


def reduce(image: Tensor, scale: int) -> Tensor:
    """MATLAB's imresize of an 8-bit image, bit for bit: height first, and rounded half up after each pass."""
    levels = (image * 255).round()
    for axis in (-2, -1):
        levels = (resize_axis(levels, axis, levels.shape[axis] // scale) + 0.5).floor().clamp(0, 255)
    return levels / 255


def compress(image: Tensor, quality: int, full_chroma: bool = False) -> Tensor:
    return to_tensor(decode_jpeg(encode_jpeg(to_pixels(image), quality, full_chroma)))


def compress_off_grid(image: Tensor, quality: int, full_chroma: bool, corner: tuple[int, int]) -> Tensor:
    """A JPEG that was then cropped at `corner`, so that its blocks start elsewhere."""
    top, left = corner
    return compress(F.pad(image, (left, 0, top, 0), mode="replicate"), quality, full_chroma)[:, top:, left:]


def white_noise(like: Tensor, random: RandomState) -> Tensor:
    """Drawn in HWC order, as the papers draw it."""
    channels, height, width = like.shape
    return torch.from_numpy(random.standard_normal((height, width, channels))).float().permute(2, 0, 1)


def log_uniform(bounds: Range, random: RandomState) -> float:
    return math.exp(random.uniform(math.log(bounds[0]), math.log(bounds[1])))


def require_ranges(*ranges: Range) -> None:
    for low, high in ranges:
        require(0 <= low <= high, f"a range must go up from 0 or more, not from {low} to {high}")


def require_shares(settings: object, *names: str) -> None:
    for name in names:
        require(0 <= getattr(settings, name) <= 1, f"{name} must lie in 0..1, not {getattr(settings, name)}")
