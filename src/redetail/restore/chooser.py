"""Tells from its pixels whether a picture is clean or damaged, which decides the model that enlarges it."""

from functools import cache
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn

from redetail.ops.pixels import Pixels, colour_of, to_tensor, with_channels
from redetail.ops.resize import mirror_to
from redetail.restore.guards import exposure_gain

WEIGHTS = Path(__file__).with_name("chooser.safetensors")
PATCH = 48
MOST_PATCHES = 8  # each way
THRESHOLD = 0.25  # log odds; a clean picture loses more by the wrong model than a barely damaged one does


class Chooser(nn.Module):
    """Gives the log odds that each patch is damaged. `scripts/train_chooser.py` trains it."""

    def __init__(self) -> None:
        super().__init__()
        shapes = [(6, 24, 1), (24, 32, 2), (32, 32, 1), (32, 48, 2), (48, 48, 1)]
        self.convs = nn.ModuleList(nn.Conv2d(inputs, outputs, 3, stride) for inputs, outputs, stride in shapes)
        self.decide = nn.Sequential(nn.Linear(96, 48), nn.ReLU(), nn.Linear(48, 1))

    def forward(self, patches: Tensor) -> Tensor:
        # Damage is often a level or two deep, so the detail is magnified, and its large values pressed together.
        detail = patches[..., 1:-1, 1:-1] - F.avg_pool2d(patches, 3, 1)
        brightness = detail.mean(1, keepdim=True)
        faint = torch.cat([brightness, detail[:, ::2] - brightness], 1)
        x = torch.cat([torch.asinh(200 * faint) / 2, 6 * detail], 1)
        for conv in self.convs:
            x = conv(x).relu()
        odds: Tensor = self.decide(torch.cat([x.mean((2, 3)), x.amax((2, 3))], 1))
        return odds[:, 0]


def is_damaged(pixels: Pixels) -> bool:
    """`pixels` is HWC. Alpha is not looked at."""
    return damage_odds(pixels) > THRESHOLD


@torch.no_grad()
def damage_odds(pixels: Pixels) -> float:
    colour = colour_of(pixels)
    tops, lefts = (
        np.linspace(0, max(0, side - PATCH), min(MOST_PATCHES, -(-2 * side // PATCH)), dtype=int)
        for side in colour.shape[:2]
    )
    crops = (to_tensor(colour[top : top + PATCH, left : left + PATCH]) for top in tops for left in lefts)
    patches = torch.stack([mirror_to(with_channels(crop, 3), PATCH, PATCH) for crop in crops])
    return float(_trained()((patches * exposure_gain(colour)).clamp(0, 1)).mean())


@cache
def _trained() -> Chooser:
    with torch.device("meta"):
        chooser = Chooser()
    chooser.load_state_dict(load_file(WEIGHTS), assign=True)
    return chooser
