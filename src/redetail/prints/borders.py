"""Tells a print from what lies round it in a scan: the scanner's lid, a mount, and the print's own white margin."""

import math

import torch
from torch import Tensor

from redetail.prints.pieces import grown

NESTED = 3  # borders within borders
ALIKE = 0.04  # a border's colour varies by less than this
DIRECTIONS = 32


def inside_borders(image: Tensor, inside: Tensor) -> Tensor:
    """The part of `inside` [H, W] that is the picture itself, in an `image` [C, H, W] a few hundred pixels wide.

    A print is convex, whether it is straight, tilted or oval. So it is the convex hull of all that differs from the
    colours at the edge. Where those are no border but a sky or a backdrop, the hull keeps enough of them to measure.
    """
    for _ in range(NESTED):
        plain = ~inside
        for colour in _edge_colours(image, inside):
            plain |= ((image - colour.view(-1, 1, 1)).abs() < ALIKE).all(0)
        solid = grown(plain[None].float(), 2)[0] == 0  # this leaves out a caption, and the blur of the border's edge
        if not solid.any():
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
    angles = torch.arange(DIRECTIONS) * 2 * math.pi / DIRECTIONS
    reaches = torch.ones_like(region).nonzero().float() @ torch.stack([angles.cos(), angles.sin()]).float()
    return (reaches <= reaches[region.flatten()].amax(0) + 0.01).all(1).view_as(region)
