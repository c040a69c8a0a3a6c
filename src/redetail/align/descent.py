"""Matches an input with one reference, from coarse to fine: a search in a small copy, then a close look."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from redetail.align.cells import STRIDE, Cells, moved
from redetail.align.field import Field
from redetail.align.pyramid import Pyramid, steps_of
from redetail.align.reference import Reference
from redetail.align.search import FEWEST_SEEDS, affordable_seeds, finest_step
from redetail.ops.resize import resize

SMALLEST_OCTAVE = 32  # pixels on the shorter side
LIKELY = 0.35  # the support that is worth a closer look


@dataclass(frozen=True)
class Survey:
    """What the search found, at the finest octave at which it was affordable."""

    octave: int
    affines: Tensor
    likely: Tensor  # for each cell

    @property
    def share(self) -> float:
        return self.likely.float().mean().item()


class Descent:
    def __init__(self, luma: Tensor, scale: int, check_cancelled: Callable[[], None]) -> None:
        self._scale, self._check_cancelled = scale, check_cancelled
        self.octaves = [Cells(luma)]  # the input at full size, then at each half of the one before
        while min(luma.shape[1:]) >= 2 * SMALLEST_OCTAVE:
            height, width = luma.shape[1] // 2, luma.shape[2] // 2
            luma = resize(luma[:, : 2 * height, : 2 * width], height, width)
            self.octaves.append(Cells(luma))

    def survey(self, reference: Reference) -> Survey:
        top = len(self.octaves) - 1
        steps = [finest_step(self._scale, octave) for octave in range(top + 1)]
        seeds = [affordable_seeds(reference.height * reference.width, step) for step in steps]
        last = next((octave for octave in range(top) if seeds[octave] >= FEWEST_SEEDS), top)
        overview = reference.overview(steps[last])
        affines = _same_framing(self.octaves[top], overview)
        for octave in range(top, last - 1, -1):
            cells = self.octaves[octave]
            field = Field(
                cells, overview, affines if octave == top else self._inherited(affines, octave), self._check_cancelled
            )
            field.seed(max(FEWEST_SEEDS, min(seeds[octave], len(cells.index) // 4)), steps[octave])
            # Maps first creep, since a seed's shape is rough and cannot be carried far; then they leap.
            affines = _settled(field, (1, 1, 2, 4, 2, 1))
        return Survey(last, affines, field.support() > LIKELY)

    def finish(self, reference: Reference, survey: Survey) -> Field:
        affines, found = survey.affines, survey.affines[survey.likely]
        step = 0.8 * steps_of(found).quantile(0.1).item() / 2**survey.octave
        part = reference.part(found[:, :, 2], max(step, finest_step(self._scale, 0)), self._scale)
        for octave in reversed(range(survey.octave)):
            affines = _settled(
                Field(self.octaves[octave], part, self._inherited(affines, octave), self._check_cancelled), (2, 1)
            )
        field = Field(self.octaves[0], part, affines, self._check_cancelled)
        field.focus()
        field.spread(1)
        field.conform(2)
        for reach in (1, 2, 4, 8, 1):
            field.smooth(reach)
        field.focus()
        return field

    def _inherited(self, affines: Tensor, octave: int) -> Tensor:
        cells, coarse = self.octaves[octave], self.octaves[octave + 1]
        columns, rows = (cells.centres / (2 * STRIDE)).long().T
        parents = rows.clamp(max=coarse.rows - 1) * coarse.columns + columns.clamp(max=coarse.columns - 1)
        return moved(affines[parents], cells.centres / 2 - coarse.centres[parents]) * torch.tensor([0.5, 0.5, 1])


def _settled(field: Field, reaches: tuple[int, ...]) -> Tensor:
    for reach in reaches:
        field.spread(reach)
    for reach in (3, 1):
        field.smooth(1)
        field.conform(reach)
    return field.affines


def _same_framing(cells: Cells, reference: Pyramid) -> Tensor:
    """The first guess: the reference shows just what the input shows."""
    height, width = cells.texture.shape[1:]
    step = (reference.width * reference.height / (width * height)) ** 0.5
    middle = torch.tensor([[step, 0, reference.width / 2], [0, step, reference.height / 2]])
    return moved(middle.expand(len(cells.index), 2, 3), cells.centres - torch.tensor([width / 2, height / 2]))
