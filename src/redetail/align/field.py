"""Matches every cell of an input with one reference, from coarse to fine."""

import torch
from torch import Tensor

from redetail.align.cells import STRIDE, Cells, moved
from redetail.align.reference import Reference, steps_of
from redetail.align.search import FEWEST_SEEDS, MOST_SEEDS, affordable_seeds, pick_seeds, search
from redetail.ops.resize import resize

SMALLEST_OCTAVE = 32  # pixels on the shorter side
_DIRECTIONS = ((1, 0), (0, 1), (-1, 0), (0, -1))
_AROUND = [(x, y) for x in range(-3, 4) for y in range(-3, 4) if 0 < x * x + y * y <= 10]


class Field:
    """The best map so far for each cell, with its score."""

    def __init__(self, cells: Cells, reference: Reference, affines: Tensor) -> None:
        self.cells, self.reference, self.affines = cells, reference, affines
        self.scores, _ = cells.compare(reference, affines, cells.index)

    def offer(self, affines: Tensor, which: Tensor, bonus: Tensor | float = 0.0) -> None:
        if len(which):
            scores, _ = self.cells.compare(self.reference, affines, which)
            better = scores + bonus > self.scores[which]
            self.affines[which[better]], self.scores[which[better]] = affines[better], scores[better]

    def seed(self, count: int, octave: int) -> None:
        seeds = pick_seeds(self.cells, count)
        if found := search(self.cells, seeds, self.reference, octave):
            candidates, owners = torch.cat(found), seeds.repeat(len(found))
            for _ in range(2):
                candidates = self.cells.refine(self.reference, candidates, owners)
            best = self.cells.compare(self.reference, candidates, owners)[0].view(len(found), -1).argmax(0)
            self.offer(candidates.view(len(found), -1, 2, 3)[best, torch.arange(len(seeds))], seeds)

    def spread(self, reach: int) -> None:
        """Try the maps of the cells that lie `reach` away, then refine."""
        for x, y in _DIRECTIONS:
            _, theirs = self._neighbours(x * reach, y * reach)
            differing = self.cells.index[self._distance(theirs) > 0.1]
            self.offer(theirs[differing], differing)
        self.offer(self.cells.refine(self.reference, self.affines, self.cells.index), self.cells.index)

    def conform(self, reach: int) -> None:
        """Prefer a neighbour's map that many cells agree with to a lone one that scores a little better."""
        support = self.support()
        for x, y in _DIRECTIONS:
            others, theirs = self._neighbours(x * reach, y * reach)
            lead = support[others] - support
            which = self.cells.index[(lead > 0.05) & (self._distance(theirs) > 1)]
            if len(which):
                self.offer(self.cells.refine(self.reference, theirs[which], which), which, 0.3 * lead[which])

    def smooth(self) -> None:
        """Average the maps of neighbours that agree, which settles what one patch alone leaves open."""
        weights = self.scores.clamp(min=0.05) ** 4
        total, weight = self.affines * weights[:, None, None], weights.clone()
        for x, y in _AROUND:
            if max(abs(x), abs(y)) == 1:
                others, theirs = self._neighbours(x, y)
                agreeing = weights[others] * torch.exp(-((self._distance(theirs) / 0.6) ** 2))
                total += theirs * agreeing[:, None, None]
                weight += agreeing
        self.offer(total / weight[:, None, None], self.cells.index, 0.1 * (1 - self.scores))

    def support(self) -> Tensor:
        """In 0..1: how well the cells around each one match, counting only those that agree with it.

        Any patch finds some look-alike in any photo, but only a true match goes on over its surroundings.
        """
        votes = self.scores.clamp(min=0) ** 2
        total = votes.clone()
        for x, y in _AROUND:
            others, theirs = self._neighbours(x, y)
            total += votes[others] * torch.exp(-((self._distance(theirs) / 1.5) ** 2))
        return total / (len(_AROUND) + 1)

    def _neighbours(self, x: int, y: int) -> tuple[Tensor, Tensor]:
        """Each cell's neighbour, and that neighbour's map carried over to the cell."""
        cells = self.cells
        rows, columns = (torch.arange(cells.rows) + y), (torch.arange(cells.columns) + x)
        others = (
            rows.clamp(0, cells.rows - 1)[:, None] * cells.columns + columns.clamp(0, cells.columns - 1)
        ).flatten()
        return others, moved(self.affines[others], cells.centres - cells.centres[others])

    def _distance(self, affines: Tensor) -> Tensor:
        """From the present maps, at the cells' centres, in input pixels."""
        apart = affines[:, :, 2] - self.affines[:, :, 2]
        return torch.hypot(apart[:, 0], apart[:, 1]) / steps_of(self.affines)


def pyramid(luma: Tensor) -> list[Cells]:
    """The input at full size, then at each half of the one before."""
    octaves = [Cells(luma)]
    while min(luma.shape[1:]) >= 2 * SMALLEST_OCTAVE:
        height, width = luma.shape[1] // 2, luma.shape[2] // 2
        luma = resize(luma[:, : 2 * height, : 2 * width], height, width)
        octaves.append(Cells(luma))
    return octaves


def match(octaves: list[Cells], reference: Reference) -> Field:
    field = None
    for octave, cells in reversed(list(enumerate(octaves))):
        seeds = affordable_seeds(reference, octave)
        if field is None:
            field, seeds = Field(cells, reference, _same_framing(cells, reference)), max(seeds, FEWEST_SEEDS)
        else:
            field = Field(cells, reference, _inherited(cells, field))
        if seeds >= FEWEST_SEEDS:
            field.seed(min(seeds, MOST_SEEDS), octave)
        # Maps first creep, since a seed's shape is rough and cannot be carried far; then they leap.
        for reach in (1, 1, 2, 4, 2, 1) if seeds >= FEWEST_SEEDS else (2, 1, 1):
            field.spread(reach)
        for reach in (3, 1):
            field.smooth()
            field.conform(reach)
        field.spread(1)
        field.smooth()
    assert field is not None
    return field


def _same_framing(cells: Cells, reference: Reference) -> Tensor:
    """The first guess: the reference shows just what the input shows."""
    height, width = cells.texture.shape[1:]
    step = (reference.width * reference.height / (width * height)) ** 0.5
    middle = torch.tensor([[step, 0, reference.width / 2], [0, step, reference.height / 2]])
    return moved(middle.expand(len(cells.index), 2, 3), cells.centres - torch.tensor([width / 2, height / 2]))


def _inherited(cells: Cells, coarse: Field) -> Tensor:
    columns, rows = (cells.centres / (2 * STRIDE)).long().T
    parents = rows.clamp(max=coarse.cells.rows - 1) * coarse.cells.columns + columns.clamp(max=coarse.cells.columns - 1)
    return moved(coarse.affines[parents], cells.centres / 2 - coarse.cells.centres[parents]) * torch.tensor(
        [0.5, 0.5, 1]
    )
