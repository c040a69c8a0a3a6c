"""Between NumPy's HWC pixels and the CHW tensors in 0..1 that everything else takes."""

from typing import Any

import numpy as np
import torch
from numpy.typing import DTypeLike, NDArray
from torch import Tensor

from redetail.errors import InputError

Pixels = NDArray[Any]


def peak(dtype: DTypeLike) -> int:
    return int(np.iinfo(np.dtype(dtype).name).max) if np.dtype(dtype).kind == "u" else 1


def to_tensor(pixels: Pixels) -> Tensor:
    planes = np.array(np.atleast_3d(pixels).transpose(2, 0, 1), np.float32, order="C")
    return torch.from_numpy(planes).div_(peak(pixels.dtype))


def to_pixels(image: Tensor, dtype: DTypeLike = np.uint8) -> Pixels:
    image = image.detach().clamp(0, 1)
    if np.dtype(dtype).kind == "u":
        image = image.mul_(peak(dtype)).round_()
    return image.cpu().numpy().transpose(1, 2, 0).astype(dtype, order="C")


def quantise(image: Tensor) -> Tensor:
    """What an 8-bit file would hold."""
    return (image.clamp(0, 1) * 255).round() / 255


def ramp(x: Tensor, start: float, end: float) -> Tensor:
    """0 up to `start`, and 1 from `end` on: a threshold at which nothing jumps."""
    return ((x - start) / (end - start)).clamp(0, 1)


def grey(image: Tensor) -> Tensor:
    """Full-range BT.601 luma of [..., 3, H, W]. A grey image comes back as it is."""
    if image.shape[-3] == 1:
        return image
    red, green, blue = image.split(1, -3)
    return (0.299 * red).add_(green, alpha=0.587).add_(blue, alpha=0.114)


def with_channels(image: Tensor, channels: int) -> Tensor:
    return grey(image) if channels == 1 else image.expand(*image.shape[:-3], channels, -1, -1)


def colour_of(pixels: Pixels) -> Pixels:
    """HWC pixels without their alpha."""
    return pixels[..., : 3 if pixels.shape[2] > 2 else 1]


def check_pair(name: str, input_size: tuple[int, ...], target_size: tuple[int, ...], scale: int) -> None:
    """Sizes are (height, width). A target may have a few more pixels than its input covers."""
    (height, width), (needed_height, needed_width) = input_size, (side // scale for side in target_size)
    if (height, width) != (needed_height, needed_width):
        raise InputError(f"{name}: its input is {width}×{height}, where ×{scale} needs {needed_width}×{needed_height}")
