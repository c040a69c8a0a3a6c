"""The exhaustive search: a few cells against every position, scale and rotation of the reference."""

import math
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from redetail.align.cells import Cells, square_offsets
from redetail.align.pyramid import LEVELS_IN_OCTAVE, OVERSAMPLING, Pyramid, level_of

# In degrees. Refinement bridges the gaps.
USUAL_ANGLES, ALL_ANGLES = (0, 15, -15, 30, -30, 45, -45, 90, -90, 180), tuple(range(0, 360, 15))
SIDE = 9
MOST_SEEDS = 256
FEWEST_SEEDS = 32
BUDGET = 60_000_000  # seeds times positions, in one search
_BAND = 2048  # positions at a time


def finest_step(scale: int, octave: int) -> float:
    """A reference that is much coarser than the output has little detail to give."""
    return float(scale * 2 ** (octave - 2 / LEVELS_IN_OCTAVE))


def affordable_seeds(area: int, step: float) -> int:
    """For a reference of `area` pixels, searched from `step` on."""
    positions = area / step**2 / (1 - 4 ** (-1 / LEVELS_IN_OCTAVE))
    return min(MOST_SEEDS, int(BUDGET / positions))


def pick_seeds(cells: Cells, count: int) -> Tensor:
    """The most textured cell of each of about `count` regions, with its patch inside the image if possible."""
    variance = cells.variance.view(1, cells.rows, cells.columns).clone()
    variance[:, 1:-1, 1:-1] *= 100
    region = math.ceil(math.sqrt(len(cells.index) / count))
    _, winners = F.max_pool2d_with_indices(variance, (region, region), ceil_mode=True)
    return winners.flatten()


def search(cells: Cells, seeds: Tensor, reference: Pyramid, step: float, angles: tuple[int, ...]) -> Iterator[Tensor]:
    """For each level over four octaves from `step`, every seed's best map [seeds, 2, 3]."""
    radians = torch.tensor(angles).deg2rad()
    rotations = torch.stack([radians.cos(), -radians.sin(), radians.sin(), radians.cos()], 1).view(-1, 2, 2)
    queries = _turned_patches(cells, seeds, rotations)
    for level in map(reference.texture, range(level_of(step), level_of(step) + 4 * LEVELS_IN_OCTAVE)):
        image = level[0, ::OVERSAMPLING, ::OVERSAMPLING]
        if min(image.shape) < SIDE:
            break
        scores, positions = _best_positions(queries, image)
        angle = scores.view(len(seeds), -1).argmax(1)
        position = positions.view(len(seeds), -1).gather(1, angle[:, None])[:, 0]
        across = image.shape[1] - SIDE + 1
        centre = (torch.stack([position % across, position // across], 1) + SIDE // 2) * OVERSAMPLING + 0.5
        spacing = torch.tensor([reference.width / level.shape[2], reference.height / level.shape[1]])
        yield torch.cat([rotations[angle] * OVERSAMPLING, centre[..., None]], 2) * spacing[:, None]


def _turned_patches(cells: Cells, seeds: Tensor, rotations: Tensor) -> Tensor:
    """Turning the few queries is far cheaper than turning the reference. [seeds · angles, SIDE²]"""
    points = cells.centres[seeds, None, None] + square_offsets(SIDE)[:, :2] @ rotations
    grid = points.flatten(0, 1) * 2 / torch.tensor(cells.texture.shape[:0:-1]) - 1
    return F.grid_sample(cells.texture[None], grid[None], "bicubic", align_corners=False)[0, 0]


def _best_positions(queries: Tensor, image: Tensor) -> tuple[Tensor, Tensor]:
    patches = image.unfold(0, SIDE, 1).unfold(1, SIDE, 1)
    queries = F.normalize(queries, dim=1)
    best, where, start = torch.full((len(queries),), -2.0), torch.zeros(len(queries), dtype=torch.long), 0
    for band in patches.split(max(1, _BAND // patches.shape[1])):
        flat = band.reshape(-1, SIDE**2)
        scores = queries @ (flat / (flat.norm(dim=1, keepdim=True) + 0.01)).T
        # Finding where a maximum lies is slow, so it is done only for the rows that improved.
        better = (scores.amax(1) > best).nonzero()[:, 0]
        best[better], positions = scores[better].max(1)
        where[better] = positions + start
        start += len(flat)
    return best, where
