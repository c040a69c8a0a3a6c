"""Sharpness is the energy of fine slopes over that of coarse ones. An edge with a blur of 1 pixel has about 1.9."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from redetail.ops.pixels import Pixels, grey, to_tensor
from redetail.ops.resize import blur

RIM = 0.1  # of each side, where borders and captions lie, is not looked at
PATCH, MOST_PATCHES, CELL = 96, 12, 8  # each way


@dataclass(frozen=True)
class Survey:
    """Of a whole picture, from a grid of patches."""

    sharpness: Tensor  # [directions, rows, columns] of cells
    noise: float  # the energy of its fine slopes where it shows nothing

    @classmethod
    def of(cls, colour: Pixels) -> "Survey":
        rows, columns = map(_patches_along, colour.shape[:2])
        patches = torch.stack([grey(to_tensor(colour[down, across])) for down in rows for across in columns])
        cells = (F.avg_pool2d(x, CELL, ceil_mode=True).unflatten(0, (len(rows), -1)) for x in slopes(patches))
        fine, coarse = (x.permute(2, 0, 3, 1, 4).flatten(3).flatten(1, 2) for x in cells)
        noise = fine.where(fine > 1e-10, torch.nan).flatten(1).nanquantile(0.2, 1).nan_to_num()  # a border has none
        return cls(fine / (coarse + noise[:, None, None] / 2 + (1.5 / 255) ** 2), float(noise.mean()))

    def of_subject(self) -> Tensor:
        """What is reached across a quarter of both the height and the width. A caption or a date stamp is thinner.

        A shake, and the straight edge of a border, are sharp in some directions only. So the softest one counts.
        """
        softest = self.sharpness.amin(0)
        return torch.minimum(*(softest.quantile(0.9, axis).quantile(0.75) for axis in (0, 1)))

    def of_middle(self) -> Tensor:
        """That of nearly the sharpest place in the middle half, in any direction."""
        top, left = (side // 5 for side in self.sharpness.shape[1:])
        return self.sharpness[:, top : -top or None, left : -left or None].amax(0).quantile(0.97)


def slopes(luma: Tensor) -> tuple[Tensor, Tensor]:
    """The squares of the fine and the coarse slopes of [N, 1, H, W], in four directions."""

    def squared(x: Tensor) -> Tensor:
        x = F.pad(x, (0, 1, 0, 1), mode="replicate")
        here, right, below, beyond = x[..., :-1, :-1], x[..., :-1, 1:], x[..., 1:, :-1], x[..., 1:, 1:]
        return torch.cat([right - here, below - here, 0.75 * (beyond - here), 0.75 * (below - right)], 1).square_()

    return squared(blur(luma, 0.45)), squared(blur(luma, 1.6))


def _patches_along(length: int) -> list[slice]:
    rim = int(RIM * length)
    count = -(-(length - 2 * rim) // PATCH)
    side = (length - 2 * rim) // count
    starts = np.linspace(rim, length - rim - side, min(MOST_PATCHES, count), dtype=int)
    return [slice(start, start + side) for start in starts]
