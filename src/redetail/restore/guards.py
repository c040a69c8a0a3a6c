"""Rules that hold whatever a network makes of a picture: flat stays flat, grey stays grey, and dark is not lost."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from redetail.ops.pixels import Pixels, grey, peak

FLAT = 1.1 / 255  # pixels that differ by no more than this are one colour
CELL, CELLS = 4, 5  # a pixel's surroundings are this many cells of this many pixels, each way
DARK, LIFTED = 0.15, 0.6  # a picture whose highlights are below the first is shown to the network at the second


def keep_to_surroundings(result: Tensor, image: Tensor) -> Tensor:
    """Limit `result`, in place, by what lies around each pixel of `image`. Both are [C, H, W].

    Detail may exceed the range around it, since a thin line is stronger than its reduction. Flat colour may not.
    """
    channels, height, width = image.shape
    scale = result.shape[1] // height
    blocks = result.view(channels, height, scale, width * scale)

    def limit(planes: Tensor, slack: Tensor | float) -> None:
        low, high = -_nearby_peak(-planes), _nearby_peak(planes)
        bounds = low - (high - low) * slack, high + (high - low) * slack
        blocks.clamp_(*(bound.repeat_interleave(scale, 2)[:, :, None] for bound in bounds))

    if channels == 3:
        brightness = grey(result)
        result -= brightness
        limit(image - grey(image), 4.0)
        result += brightness
    limit(image, 8.0 * ~_is_flat(image))
    return result


def exposure_gain(colour: Pixels) -> float:
    """Networks learn on well-lit pictures, and their own small errors would drown a very dark one."""
    step = max(1, int((colour.size / 1e6) ** 0.5))
    highlights = float(np.quantile(colour[::step, ::step].astype(np.float32), 0.995)) / peak(colour.dtype)
    return LIFTED / highlights if 0 < highlights < DARK else 1.0


def _nearby_peak(planes: Tensor) -> Tensor:
    cells = F.max_pool2d(F.max_pool2d(planes, CELL, ceil_mode=True), CELLS, 1, CELLS // 2)
    return cells.repeat_interleave(CELL, 1).repeat_interleave(CELL, 2)[:, : planes.shape[1], : planes.shape[2]]


def _is_flat(image: Tensor) -> Tensor:
    """Whether each pixel lies in some 3×3 square of one colour."""
    spread = (_peak_of_3x3(image) + _peak_of_3x3(-image)).amax(0, keepdim=True)
    return _peak_of_3x3(-spread) >= -FLAT


def _peak_of_3x3(planes: Tensor) -> Tensor:
    x = F.pad(planes, (1, 1, 1, 1), mode="replicate")
    x = torch.maximum(torch.maximum(x[:, :-2], x[:, 2:]), x[:, 1:-1])
    return torch.maximum(torch.maximum(x[..., :-2], x[..., 2:]), x[..., 1:-1])
