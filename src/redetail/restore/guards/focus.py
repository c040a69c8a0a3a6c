"""Keeps a blurred background blurred.

A network sees too little to tell a soft picture, which it should sharpen, from the soft part of a sharp one. The whole
picture tells: if it has sharp parts, it was focused, and whatever is far softer was meant to be.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from redetail.imaging.jpeg import JpegTables
from redetail.ops.pixels import Pixels, grey, ramp, to_tensor
from redetail.ops.resize import blur, resize_axis
from redetail.restore.guards.step import Corner, Step

# Sharpness is the energy of fine slopes over that of coarse ones. An edge with a blur of 1 pixel has about 1.9.
FOCUSED = (2.3, 2.9)  # between these, for its sharpest parts, a picture comes to count as focused
SOFT = (2.4, 1.85)  # and between these, a place in it as out of focus
SHARPEST = 0.88  # the quantile of its textured parts that stands for the sharpest; a caption alone is too few
PATCH, MOST_PATCHES = 96, 12  # each way


class Focus(Step):
    def __init__(self, colour: Pixels, jpeg: JpegTables | None = None) -> None:
        self._focus = focus_of(colour)

    def after(self, result: Tensor, image: Tensor, corner: Corner) -> Tensor:
        """Takes back the sharpening of whatever is soft in `image`, and not the cleaning."""
        if not self._focus:
            return result
        (channels, height, width), scale = image.shape, result.shape[1] // image.shape[1]
        weight = self._focus * _softness(image)
        if weight.is_cpu and weight.max() < 0.004:
            return result
        # The large picture is touched in whole rows, which is several times as quick as in squares.
        blocks = result.view(channels, height, scale, width * scale)
        soft = blur(F.avg_pool1d(blocks.mean(2), scale), 0.8)
        if scale > 1:
            soft = resize_axis(resize_axis(soft, 2, width * scale), 1, height * scale)
        weight = F.interpolate(weight[None], scale_factor=(2, 2 * scale), mode="bilinear")[0]
        blocks.lerp_(soft.unflatten(1, (height, scale)), weight[:, :height, None, : width * scale])
        return result


def _softness(image: Tensor) -> Tensor:
    """From 0 to 1, for each 2×2 pixels. What is flat has nothing to take back, and may hold faint detail."""
    fine, coarse = (blur(F.avg_pool2d(x.mean(1), 2, ceil_mode=True), 1.5) for x in _slopes(grey(image)[None]))
    sharpness = F.max_pool2d(fine / (coarse + (0.5 / 255) ** 2), 3, 1, 1)
    return blur(ramp(sharpness, *SOFT) * ramp(coarse.sqrt(), 0.3 / 255, 0.8 / 255), 0.8)


def focus_of(colour: Pixels) -> float:
    """From 0 to 1. A shaken picture is sharp in one direction, so the softest direction counts."""
    sides = [min(PATCH, size) for size in colour.shape[:2]]
    tops, lefts = (
        np.linspace(0, size - side, min(MOST_PATCHES, -(-size // side)), dtype=int)
        for size, side in zip(colour.shape, sides, strict=False)
    )
    patches = [grey(to_tensor(colour[top : top + sides[0], left : left + sides[1]])) for top in tops for left in lefts]
    fine, coarse = (
        F.avg_pool2d(x, 12, ceil_mode=True).transpose(0, 1).flatten(1) for x in _slopes(torch.stack(patches))
    )
    textured = coarse >= coarse.quantile(0.6, 1, keepdim=True)
    sharpness = (fine / (coarse + (1.5 / 255) ** 2)).where(textured, torch.nan).nanquantile(SHARPEST, 1)
    return float(ramp(sharpness.min(), *FOCUSED))


def _slopes(luma: Tensor) -> tuple[Tensor, Tensor]:
    """The squares of the fine and the coarse slopes of [N, 1, H, W], in four directions."""

    def squared(x: Tensor) -> Tensor:
        x = F.pad(x, (0, 1, 0, 1), mode="replicate")
        here, right, below, beyond = x[..., :-1, :-1], x[..., :-1, 1:], x[..., 1:, :-1], x[..., 1:, 1:]
        return torch.cat([right - here, below - here, 0.75 * (beyond - here), 0.75 * (below - right)], 1).square()

    return squared(blur(luma, 0.45)), squared(blur(luma, 1.6))
