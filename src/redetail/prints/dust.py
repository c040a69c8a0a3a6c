"""Says which pixels are dust, hairs or scratches."""

import numpy as np
import torch

from redetail.errors import InputError
from redetail.ops.pixels import Pixels, colour_of, grey, peak, to_pixels, to_tensor, with_channels
from redetail.prints.networks import detail, trained
from redetail.prints.pieces import Mask, grown, tiles

TILE, MARGIN = 512, 64
# A mark starts at a sure pixel, and goes on through likely ones. Each chance is for a clean picture, and a dusty one.
SURE, LIKELY = (0.85, 0.5), (0.4, 0.2)
CLEAN, DUSTY = 0.025, 0.1  # the share of a picture's fine detail that looks like dust
FOLLOWED = 24  # pixels
GRAIN = 0.01  # the least detail that a picture is taken to have, so that one bird in a blank sky is not all of it


@torch.inference_mode()
def find_dust(pixels: Pixels, device: torch.device | str = "cpu") -> Mask:
    """The finder sees only a mark's surroundings, so its doubts are settled by how dusty the whole picture is."""
    chances, share = _chances(colour_of(pixels), torch.device(device))
    sure, likely = (np.interp(share, (CLEAN, DUSTY), ends) for ends in (SURE, LIKELY))
    found = np.zeros(chances.shape[:2], bool)
    for tile in tiles(*found.shape, TILE, FOLLOWED):
        chance = to_tensor(chances[tile.seen])[None]
        if (marks := (chance > sure).byte()).any():
            way = chance > likely
            for _ in range(FOLLOWED):
                marks = grown(marks, 1) * way
            found[tile.own] = tile.trim(marks)[0].numpy()
    return found


def _chances(colour: Pixels, device: torch.device) -> tuple[Pixels, float]:
    """Each pixel's chance of being dust, in 8 bits; and their mean, weighted by the picture's fine detail."""
    chances = np.empty((*colour.shape[:2], 1), np.uint8)
    dusty, whole = 0.0, chances.size * GRAIN**2
    for tile in tiles(*colour.shape[:2], TILE, MARGIN):
        image = with_channels(tile.cut(colour, device), 3)
        chance, energy = tile.trim(trained(device).find(image).sigmoid()), tile.trim(detail(grey(image)).square())
        chances[tile.own] = to_pixels(chance)
        dusty, whole = dusty + float((chance * energy).sum()), whole + float(energy.sum())
    return chances, dusty / whole


def as_mask(painted: Pixels, size: tuple[int, int]) -> Mask:
    """A user's map, for a picture of `size` (height, width): what is light on black, or painted on a clear layer."""
    if painted.shape[:2] != size:
        raise InputError(f"the mask is {painted.shape[1]}×{painted.shape[0]}, and the picture is {size[1]}×{size[0]}")
    colour, white = colour_of(painted), peak(painted.dtype)
    shown = (painted[..., colour.shape[2] :] > white / 8).all(2)  # a brush may be far from opaque
    mask: Mask = shown if shown.mean() < 0.5 else shown & (colour.max(2) > white / 2)
    if mask.mean() > 0.5:
        raise InputError("the mask covers most of the picture; it must be white where the dust is, and black elsewhere")
    return mask
