"""What is done to an old print before the model sees it: its dust is filled in, and then its colour given back."""

from dataclasses import replace

import torch

from redetail.batch.scene import Scene
from redetail.imaging.picture import Picture, Pixels
from redetail.imaging.spaces import WorkingSpace
from redetail.prints.dust import as_mask, find_dust
from redetail.prints.fading import Curves
from redetail.prints.filling import fill


def mended(
    picture: Picture, dust: bool, painted: Pixels | None, unfade: bool, device: torch.device, scene: Scene | None = None
) -> tuple[Picture, Pixels | None]:
    """Also gives where the dust was. `painted` is the user's own map of it."""
    if not (dust or unfade or painted is not None):
        return picture, None
    space, mask = WorkingSpace.of(picture), None
    pixels = space.encode(picture).pixels
    if dust or painted is not None:
        mask = find_dust(pixels, device) if painted is None else as_mask(painted, pixels.shape[:2])
        pixels = fill(pixels, mask, device)
    if unfade:
        scene = scene or Scene()
        scene.curves = scene.curves or Curves.of(pixels)
        pixels = scene.curves.apply(pixels)
    # Without its JPEG's tables, which would bound the result by the dust again.
    return replace(picture, pixels=space.decode(pixels), jpeg=None), mask
