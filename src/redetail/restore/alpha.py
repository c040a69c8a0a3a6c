"""Transparency: the colour that hides under it must not show as a fringe, and its outline must stay clean."""

import torch
import torch.nn.functional as F
from torch import Tensor


def spread_visible(colour: Tensor, weight: Tensor) -> Tensor:
    """Fill [C, H, W] wherever `weight` is 0 from the nearest visible pixels, by way of ever coarser means."""
    if weight.numel() == 1:
        return colour
    sums, weights = (F.avg_pool2d(x, 2, ceil_mode=True) for x in (colour * weight, weight))
    coarse = spread_visible(sums / weights.clamp(min=1e-20), weights)
    return colour.where(weight > 0, F.interpolate(coarse[None], colour.shape[1:], mode="bilinear")[0])


def keep_outline(enlarged: Tensor, alpha: Tensor) -> Tensor:
    """No part of a pixel covers more than the whole does, or leaves more open. So clear and opaque pixels stay so."""
    scale = enlarged.shape[1] // alpha.shape[1]
    bounds = torch.stack([1 - (1 - alpha) * scale**2, alpha * scale**2])
    return enlarged.clamp(*F.interpolate(bounds, scale_factor=scale))
