"""Finds the halos that too much sharpening leaves beside edges, so that they are not taken for detail."""

import torch
import torch.nn.functional as F
from torch import Tensor

from redetail.ops.pixels import grey, ramp
from redetail.ops.resize import blur

_REACH = 9  # to each side of an edge
_EDGES = 200  # the strongest
_SIDE = 768  # of the middle of a large photo, which is all that is looked at


def halos_in(images: Tensor) -> float:
    """From 0 to 1, for [N, C, H, W]. In a plain photo, the typical edge still rises two pixels from its middle."""
    top, left = (max(0, side - _SIDE) // 2 for side in images.shape[2:])
    rise = _typical_rise(grey(images[..., top : top + _SIDE, left : left + _SIDE])[:, 0])
    near, far = rise[2:4].max() / rise[6:9].mean(), rise[2:6].max() / rise[10:15].mean()
    return float((ramp(near, 0.96, 1.01) * ramp(far, 1.25, 1.45)).nan_to_num())


def without_halos(image: Tensor, halos: float) -> Tensor:
    """At 1, about the inverse of an unsharp mask of 150% with a radius of 2."""
    return image.lerp(blur(image, 2.5), 0.6 * halos) if halos else image


def _typical_rise(luma: Tensor) -> Tensor:
    """Of the strongest edges in [N, H, W]: how far the two sides differ, at every half pixel from the middle."""
    if min(luma.shape[1:]) <= 2 * _REACH:
        return torch.zeros(2 * _REACH + 1)
    height, luma = luma.shape[1], luma.flatten(0, 1)
    down, across = torch.gradient(blur(luma, 2.5))
    steepness = torch.hypot(down, across)[None]
    peaks = (steepness * (steepness >= F.max_pool2d(steepness, 5, 1, 2))).view(-1, height, luma.shape[1])
    peaks = F.pad(F.pad(peaks, (-_REACH,) * 4), (_REACH,) * 4).flatten()
    best = peaks.topk(min(_EDGES, int(peaks.count_nonzero()) // 3 + 1)).indices
    normals = F.normalize(torch.stack([across.flatten()[best], down.flatten()[best]], 1))[:, None, None]
    middles = torch.stack([best % luma.shape[1], best // luma.shape[1]], 1)[:, None, None] + 0.5
    outward, along = torch.arange(-_REACH, _REACH + 0.5, 0.5)[:, None, None], torch.arange(-2, 3.0)[:, None]
    points = middles + outward * normals + along * normals.flip(3) * torch.tensor([-1, 1])
    grid = points.flatten(1, 2) * 2 / torch.tensor(luma.shape[::-1]) - 1
    profiles = F.grid_sample(luma[None, None], grid[None], align_corners=False).view(points.shape[:3]).mean(2)
    rises = (profiles - profiles.flip(1))[:, 2 * _REACH :]
    return (rises / rises[:, 2:].mean(1, keepdim=True).clamp(min=1e-3)).median(0).values
