"""How much a matched reference shows that the input does not.

A copy of the input, stretched or blurred in any usual way, is a linear function of it. So the best linear filter from
the input to the reference is fitted, and what it cannot predict is all that the reference has to give.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from redetail.align.cells import STRIDE, square_offsets
from redetail.align.field import Field
from redetail.ops.pixels import grey, ramp
from redetail.ops.resize import blur

TAPS = 5  # each way
FITTED_CELLS = 3000
# Between these shares of the input's texture, what is new starts to count: in the whole reference, and at one place.
OVERALL, LOCALLY = (0.04, 0.09), (0.005, 0.025)
_ROUNDING = (0.45 / 255) ** 2
_CHUNK = 4096


def novelty(luma: Tensor, field: Field, gains: Tensor, support: Tensor, scale: int, is_square: bool) -> Tensor:
    """From 0 to 1 for each cell. A reference that lies square may be a copy."""
    cells, reach = field.cells, TAPS // 2
    bottom, right = (reach + -size % STRIDE for size in luma.shape[1:])
    side = STRIDE + 2 * reach
    around = (
        F.pad(luma, (reach, right, reach, bottom), mode="replicate")[0].unfold(0, side, STRIDE).unfold(1, side, STRIDE)
    )

    def pairs(which: Tensor) -> tuple[Tensor, Tensor]:
        """For each pixel of each cell, its neighbours, and the reference at its four quarters."""
        own = around[which // cells.columns, which % cells.columns].unfold(1, TAPS, 1).unfold(2, TAPS, 1)
        seen = field.reference.read_colour(field.affines[which], square_offsets(2 * STRIDE, 0.5), scale)
        seen = F.pixel_unshuffle(grey(seen.unflatten(2, (2 * STRIDE, -1))), 2).flatten(2).mT * gains[which, None, None]
        own = own.reshape(-1, STRIDE**2, TAPS**2)
        return own - own.mean(1, keepdim=True), seen - seen.mean(1, keepdim=True)

    firm = cells.index[support > 0.6 * support.max()]
    firm = firm[:: len(firm) // FITTED_CELLS + 1]
    own, seen = (x.double() / (cells.variance[firm, None, None] + 20 * _ROUNDING).sqrt() for x in pairs(firm))
    own, seen = own.flatten(0, 1), seen.flatten(0, 1)
    taps = torch.linalg.solve(own.T @ own + 1e-3 * torch.eye(TAPS**2), own.T @ seen).float()

    new = torch.zeros_like(support)
    for which in cells.index[support > 0].split(_CHUNK):
        own, seen = pairs(which)
        new[which] = ((seen - own @ taps).square().mean((1, 2)) - _ROUNDING).clamp(min=0)
    texture = cells.variance + 4 * _ROUNDING
    nearby, nearby_texture = blur(torch.stack([new, texture * (support > 0)]).view(2, cells.rows, -1), 1.0).flatten(1)
    # A copy matches so closely that it takes in the input's noise, and what is new in it is its JPEG's damage.
    overall = (new / texture)[firm].quantile(0.6) - 0.1 * is_square * ramp(field.scores[firm].median(), 0.94, 0.97)
    return ramp(overall, *OVERALL) * ramp(nearby / (nearby_texture + 1e-12), *LOCALLY)
