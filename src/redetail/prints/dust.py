"""Says which pixels are dust, hairs or scratches."""

import numpy as np
import torch

from redetail.errors import InputError
from redetail.ops.pixels import Pixels, colour_of, peak, with_channels
from redetail.prints.networks import trained
from redetail.prints.pieces import Mask, grown, tiles

TILE, MARGIN = 512, 64
SURE, LIKELY = 0.8, 0.4  # a likely pixel counts only beside a sure one
BESIDE = 4  # pixels


@torch.inference_mode()
def find_dust(pixels: Pixels, device: torch.device | str = "cpu") -> Mask:
    colour, device = colour_of(pixels), torch.device(device)
    found = np.empty(colour.shape[:2], bool)
    for tile in tiles(*found.shape, TILE, MARGIN):
        chance = trained(device).find(with_channels(tile.cut(colour, device), 3)).sigmoid()
        found[tile.own] = tile.trim((chance > LIKELY) & (grown(chance, BESIDE) > SURE))[0].cpu().numpy()
    return found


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
