"""Borders and captions, which are added to a photo after it was taken, and are sharp however soft it is."""

import string

import numpy as np
import torch
from numpy.random import RandomState
from PIL import Image, ImageDraw
from torch import Tensor

from redetail.degrade.filters import rescale
from redetail.degrade.lettering import any_colour, any_font
from redetail.ops.pixels import quantise, to_tensor, with_channels

FINE = 4  # they are drawn at this many times the input's size


def overlaid(target: Tensor, small: Tensor, random: RandomState) -> list[Tensor]:
    """A square target and its input, with the same border or line of text on both."""
    side = FINE * small.shape[1]
    pen = ImageDraw.Draw(canvas := Image.new("L", (side, side)))
    if is_border := random.rand() < 0.55:
        edge, tilt = random.uniform(0.05, 0.45) * side, random.normal(0, 0.015) * side * (random.rand() < 0.5)
        pen.polygon([0, 0, side, 0, side, edge + tilt, 0, edge - tilt], 255)
    else:
        text = "".join(random.choice(list(string.ascii_letters + string.digits + " " * 12), 16))
        pen.text(tuple(random.uniform(-0.1, 0.7, 2) * side), text, 255, any_font(FINE * random.randint(9, 30), random))
    mask = to_tensor(np.array(canvas))
    if is_border:
        mask = mask.maximum(mask.mT * (random.rand() < 0.3)).rot90(random.randint(4), (1, 2))
    ink = with_channels(torch.tensor(any_colour(random))[:, None, None] / 255, len(target))
    target, small = (image.lerp(ink, rescale(mask, *image.shape[1:]).clamp(0, 1)) for image in (target, small))
    return [target, quantise(small)]
