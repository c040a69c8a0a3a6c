"""A JPEG's tables say how far each of its coefficients can be from the original's, and so how far a repair may go."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from redetail.imaging.jpeg import BLOCK, JpegTables
from redetail.ops.pixels import Pixels, grey, to_tensor
from redetail.restore.guards.step import Corner, Source, Step

EXAMINED = 1024  # the side of the part that is searched for older blocks
PLAIN_BLOCKS = 2.0  # levels, as at quality 30 or so; fainter ones are in many a good original
UNEXPLAINED = (0.85, 1.15)  # times the blocks that the tables explain: between these, the bounds are lifted
REACH = 0.5  # of a step: rounding moved no coefficient farther
NETWORK_ERROR = 3.0  # levels; steps much finer than a network's own error are better left alone
DOUBT = 0.6  # of a step: a block that the network would move this far on average is trusted by half

_TO_YCBCR = torch.tensor([[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]]).float()
_FREQUENCIES = torch.arange(BLOCK)[:, None]
_DCT = torch.cos((torch.arange(BLOCK) + 0.5) * _FREQUENCIES * math.pi / BLOCK) * (2 - (_FREQUENCIES == 0) * 1.0).sqrt()
_DCT = _DCT.float() / BLOCK**0.5


class JpegBounds(Step):
    def __init__(self, source: Source) -> None:
        colour, jpeg = source.colour, source.jpeg
        self._tables, self._lifted = jpeg, coarser_before(colour, jpeg) if jpeg else 1.0
        if jpeg and self._lifted > 0.5:
            self.note = "it shows the blocks of an earlier, coarser JPEG, so its own tables did not limit the repair"
        to_planes = _TO_YCBCR if colour.shape[2] == 3 else torch.ones(1, 1)
        steps = [torch.from_numpy(table) for table in jpeg.steps[: len(to_planes)]] if jpeg else []
        self._matrices = [_DCT, to_planes, to_planes.inverse(), *steps]

    def after(self, result: Tensor, image: Tensor, corner: Corner) -> Tensor:
        if (tables := self._tables) is None or self._lifted == 1:
            return result
        self._matrices = [matrix.to(image.device) for matrix in self._matrices]
        dct, to_planes, from_planes, *steps = self._matrices
        changes = torch.einsum("pc,chw->phw", to_planes, result - image) * 255
        start = (corner[0] + tables.offset[0], corner[1] + tables.offset[1])
        allowed = torch.zeros_like(changes)
        for index, (table, sampling) in enumerate(zip(steps, tables.sampling, strict=False)):
            allowed[index] = _bounded_plane(changes[index], dct, table, sampling, start)
        return (image + torch.einsum("cp,phw->chw", from_planes, allowed) / 255).lerp_(result, self._lifted)


def coarser_before(colour: Pixels, tables: JpegTables) -> float:
    """From 0 to 1, how plainly it shows blocks that its tables cannot explain: a coarse JPEG was saved again."""
    top, left = (max(0, side - EXAMINED) // 2 for side in colour.shape[:2])
    levels = 255 * grey(to_tensor(colour[top : top + EXAMINED, left : left + EXAMINED]))[0]
    explained = max(PLAIN_BLOCKS, 0.3 + 0.08 * float(tables.steps[0].mean()))
    if min(levels.shape) < 12 * BLOCK:
        return 0.0
    return float(np.interp(min(_blockiness(levels), _blockiness(levels.T)) / explained, UNEXPLAINED, (0, 1)))


def _blockiness(levels: Tensor) -> float:
    """In calm places, how much larger the step is at every eighth row than at the others, in levels."""
    steps = levels.diff(dim=0).abs()
    calm = (steps[:-2] < 4) & (steps[1:-1] < 16) & (steps[2:] < 4)
    sums, counts = (steps[1:-1] * calm).sum(1), calm.sum(1)
    means = torch.stack([sums[phase::BLOCK].sum() / (counts[phase::BLOCK].sum() + 50) for phase in range(BLOCK)])
    return float(means.max() - means.median())


def _bounded_plane(change: Tensor, dct: Tensor, steps: Tensor, sampling: tuple[int, int], start: Corner) -> Tensor:
    height, width = change.shape
    block_height, block_width = (BLOCK * factor for factor in sampling)
    top, left = start[0] % block_height, start[1] % block_width
    padding = left, -(left + width) % block_width, top, -(top + height) % block_height
    padded = F.pad(change[None], padding, mode="replicate")
    blocks = F.avg_pool2d(padded, sampling)[0].unflatten(0, (-1, BLOCK)).unflatten(2, (-1, BLOCK)).transpose(1, 2)

    def as_plane(blocks: Tensor) -> Tensor:
        samples = blocks.expand(-1, -1, BLOCK, BLOCK).transpose(1, 2).flatten(2).flatten(0, 1)
        return samples.repeat_interleave(sampling[0], 0).repeat_interleave(sampling[1], 1)

    wanted = dct @ blocks @ dct.T / steps
    trust = 1 / (1 + (wanted.square().mean((2, 3), keepdim=True) / DOUBT**2).square())
    kept = wanted.clamp(-REACH, REACH) * trust * _worth(steps)
    # Where a plane is stored smaller than the picture, its finer detail is in no coefficient, and has no bound.
    finer = (padded[0] - as_plane(blocks)) * as_plane(trust) * _worth(steps.mean())
    return (as_plane(dct.T @ (kept * steps) @ dct) + finer)[top : top + height, left : left + width]


def _worth(steps: Tensor) -> Tensor:
    return steps.square() / (steps.square() + NETWORK_ERROR**2)
