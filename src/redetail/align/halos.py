"""Finds the halos that too much sharpening leaves beside edges, so that they are not taken for detail.

A frame shows them in the blur that turns it into the input. A larger photo has only its own edges to show them.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from redetail.align.comparison import round_kernel
from redetail.ops.pixels import grey, ramp
from redetail.ops.resize import blur

_REACH = 9  # to each side of an edge
_EDGES = 200  # the strongest
_SIDE = 768  # of the middle of a large photo, which is all that is looked at


def softening(shake: Tensor) -> Tensor:
    """The kernel that undoes a frame's sharpening. `shake` is the kernel that turns the frame into the input.

    A true blur ends abruptly, but undoing an unsharp mask adds a wide skirt to it. So the mask is the one that makes
    `shake` narrowest, from every side, while it leaves next to nothing below zero.
    """
    side = len(shake)
    taps, angles, along = torch.arange(side) - side // 2, torch.arange(12) * math.pi / 12, torch.fft.fftfreq(2 * side)
    places = (taps[:, None, None] * angles.cos() + taps[:, None] * angles.sin()).flatten(0, 1)
    spectra = (shake.view(-1, 1, 1) * torch.exp(-2j * math.pi * places[..., None] * along)).sum(0)
    spectra *= _gaussian(along, 0.7)  # the finest of a fitted kernel is noise
    amounts, radii = torch.cartesian_prod(torch.linspace(0, 3.5, 8), torch.linspace(1.5, 3, 4)).T[..., None, None]
    lines = torch.fft.fftshift(torch.fft.ifft(spectra * _unsharp(along, amounts, radii)).real, -1)
    width = (lines.cumsum(2) - (torch.arange(2 * side) >= side).float()).abs().sum(2).mean(1)
    best = (width.log() - 7 * lines.clamp(max=0).sum(2).mean(1)).argmin()
    return round_kernel(side, lambda frequencies: 1 / _unsharp(frequencies, amounts[best], radii[best]))


def _unsharp(frequencies: Tensor, amount: Tensor, radius: Tensor) -> Tensor:
    return 1 + amount * (1 - _gaussian(frequencies, radius))


def _gaussian(frequencies: Tensor, sigma: Tensor | float) -> Tensor:
    return torch.exp(-2 * (math.pi * sigma * frequencies) ** 2)


def without_halos(image: Tensor) -> Tensor:
    """Of [C, H, W]. In a plain photo, the typical edge still rises two pixels from its middle."""
    top, left = (max(0, side - _SIDE) // 2 for side in image.shape[1:])
    rise = _typical_rise(grey(image[:, top : top + _SIDE, left : left + _SIDE])[0])
    near, far = rise[2:4].max() / rise[6:9].mean(), rise[2:6].max() / rise[10:15].mean()
    halos = float((ramp(near, 0.96, 1.01) * ramp(far, 1.25, 1.45)).nan_to_num())
    # At 1, this is about the inverse of an unsharp mask of 150% with a radius of 2.
    return image.lerp(blur(image, 2.5), 0.6 * halos) if halos else image


def _typical_rise(luma: Tensor) -> Tensor:
    """Of the strongest edges in [H, W]: how far the two sides differ, at every half pixel from the middle."""
    if min(luma.shape) <= 2 * _REACH:
        return torch.zeros(2 * _REACH + 1)
    down, across = torch.gradient(blur(luma, 2.5))
    steepness = torch.hypot(down, across)[None]
    peaks = steepness * (steepness >= F.max_pool2d(steepness, 5, 1, 2))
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
