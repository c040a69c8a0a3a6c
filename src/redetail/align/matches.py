"""The best match of each cell among all references, and the picture that those matches paint."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from redetail.align.cells import STRIDE, square_offsets
from redetail.align.field import match, pyramid
from redetail.align.reference import SCALE, Reference
from redetail.ops.pixels import grey, with_channels

MATCHED = 0.45  # the support above which a match is reported as found
_SPAN = 2 * STRIDE  # input pixels that a cell paints, so that four cells share each pixel


class Matches:
    """Each attribute has a value for each cell: [rows, columns, ...]."""

    @torch.no_grad()
    def __init__(self, image: Tensor, references: Sequence[Reference]) -> None:
        self.references, self.size = references, image.shape[1:]
        octaves = pyramid(grey(image))
        cells = octaves[0]
        best: list[Tensor] = []
        for number, reference in enumerate(references):
            field = match(octaves, reference)
            _, gains = cells.compare(reference, field.affines, cells.index)
            found = [
                field.scores.clamp(min=0),
                field.support(),
                field.affines,
                gains,
                torch.full_like(cells.index, number),
            ]
            if not best:
                best = found
            better = found[0] + found[1] > best[0] + best[1]
            for kept, new in zip(best, found, strict=True):
                kept[better] = new[better]
        grids = (values.unflatten(0, (cells.rows, cells.columns)) for values in best)
        self.scores, self.support, self.affines, self.gains, self.sources = grids
        self.centres = cells.centres.unflatten(0, (cells.rows, cells.columns))
        self._means = _local_means(with_channels(image, 3))

    @property
    def share(self) -> float:
        """How much of the picture found a match."""
        return (self.support > MATCHED).float().mean().item()

    def confidence_map(self) -> Tensor:
        """The support at each pixel of the input: [1, H, W]."""
        return _at_pixels(self.support[None])[:, : self.size[0], : self.size[1]]

    @torch.no_grad()
    def render(self, rows: slice, columns: slice) -> tuple[Tensor, Tensor]:
        """For a part of the input: the warped reference [3, 4H, 4W], in the input's exposure and colours, and the
        confidence [2, H, W], which is each match's own score and its support."""
        top, left = (max(0, part.start // STRIDE - 1) for part in (rows, columns))
        near = slice(top, rows.stop // STRIDE + 2), slice(left, columns.stop // STRIDE + 2)
        scores, support = self.scores[near], self.support[near]

        side = _SPAN * SCALE
        line = 1 - (torch.arange(side) - (side - 1) / 2).abs() / (side / 2)
        window = (line[:, None] * line).flatten()
        patches = self._patches(near, square_offsets(side, 1 / SCALE))
        patches -= (patches @ (window / window.sum()))[..., None]
        patches *= self.gains[near].clamp(0.4, 2.5).reshape(-1, 1, 1)
        patches += self._means[near].reshape(-1, 3, 1)
        weights = window * torch.exp(12 * scores + 4 * support).reshape(-1, 1, 1)

        def painted(values: Tensor) -> Tensor:
            size = tuple(count * STRIDE * SCALE for count in scores.shape)
            return F.fold(values.flatten(1).T, size, side, padding=STRIDE * SCALE // 2, stride=STRIDE * SCALE)

        warped, confidence = (
            painted(patches.mul_(weights)) / painted(weights),
            _at_pixels(torch.stack([scores, support])),
        )
        y, x = rows.start - top * STRIDE, columns.start - left * STRIDE
        height, width = rows.stop - rows.start, columns.stop - columns.start
        warped = warped.narrow(1, y * SCALE, height * SCALE).narrow(2, x * SCALE, width * SCALE)
        return warped.clamp(0, 1), confidence.narrow(1, y, height).narrow(2, x, width)

    def _patches(self, near: tuple[slice, slice], offsets: Tensor) -> Tensor:
        affines, sources = self.affines[near].flatten(0, 1), self.sources[near].flatten()
        patches = torch.empty(len(sources), 3, len(offsets))
        for number in sources.unique().tolist():
            for which in (sources == number).nonzero()[:, 0].split(1024):
                patches[which] = self.references[number].read_colour(affines[which], offsets)
        return patches


def _at_pixels(values: Tensor) -> Tensor:
    return F.interpolate(values[None], scale_factor=STRIDE, mode="bilinear")[0]


def _local_means(image: Tensor) -> Tensor:
    """The input's colour under each cell's window: [rows, columns, 3]."""
    line = 1 - (torch.arange(_SPAN) - (_SPAN - 1) / 2).abs() / STRIDE
    window, edge = line[:, None] * line, STRIDE // 2
    bottom, right = (edge + -size % STRIDE for size in image.shape[1:])
    padded = F.pad(image, (edge, right, edge, bottom), mode="replicate")
    return F.conv2d(padded[:, None], (window / window.sum())[None, None], stride=STRIDE)[:, 0].permute(1, 2, 0)
