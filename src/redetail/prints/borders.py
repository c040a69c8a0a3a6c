"""Tells a print from what lies round it in a scan: the scanner's lid, a mount, and the print's own white margin."""

import math

import torch
from torch import Tensor

from redetail.ops.resize import blur

NESTED = 3  # borders within borders
ALIKE = 0.04  # a border's colour varies by less than this
DIRECTIONS = 720


def inside_borders(image: Tensor, inside: Tensor) -> Tensor:
    """The part of `inside` [H, W] that is the picture itself, in an `image` [C, H, W] a few hundred pixels wide.

    A print is convex, whether it is straight, tilted or oval. So it is the convex hull of all that differs from the
    colours at the edge. Where those are no border but a sky or a backdrop, the hull keeps enough of them to measure.
    """
    for _ in range(NESTED):
        differs, colours = inside, _edge_colours(image, inside)
        for colour in colours:
            differs = differs & ((image - colour.view(-1, 1, 1)).abs() > ALIKE).any(0)
        solid = blur(differs.float(), 6) > 0.7  # this leaves out a caption, and the soft edge of the border
        if not colours or not solid.any():
            break
        inside = inside & _convex_hull(solid)
    return inside


def _edge_colours(image: Tensor, inside: Tensor) -> list[Tensor]:
    """Of the sides that have one colour along most of their length."""
    colours = []
    for turns in range(4):
        turned, region = image.rot90(turns, (1, 2)), inside.rot90(turns)
        columns = region.any(0).nonzero()[:, 0]
        edge = turned[:, region.byte().argmax(0)[columns], columns]
        colour = edge.median(1).values
        if ((edge - colour[:, None]).abs() < ALIKE).all(0).float().mean() > 0.5:
            colours.append(colour)
    return colours


def _convex_hull(region: Tensor) -> Tensor:
    """As the intersection of half planes, each of which bounds every row on its left or on its right."""
    angles = (torch.arange(DIRECTIONS) + 0.5) * 2 * math.pi / DIRECTIONS
    rows, columns = torch.arange(region.shape[0])[:, None], torch.arange(region.shape[1])
    first, last = (columns.where(region, none) for none in (len(columns), -1))
    ends = torch.where(rightwards := angles.cos() > 0, last.amax(1, keepdim=True), first.amin(1, keepdim=True))
    reach = (ends * angles.cos() + rows * angles.sin())[region.any(1)].amax(0) + 0.01
    bounds = (reach - rows * angles.sin()) / angles.cos()
    left, right = bounds[:, ~rightwards].amax(1, keepdim=True), bounds[:, rightwards].amin(1, keepdim=True)
    return (left <= columns) & (columns <= right)
