"""The best match of each cell among all references, and the picture that those matches paint."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from redetail.align import causes
from redetail.align.cells import STRIDE, square_offsets
from redetail.align.descent import Descent
from redetail.align.field import MATCHED
from redetail.align.lens import Lens
from redetail.align.novelty import novelty
from redetail.align.pyramid import Pyramid
from redetail.align.reference import Reference
from redetail.ops.pixels import grey, with_channels
from redetail.ops.resize import blur

MOST_USED = 8  # references; of more, those that match the most
_BAND = 64  # rows of the input that are painted at a time
_SPAN = 2 * STRIDE  # input pixels that a cell paints, so that four cells share each pixel


class Matches:
    """Each tensor has a value for each cell: [rows, columns, ...]. Where there is no match, the support is 0."""

    @torch.no_grad()
    def __init__(
        self,
        image: Tensor,
        references: Sequence[Reference],
        scale: int = 4,
        advance: Callable[[float], None] = lambda share: None,
    ) -> None:
        """`advance` hears each finished share of the work, and may raise to stop."""
        self.size, self.scale, self._references = image.shape[1:], scale, references
        descent = Descent(grey(image), lambda: advance(0))
        cells, surveys = descent.cells(0), {}
        for number, reference in enumerate(references):
            surveys[number] = descent.survey(reference, scale)
            advance(0.5 / len(references))
        ranked = sorted(surveys, key=lambda number: -surveys[number].share)
        chosen, too_many = ranked[:MOST_USED], causes.TOO_MANY.format(MOST_USED)
        # Why each that matches gives nothing, should it come to that.
        self.causes = {references[number]: too_many for number in ranked[MOST_USED:] if surveys[number].share > 0.1}

        self._parts: dict[int, Pyramid] = {}
        nothing, lenses, matched = torch.zeros(len(cells.index)), {}, {}
        best = [nothing, nothing.clone(), torch.zeros(len(nothing), 2, 3), nothing + 1, nothing.long() - 1]
        for number in chosen:
            if surveys[number].share:
                reference = references[number]
                field = descent.finish(reference, surveys[number], scale)
                support = _without_chance_matches(field.support().view(cells.rows, cells.columns)).flatten()
                support *= reference.shows(square_offsets(5, _SPAN / 3) @ field.affines.mT)
                gains = field.gains()
                if support.any():
                    linear = field.affines[support > 0.6 * support.max(), :, :2].median(0).values
                    is_square = causes.lies_square(linear, max(self.size))
                    self.causes[reference] = causes.COPY if is_square else causes.NOTHING_NEW
                    support *= novelty(grey(image), field, gains, support, scale, is_square)
                if support.any():
                    found = field.scores.clamp(min=0), support, field.affines, gains, cells.index * 0 + number
                    better = (found[0] + found[1] >= best[0] + best[1]) & ((support > 0) | (best[1] == 0))
                    for kept, new in zip(best, found, strict=True):
                        kept[better] = new[better]
                    self._parts[number], lenses[number], matched[number] = field.reference, field.lens, support > 0
                field.reference.forget_textures()
            advance(0.5 / len(chosen))

        scores, support, *_, sources = best
        for number, where in matched.items():
            winner = references[int(sources[where].mode().values)]
            outdone = winner is not references[number]
            self.causes[references[number]] = causes.OUTDONE.format(winner.name) if outdone else causes.DISAGREES
        sure = support > MATCHED
        self.lens = lenses[int(sources[sure].mode().values)] if sure.any() else Lens()
        # What even the good matches leave unexplained.
        self.noise = (cells.variance * (1 - scores**2))[sure].quantile(0.3).sqrt().item() if sure.any() else 0.0
        grids = (values.unflatten(0, (cells.rows, cells.columns)) for values in best)
        self.scores, self.support, self.affines, self.gains, self.sources = grids
        self.centres = cells.centres.unflatten(0, (cells.rows, cells.columns))
        self._means = _local_means(with_channels(image, 3))

    @property
    def share(self) -> float:
        """How much of the picture found a match."""
        return (self.support > MATCHED).float().mean().item()

    def any_near(self, rows: slice, columns: slice) -> bool:
        """Whether a part of the input has anything to gain."""
        return bool(self.support[_cells_near(rows, columns)].any())

    def source_masks(self) -> dict[Reference, Tensor]:
        """For each reference that is used, the pixels of the input that it serves: [1, H, W]."""
        sources = self.sources.int().repeat_interleave(STRIDE, 0).repeat_interleave(STRIDE, 1)
        return {self._references[n]: sources[None, : self.size[0], : self.size[1]] == n for n in self._parts}

    def confidence_map(self) -> Tensor:
        """The support at each pixel of the input: [1, H, W]."""
        return _at_pixels(self.support[None])[:, : self.size[0], : self.size[1]]

    @torch.no_grad()
    def render(self, rows: slice, columns: slice) -> tuple[Tensor, Tensor]:
        """For a part of the input: the warped reference [3, sH, sW], in the input's exposure and colours, and the
        confidence [2, H, W], which is each match's own score and its support."""
        bands = (slice(top, min(top + _BAND, rows.stop)) for top in range(rows.start, rows.stop, _BAND))
        warped, confidence = zip(*(self._render(band, columns) for band in bands), strict=True)
        return torch.cat(warped, 1), torch.cat(confidence, 1)

    def _render(self, rows: slice, columns: slice) -> tuple[Tensor, Tensor]:
        near = _cells_near(rows, columns)
        scores, support, scale = self.scores[near], self.support[near], self.scale

        side = _SPAN * scale
        line = 1 - (torch.arange(side) - (side - 1) / 2).abs() / (side / 2)
        window = (line[:, None] * line).flatten()
        patches = self._patches(near, square_offsets(side, 1 / scale))
        theirs, own = (patches @ (window / window.sum()))[..., None], self._means[near].reshape(-1, 3, 1)
        balance = (_tint(own) / _tint(theirs)).clamp(0.7, 1.4)
        patches.sub_(theirs).mul_(self.gains[near].clamp(0.4, 2.5).reshape(-1, 1, 1) * balance).add_(own)
        weights = window * torch.exp(12 * scores + 4 * support).reshape(-1, 1, 1)

        def painted(values: Tensor) -> Tensor:
            size = tuple(count * STRIDE * scale for count in scores.shape)
            return F.fold(values.flatten(1).T, size, side, padding=STRIDE * scale // 2, stride=STRIDE * scale)

        warped, confidence = (
            painted(patches.mul_(weights)) / painted(weights),
            _at_pixels(torch.stack([scores, support])),
        )
        y, x = rows.start - near[0].start * STRIDE, columns.start - near[1].start * STRIDE
        height, width = rows.stop - rows.start, columns.stop - columns.start
        warped = warped.narrow(1, y * scale, height * scale).narrow(2, x * scale, width * scale)
        return warped.clamp(0, 1), confidence.narrow(1, y, height).narrow(2, x, width)

    def _patches(self, near: tuple[slice, slice], offsets: Tensor) -> Tensor:
        affines, sources = self.affines[near].flatten(0, 1), self.sources[near].flatten()
        patches = torch.zeros(len(sources), 3, len(offsets))
        for number in self._parts.keys() & sources.unique().tolist():
            for which in (sources == number).nonzero()[:, 0].split(1024):
                patches[which] = self._parts[number].read_colour(affines[which], offsets, self.scale)
        return patches


def _without_chance_matches(support: Tensor) -> Tensor:
    """Any photo has look-alikes, such as straight edges. Only the true one has a firm region, or a broad one."""
    regional = blur(support, 2.0)
    if regional.max() < 0.5 and (support > 0.3).float().mean() < 0.2:
        return torch.zeros_like(support)
    # Even in the true one, a weak match counts only beside better ones.
    return support * ((F.max_pool2d(regional[None], 5, 1, 2)[0] - 0.16) / 0.08).clamp(0, 1)


def _cells_near(rows: slice, columns: slice) -> tuple[slice, slice]:
    down, across = (slice(max(0, part.start // STRIDE - 1), part.stop // STRIDE + 2) for part in (rows, columns))
    return down, across


def _tint(colours: Tensor) -> Tensor:
    """Each channel of [n, 3, 1] over the brightness."""
    lifted = colours.clamp(min=0) + 0.1
    return lifted / grey(lifted[..., None])[..., 0]


def _at_pixels(values: Tensor) -> Tensor:
    return F.interpolate(values[None], scale_factor=STRIDE, mode="bilinear")[0]


def _local_means(image: Tensor) -> Tensor:
    """The input's colour under each cell's window: [rows, columns, 3]."""
    line = 1 - (torch.arange(_SPAN) - (_SPAN - 1) / 2).abs() / STRIDE
    window, edge = line[:, None] * line, STRIDE // 2
    bottom, right = (edge + -size % STRIDE for size in image.shape[1:])
    padded = F.pad(image, (edge, right, edge, bottom), mode="replicate")
    return F.conv2d(padded[:, None], (window / window.sum())[None, None], stride=STRIDE)[:, 0].permute(1, 2, 0)
