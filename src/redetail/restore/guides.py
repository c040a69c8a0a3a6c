"""How references take part in the enlargement of each tile."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from redetail.align.matches import Matches
from redetail.align.reference import Reference
from redetail.errors import require
from redetail.networks.base import Network
from redetail.networks.darts.evidence import CELL, evidence_for
from redetail.ops.pixels import Pixels, grey, to_tensor, with_channels
from redetail.ops.resize import blur, mirror_to, resize
from redetail.restore.alpha import spread_visible
from redetail.restore.forward import forward
from redetail.restore.tiles import Place, Tiling, run_tiled

Enlarge = Callable[[Tensor], Tensor]  # of one image, [C, H, W]

_PIECES = Tiling(128, margin=8, blend=4)  # in cells of the evidence


class Guide:
    """A network either takes the references itself, as `inputs`, or its result is `improved` afterwards."""

    def inputs(self, place: Place) -> list[Tensor]:
        return []

    def improved(self, single: Tensor, image: Tensor, place: Place, enlarge: Enlarge) -> Tensor:
        return single

    def taken(self) -> dict[Reference, Tensor]:
        """How much of the result is each reference's, at each pixel of the input: [1, H, W], in 0..255."""
        return {}

    @property
    def causes(self) -> dict[Reference, str]:
        """For each reference that matches: why, if it gives nothing."""
        return {}


class Unaligned(Guide):
    """The paper's network searches nothing: a tile gets the part of the reference that lies where it lies."""

    def __init__(self, pixels: Pixels, references: Sequence[Reference], scale: int) -> None:
        require(len(references) == 1, "the paper's DARTS takes one reference; an aligned model takes several")
        self._size, self._reference, self._scale = pixels.shape[:2], references[0].read(), scale
        self._taken = {references[0]: torch.tensor(255, dtype=torch.uint8).expand(1, *self._size)}

    def taken(self) -> dict[Reference, Tensor]:
        return self._taken

    def inputs(self, place: Place) -> list[Tensor]:
        crop = []
        for part, own, other in zip(place, self._size, self._reference.shape, strict=False):
            length = self._scale * (part.stop - part.start)
            start = max(0, min(other - length, ((part.start + part.stop) * other // own - length) // 2))
            crop.append(slice(start, start + length))
        return [with_channels(to_tensor(self._reference[tuple(crop)])[:3], 3)]


class Matched(Guide):
    def __init__(self, matches: Matches, taken: Tensor) -> None:
        self.matches, self._taken = matches, taken

    def taken(self) -> dict[Reference, Tensor]:
        levels = (255 * self._taken).round().byte()
        return {reference: levels * mask for reference, mask in self.matches.source_masks().items()}

    @property
    def causes(self) -> dict[Reference, str]:
        return self.matches.causes


class Aligned(Matched):
    """For a network that has an enlarger of its own."""

    def inputs(self, place: Place) -> list[Tensor]:
        return list(self.matches.render(*place))


class Blended(Matched):
    def __init__(self, matches: Matches, blender: Network) -> None:
        super().__init__(matches, torch.zeros(1, *matches.size))
        self._blender = blender

    def improved(self, single: Tensor, image: Tensor, place: Place, enlarge: Enlarge) -> Tensor:
        if not self.matches.any_near(*place):
            return single
        warped, predicted, evidence = blender_inputs(self.matches, single, image, place, enlarge)
        result = self._blended([single, warped, predicted], evidence)
        way, gone = grey(warped) - grey(single), grey(result - single)
        along, length = blur(F.avg_pool2d(torch.cat([gone * way, way * way]), self.matches.scale), 1.0)
        self._taken[0][place] = (along / (length + 1e-6)).clamp(0, 1)
        return result

    def _blended(self, pictures: list[Tensor], evidence: Tensor) -> Tensor:
        """In small pieces, since the blender keeps dozens of planes of the result's size."""

        def piece(rows: slice, columns: slice) -> Tensor:
            cells = evidence[:, rows, columns]
            parts = [
                x[:, CELL * rows.start : CELL * rows.stop, CELL * columns.start : CELL * columns.stop] for x in pictures
            ]
            first, *others = (x[None] for x in (*parts, cells))
            blended = forward(self._blender, first, others, lambda note: None)[0]
            return mirror_to(blended, CELL * cells.shape[1], CELL * cells.shape[2])

        _, height, width = pictures[0].shape
        return torch.cat(list(run_tiled(piece, evidence.shape[1], evidence.shape[2], CELL, _PIECES)), 1)[
            :, :height, :width
        ]


def blender_inputs(matches: Matches, single: Tensor, image: Tensor, place: Place, enlarge: Enlarge) -> list[Tensor]:
    """What a blender takes beside `single`, the plain enlargement of `image`, which is that `place` of the input."""
    warped, confidence = matches.render(*place)
    warped = with_channels(warped, len(image))
    seen = matches.lens(resize(warped, *image.shape[1:])).clamp(0, 1)
    kept = resize(single, *image.shape[1:])
    evidence = evidence_for(image[None], kept[None], seen[None], confidence[None], matches.noise, matches.scale)
    return [with_channels(warped, 3), with_channels(enlarge(seen), 3), evidence[0]]


def guide_for(
    network: Network, pixels: Pixels, references: Sequence[Reference], scale: int, advance: Callable[[float], None]
) -> Guide:
    """`network` is the one that takes the references."""
    if not references or network.config.kind == "darts":
        advance(1)
        return Unaligned(pixels, references, scale) if references else Guide()
    image = to_tensor(pixels)
    colour = image if len(image) in (1, 3) else spread_visible(image[:-1], image[-1:])
    matches = Matches(colour, references, scale, advance)
    return Blended(matches, network) if network.config.kind == "blender" else Aligned(matches, matches.confidence_map())
