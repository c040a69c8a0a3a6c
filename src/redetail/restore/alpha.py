"""Keeps the colour that hides under transparent pixels from showing as a fringe."""

import torch.nn.functional as F
from torch import Tensor


def spread_visible(colour: Tensor, weight: Tensor) -> Tensor:
    """Fill [C, H, W] wherever `weight` is 0 from the nearest visible pixels, by way of ever coarser means."""
    visible = weight > 0
    if visible.all() or not visible.any():
        return colour
    sums, weights = (F.avg_pool2d(x, 2, ceil_mode=True) for x in (colour * weight, weight))
    coarse = spread_visible(sums / weights.clamp(min=1e-20), weights)
    return colour.where(visible, F.interpolate(coarse[None], colour.shape[1:], mode="bilinear")[0])
