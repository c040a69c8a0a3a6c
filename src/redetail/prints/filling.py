"""Fills the pixels of a mask from their surroundings."""

import numpy as np
import torch
import torch.nn.functional as F

from redetail.ops.pixels import Pixels, colour_of, to_pixels, to_tensor, with_channels
from redetail.prints.networks import trained
from redetail.prints.pieces import Mask, cells, grown, reduced, tiles

TILE, MARGIN = 192, 32  # small tiles, since those with no hole cost nothing
CELL = 4  # the middle of a hole that is over five of these wide is filled in a copy this much smaller


@torch.inference_mode()
def fill(pixels: Pixels, mask: Mask, device: torch.device | str = "cpu") -> Pixels:
    """A copy in which only the colour under `mask` differs."""
    filled, device = pixels.copy(), torch.device(device)
    colour = colour_of(filled)
    rims = _fill_middles(colour, mask, device)
    for tile in tiles(mask.shape, TILE, MARGIN):
        if (holes := rims[tile.own]).any():
            image = trained(device).fill(with_channels(tile.cut(colour, device), 3), tile.cut(rims, device))
            colour[tile.own][holes] = to_pixels(with_channels(tile.trim(image), colour.shape[2]), colour.dtype)[holes]
    return filled


def _fill_middles(colour: Pixels, mask: Mask, device: torch.device) -> Mask:
    """Fill, in place, what lies too deep in a hole for the network to reach. The rest of the mask is returned."""
    known = reduced(~mask, CELL)
    deep = grown(to_tensor(known), 2)[0].numpy() == 0
    if not deep.any() or not known.any():
        return mask
    small = fill(reduced(colour, CELL, mask) / np.maximum(known, 1e-6), known[..., 0] == 0, device)
    middles: Mask = deep.repeat(CELL, 0).repeat(CELL, 1)[: mask.shape[0], : mask.shape[1]]
    for tile in tiles(mask.shape, TILE, MARGIN):
        if (holes := middles[tile.own]).any():
            enlarged = F.interpolate(to_tensor(small[cells(tile.seen, CELL)])[None], scale_factor=CELL, mode="bilinear")
            colour[tile.own][holes] = to_pixels(tile.trim(enlarged), colour.dtype)[holes]
    return mask & ~middles
