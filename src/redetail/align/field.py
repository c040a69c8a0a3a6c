"""A map into one reference for every cell, and the moves that improve them."""

from collections.abc import Callable

import torch
from torch import Tensor

from redetail.align.cells import Cells, moved, square_offsets
from redetail.align.lens import Lens
from redetail.align.pyramid import Pyramid, determinants, steps_of
from redetail.align.search import pick_seeds, search
from redetail.ops.resize import blur

MATCHED = 0.45  # the support above which a match counts as found
OVERFIT = 0.12  # a patch's own best map also fits its noise, and so leaves about this share less unexplained
_DIRECTIONS = ((1, 0), (0, 1), (-1, 0), (0, -1))
_AROUND = torch.tensor([(x, y) for x in range(-3, 4) for y in range(-3, 4) if x * x + y * y <= 10])
_CHUNK = 8192  # cells at a time


class Field:
    """The best map so far for each cell, with its score."""

    def __init__(
        self,
        cells: Cells,
        reference: Pyramid,
        affines: Tensor,
        check_cancelled: Callable[[], None],
        lens: Lens | None = None,
    ) -> None:
        """`check_cancelled` is called often, and may raise to stop."""
        self.cells, self.reference, self.affines, self.lens = cells, reference, affines, lens or Lens()
        self._check_cancelled = check_cancelled
        self.scores, _ = self._compare(affines, cells.index)

    def consider(self, affines: Tensor, which: Tensor, bonus: Tensor | float = 0.0) -> None:
        if len(which):
            scores, _ = self._compare(affines, which)
            better = scores + bonus > self.scores[which]
            self.affines[which[better]], self.scores[which[better]] = affines[better], scores[better]

    def seed(self, count: int, step: float, angles: tuple[int, ...]) -> None:
        seeds, found = pick_seeds(self.cells, count), []
        for maps in search(self.cells, seeds, self.reference, step, angles):
            found.append(maps)
            self._check_cancelled()
        if found:
            owners = seeds.repeat(len(found))
            candidates = self._refined(self._refined(torch.cat(found), owners), owners)
            best = self._compare(candidates, owners)[0].view(len(found), -1).argmax(0)
            self.consider(candidates.view(len(found), -1, 2, 3)[best, torch.arange(len(seeds))], seeds)

    def spread(self, reach: int) -> None:
        """Try the maps of the cells that lie `reach` away, then refine."""
        for x, y in _DIRECTIONS:
            _, theirs = self._carried(x * reach, y * reach)
            differing = self.cells.index[self._distance(theirs) > 0.1]
            self.consider(theirs[differing], differing)
        self.consider(self._refined(self.affines, self.cells.index), self.cells.index)

    def conform(self, reach: int) -> None:
        """Prefer a neighbour's map that many cells agree with to a lone one that scores a little better."""
        support = self.support()
        for x, y in _DIRECTIONS:
            others, theirs = self._carried(x * reach, y * reach)
            lead = support[others] - support
            which = self.cells.index[(lead > 0.05) & (self._distance(theirs) > 1)]
            if len(which):
                self.consider(self._refined(theirs[which], which), which, 0.3 * lead[which])

    def smooth(self, reach: int) -> None:
        """Fit each map to the places of the 5×5 cells, `reach` apart, that agree with it.

        Noise, or a plain edge, leaves one patch's place open. Its surroundings settle it.
        """
        cells, firmness, grid = self.cells, self.firmness(), square_offsets(5)
        pairs = (grid[:, :, None] * grid[:, None]).flatten(1)
        fitted = []
        for which in cells.index.split(_CHUNK):
            others, inside = self._neighbours(which, (grid[:, :2] * reach).long())
            offsets = grid * torch.tensor([reach * cells.stride, reach * cells.stride, 1])
            maps = self.affines[which]
            apart = (self.affines[others, :, 2] - offsets @ maps.mT) @ _inverse(maps[:, :, :2]).mT  # [n, 25, 2]
            weights = firmness[others] * (inside / (1 + apart.square().sum(2) / 0.7**2) ** 3)[..., None, None]
            normal = (weights.flatten(2).mT @ pairs).view(-1, 2, 2, 3, 3).transpose(2, 3).reshape(-1, 6, 6)
            pull = ((weights * apart[:, :, None]).sum(3).mT @ grid).reshape(-1, 6, 1)
            damping = (1e-4 * normal.diagonal(0, 1, 2).sum(1) + 1e-3)[:, None, None] * torch.eye(6)
            change = torch.linalg.solve(normal + damping, pull).view(-1, 2, 3) / offsets.amax(0)
            fitted.append(maps + maps[:, :, :2] @ change)
        self.consider(torch.cat(fitted), cells.index, OVERFIT * (1 - self.scores.clamp(min=0) ** 2) / 2)

    def focus(self) -> None:
        """From here on, see the reference as softly or sharply as the input shows it."""
        support = self.support()
        which = support.topk(min(1500, max(1, len(support) // 2))).indices
        if len(which := which[support[which] > 0.3]):
            self.lens = self.cells.fit_lens(self.reference, self.affines[which], which)
            self.scores, _ = self._compare(self.affines, self.cells.index)

    def support(self) -> Tensor:
        """In 0..1: how well the cells around each one match, counting only those that agree with it.

        Any patch finds some look-alike in any photo, but only a true match goes on over its surroundings.
        """
        votes, steps, parts = self.scores.clamp(min=0) ** 2, steps_of(self.affines), []
        for which in self.cells.index.split(_CHUNK):
            others, _ = self._neighbours(which, _AROUND)
            theirs, by = self.affines[others], self.cells.centres[which, None] - self.cells.centres[others]
            here = theirs[..., 0] * by[..., :1] + theirs[..., 1] * by[..., 1:] + theirs[..., 2]
            apart = (here - self.affines[which, None, :, 2]).square().sum(2) / (1.5 * steps[which, None] + 1e-6) ** 2
            parts.append((votes[others] * torch.exp(-apart.clamp(max=30))).mean(1))
        return torch.cat(parts)

    def consensus(self) -> tuple[Tensor, Tensor, Tensor]:
        """By the one map that most cells agree with, which is the scene's and not that of a thing in it: each cell's
        place, the turn and zoom, and each cell's support for it."""
        support, places, centres = self.support(), self.affines[..., 2], self.cells.centres
        best = support.topk(min(len(support), 32)).indices
        maps = self.affines[best]
        expected = maps[:, None, :, 2] + (centres - centres[best, None]) @ maps[..., :2].mT
        apart = (expected - places).norm(dim=2) / steps_of(maps)[:, None]
        votes = support / (1 + (apart / 2) ** 4)
        winner = votes.sum(1).argmax()
        return places.where(apart[winner, :, None] < 4, expected[winner]), maps[winner, :, :2], votes[winner]

    def firmness(self) -> Tensor:
        """How surely each match fixes its place, along the input's axes: [n, 2, 2]."""
        explained = self.scores.clamp(min=0) ** 2
        return self.cells.structure * (explained / ((1.01 - explained) * self.cells.variance + 1e-6))[:, None, None]

    def gains(self) -> Tensor:
        """What brings the reference to the input's contrast. One patch's own is too noisy."""
        scores, gains = self._compare(self.affines, self.cells.index)
        scores = scores.clamp(0.01, 1)
        trust = scores**4 / (1.02 - scores**2)
        total, weight = blur(torch.stack([trust * gains * scores, trust]).view(2, self.cells.rows, -1), 1.2)
        return (total / weight).flatten()

    def _compare(self, affines: Tensor, which: Tensor) -> tuple[Tensor, Tensor]:
        self._check_cancelled()
        return self.cells.compare(self.reference, self.lens, affines, which)

    def _refined(self, affines: Tensor, which: Tensor) -> Tensor:
        return self.cells.refine(self.reference, self.lens, affines, which)

    def _neighbours(self, which: Tensor, offsets: Tensor) -> tuple[Tensor, Tensor]:
        """The cells at `offsets` [k, 2] from each, or the nearest where those lie outside; and which do not."""
        cells = self.cells
        x, y = which[:, None] % cells.columns + offsets[:, 0], which[:, None] // cells.columns + offsets[:, 1]
        column, row = x.clamp(0, cells.columns - 1), y.clamp(0, cells.rows - 1)
        return row * cells.columns + column, (column == x) & (row == y)

    def _carried(self, x: int, y: int) -> tuple[Tensor, Tensor]:
        """Each cell's neighbour, and that neighbour's map carried over to the cell."""
        others = self._neighbours(self.cells.index, torch.tensor([[x, y]]))[0][:, 0]
        return others, moved(self.affines[others], self.cells.centres - self.cells.centres[others])

    def _distance(self, affines: Tensor) -> Tensor:
        """From the present maps, at the cells' centres, in input pixels."""
        apart = affines[:, :, 2] - self.affines[:, :, 2]
        return torch.hypot(apart[:, 0], apart[:, 1]) / steps_of(self.affines)


def _inverse(linear: Tensor) -> Tensor:
    adjugate = linear.flip(1, 2).mT * torch.tensor([[1, -1], [-1, 1]])
    return adjugate / determinants(linear).clamp(min=1e-3)[:, None, None]
