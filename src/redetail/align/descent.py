"""Matches an input with one reference, from coarse to fine: a search in a small copy, then a close look.

A photo taken from elsewhere keeps a map for each cell. The maps into another frame are smoothed into one flow.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from redetail.align.cells import STRIDE, Cells, moved
from redetail.align.field import Field
from redetail.align.flow import Flow
from redetail.align.lens import Lens
from redetail.align.pyramid import Pyramid, step_of, steps_of
from redetail.align.reference import Reference
from redetail.align.search import ALL_ANGLES, FEWEST_SEEDS, USUAL_ANGLES, affordable_seeds, finest_step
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
    def __init__(self, luma: Tensor, check_cancelled: Callable[[], None]) -> None:
        self._check_cancelled, lumas = check_cancelled, [luma]
        while min(luma.shape[1:]) >= 2 * SMALLEST_OCTAVE:
            height, width = luma.shape[1] // 2, luma.shape[2] // 2
            lumas.append(luma := resize(luma[:, : 2 * height, : 2 * width], height, width))
        self._top = len(lumas) - 1
        # Octave 0 is the input at full size, and each further one is half of the one before.
        self.cells = cache(lambda octave: Cells(lumas[octave]))
        self._sparse_cells = cache(lambda octave: Cells(lumas[octave], 2 * STRIDE))

    def survey(self, reference: Reference, scale: int) -> Survey:
        """Of a photo that has detail for an enlargement by `scale`."""
        steps = [finest_step(scale, octave) for octave in range(self._top + 1)]
        seeds = [affordable_seeds(reference.height * reference.width, step) for step in steps]
        last = next((octave for octave in range(self._top) if seeds[octave] >= FEWEST_SEEDS), self._top)
        overview = reference.overview(steps[last])
        affines = _same_framing(self.cells(self._top), overview)
        for octave in range(self._top, last - 1, -1):
            field = self._field(octave, overview, affines if octave == self._top else self._inherited(affines, octave))
            _search(field, seeds[octave], steps[octave], USUAL_ANGLES)
            affines = field.affines
        return Survey(last, affines, field.support() > LIKELY)

    def finish(self, reference: Reference, survey: Survey, scale: int) -> Field:
        affines, found = survey.affines, survey.affines[survey.likely]
        step = 0.8 * steps_of(found).quantile(0.1).item() / 2**survey.octave
        part = reference.part(found[:, :, 2], max(step, finest_step(scale, 0)), scale)
        for octave in reversed(range(survey.octave)):
            affines = _settled(self._field(octave, part, self._inherited(affines, octave)), (2, 1))
        field = self._field(0, part, affines)
        field.focus()
        field.spread(1)
        field.conform(2)
        for reach in (1, 2, 4, 8, 1):
            field.smooth(reach)
        field.focus()
        return field

    def glance(self, frame: Pyramid) -> tuple[float, Flow]:
        """The share of the smallest octave that one motion takes into another frame, and that motion."""
        cells = self.cells(self._top)
        field = self._field(self._top, frame, _same_framing(cells, frame))
        _settled(field, (1, 1, 2))
        if (field.support() > LIKELY).float().mean() < 0.6:  # most frames lie so near that they need no search
            _search(field, FEWEST_SEEDS, step_of(frame.levels[0]) * 2**self._top, ALL_ANGLES)
        places, linear, trust = field.consensus()
        flow = _smoothed(field, places, linear, 2**self._top, trust[:, None, None])
        return (trust > LIKELY).float().mean().item(), flow

    def follow(self, frame: Pyramid, flow: Flow) -> Flow:
        """Refines what a glance found, down to the input's full size."""
        for octave in range(self._top, -1, -1):
            cells, size, lens = self._sparse_cells(octave), 2**octave, Lens()
            rows, columns = ((torch.arange(n)[None] + 0.5) * cells.stride * size for n in (cells.rows, cells.columns))
            for turn in range(4 if len(cells.index) < 4000 else 2):
                linear, places = flow.linear * size, flow.at(rows, columns).view(-1, 2, 1)
                affines = torch.cat([linear.expand(len(places), 2, 2), places], 2)
                field = Field(cells, frame, affines, self._check_cancelled, lens)
                if turn == 1:
                    field.focus()
                    lens = field.lens
                flow = _smoothed(field, cells.refine(frame, field.lens, affines, cells.index)[..., 2], linear, size)
        return flow

    def _field(self, octave: int, reference: Pyramid, affines: Tensor) -> Field:
        return Field(self.cells(octave), reference, affines, self._check_cancelled)

    def _inherited(self, affines: Tensor, octave: int) -> Tensor:
        cells, coarse = self.cells(octave), self.cells(octave + 1)
        columns, rows = (cells.centres / (2 * STRIDE)).long().T
        parents = rows.clamp(max=coarse.rows - 1) * coarse.columns + columns.clamp(max=coarse.columns - 1)
        return moved(affines[parents], cells.centres / 2 - coarse.centres[parents]) * torch.tensor([0.5, 0.5, 1])


def _search(field: Field, seeds: int, step: float, angles: tuple[int, ...]) -> None:
    field.seed(max(FEWEST_SEEDS, min(seeds, len(field.cells.index) // 4)), step, angles)
    _settled(field, (1, 1, 2, 4, 2, 1))  # maps first creep, since a seed's shape is rough; then they leap


def _settled(field: Field, reaches: tuple[int, ...]) -> Tensor:
    for reach in reaches:
        field.spread(reach)
    for reach in (3, 1):
        field.smooth(1)
        field.conform(reach)
    return field.affines


def _smoothed(field: Field, places: Tensor, linear: Tensor, size: int, trust: Tensor | float = 1.0) -> Flow:
    """`size` is that of a pixel of the field's octave, in the input's."""
    grid = field.cells.rows, field.cells.columns
    firmness = (field.firmness() * trust).unflatten(0, grid)
    return Flow.fitted(places.unflatten(0, grid), firmness, linear, field.cells.stride * size)


def _same_framing(cells: Cells, reference: Pyramid) -> Tensor:
    """The first guess: the reference shows just what the input shows."""
    height, width = cells.texture.shape[1:]
    step = (reference.width * reference.height / (width * height)) ** 0.5
    middle = torch.tensor([[step, 0, reference.width / 2], [0, step, reference.height / 2]])
    return moved(middle.expand(len(cells.index), 2, 3), cells.centres - torch.tensor([width / 2, height / 2]))
