"""Says which pixels are dust, hairs or scratches."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from redetail.errors import InputError
from redetail.ops.pixels import Pixels, colour_of, grey, peak, ramp, to_pixels, to_tensor, with_channels
from redetail.prints.networks import detail, trained
from redetail.prints.pieces import Mask, cells, grown, tiles

TILE, MARGIN = 512, 64
# A mark starts at a sure pixel, and goes on through likely ones. Each chance is for a clean region, and a dusty one.
SURE, LIKELY = (0.95, 0.5), (0.5, 0.2)
CLEAN, DUSTY = 0.05, 0.13  # the share of a region's fine detail that looks like dust
CELL, REGION = 16, 21  # pixels, and cells
FOLLOWED = 2 * CELL  # pixels
GRAIN = 0.01  # the least detail that a region is taken to have, so that one bird in a blank sky is not all of it


@torch.inference_mode()
def find_dust(pixels: Pixels, device: torch.device | str = "cpu") -> Mask:
    """The finder sees only a mark's near surroundings, so its doubts are settled by how dusty the wider region is."""
    chances, shares = _chances(colour_of(pixels), torch.device(device))
    found = np.zeros(chances.shape[:2], bool)
    for tile in tiles(found.shape, TILE, FOLLOWED):
        chance = to_tensor(chances[tile.seen])[None]
        dustiness = F.interpolate(ramp(shares[None, None, *cells(tile.seen, CELL)], CLEAN, DUSTY), chance.shape[2:])
        marks, way = (chance > clean + dustiness * (dusty - clean) for clean, dusty in (SURE, LIKELY))
        if marks.any():
            for _ in range(FOLLOWED):
                marks = grown(marks.byte(), 1) * way
            found[tile.own] = tile.trim(marks)[0].numpy()
    return found


def _chances(colour: Pixels, device: torch.device) -> tuple[Pixels, Tensor]:
    """Each pixel's chance of being dust, in 8 bits; and round each cell, their mean weighted by the fine detail."""
    size = colour.shape[:2]
    chances, energies = np.empty((*size, 1), np.uint8), torch.empty(2, *(-(-side // CELL) for side in size)).float()
    for tile in tiles(size, TILE, MARGIN):
        image = with_channels(tile.cut(colour, device), 3)
        chance, energy = tile.trim(trained(device).find(image).sigmoid()), tile.trim(detail(grey(image)).square())
        chances[tile.own] = to_pixels(chance)
        energies[:, *cells(tile.own, CELL)] = F.avg_pool2d(torch.cat([chance * energy, energy]), CELL, ceil_mode=True)
    dusty, whole = F.avg_pool2d(energies, REGION, 1, REGION // 2, count_include_pad=False)
    return chances, dusty / (whole + GRAIN**2)


def as_mask(painted: Pixels, size: tuple[int, int]) -> Mask:
    """A user's map, for a picture of `size` (height, width): what is light on black, or painted on a clear layer."""
    if painted.shape[:2] != size:
        raise InputError(f"the mask is {painted.shape[1]}×{painted.shape[0]}, and the picture is {size[1]}×{size[0]}")
    colour, white = colour_of(painted), peak(painted.dtype)
    shown = np.asarray((painted[..., colour.shape[2] :] > white / 8).all(2))  # a brush may be far from opaque
    mask: Mask = shown if shown.mean() < 0.5 else shown & (colour.max(2) > white / 2)
    if mask.mean() > 0.5:
        raise InputError("the mask covers most of the picture; it must be white where the dust is, and black elsewhere")
    return mask
