"""The steps around a network that its card may name, for what training cannot promise.

- "exposure": a very dark picture is brightened for the network, and darkened again.
- "focus": a blurred background stays blurred. See `focus`.
- "surroundings": flat colour stays flat, and grey stays grey.
- "jpeg-bounds": a repair stays within what the JPEG's tables allow. See `jpeg_bounds`.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from redetail.ops.pixels import Pixels, grey, peak, ramp

FLAT, TEXTURED = 1.1 / 255, 5 / 255  # between these spreads of 3×3 pixels, detail is let in
CELL, CELLS = 4, 5  # a pixel's surroundings are this many cells of this many pixels, each way
BRIGHTEST, SHOWN_AS = (0.1, 0.4), (0.7, 0.4)  # so nothing clips, and the gain fades out


def keep_to_surroundings(result: Tensor, image: Tensor) -> Tensor:
    """Limit `result`, in place if it is contiguous, by what lies around each pixel of `image`. Both are [C, H, W].

    Detail may exceed the range around it, since a thin line is stronger than its reduction. Flat colour may not.
    """
    result, (channels, height, width) = result.contiguous(), image.shape
    scale = result.shape[1] // height
    blocks = result.view(channels, height, scale, width * scale)

    def limit(planes: Tensor, slack: Tensor | float) -> None:
        low, high = -_nearby_peak(-planes), _nearby_peak(planes)
        margin = (high - low) * slack
        blocks.clamp_(*(F.interpolate(x, scale_factor=scale)[:, :, None] for x in (low - margin, high + margin)))

    if channels == 3:
        brightness = grey(result)
        result -= brightness
        limit(image - grey(image), 4.0)
        result += brightness
    flattest = -_peak_of_3x3(-_spread_of_3x3(image))  # of the squares in which each pixel lies
    limit(image, 8.0 * ramp(flattest, FLAT, TEXTURED).square())
    return result


def keep_flat(result: Tensor, image: Tensor) -> Tensor:
    """Stricter, for where nothing is to be repaired: a pixel that equals its neighbours keeps its very value."""
    planes = torch.cat([image, ramp(_spread_of_3x3(image), 0, FLAT)])
    enlarged = F.interpolate(planes[None], result.shape[1:])[0]
    return enlarged[:-1].lerp(keep_to_surroundings(result, image), enlarged[-1:])


def exposure_gain(colour: Pixels) -> float:
    """Networks learn on 8-bit pictures, and their own small errors would drown a very dark one."""
    brightest = float(colour.max()) / peak(colour.dtype)
    return max(1.0, float(np.interp(brightest, BRIGHTEST, SHOWN_AS)) / brightest) if brightest > 0 else 1.0


def _nearby_peak(planes: Tensor) -> Tensor:
    cells = F.max_pool2d(F.max_pool2d(planes, CELL, ceil_mode=True), CELLS, 1, CELLS // 2)
    return F.interpolate(cells[None], scale_factor=CELL)[0, :, : planes.shape[1], : planes.shape[2]]


def _spread_of_3x3(image: Tensor) -> Tensor:
    return (_peak_of_3x3(image) + _peak_of_3x3(-image)).amax(0, keepdim=True)


def _peak_of_3x3(planes: Tensor) -> Tensor:
    x = F.pad(planes, (1, 1, 1, 1), mode="replicate")
    x = torch.maximum(torch.maximum(x[:, :-2], x[:, 2:]), x[:, 1:-1])
    return torch.maximum(torch.maximum(x[..., :-2], x[..., 2:]), x[..., 1:-1])
