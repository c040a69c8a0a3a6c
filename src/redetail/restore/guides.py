"""What a reference network is given beside each tile of the input."""

from collections.abc import Sequence

from torch import Tensor

from redetail.align.matches import Matches
from redetail.align.reference import SCALE, Reference
from redetail.errors import require
from redetail.networks.base import Network
from redetail.ops.pixels import Pixels, to_tensor, with_channels
from redetail.restore.alpha import spread_visible


class Aligned:
    def __init__(self, pixels: Pixels, references: Sequence[Reference]) -> None:
        image = to_tensor(pixels)
        self.matches = Matches(image if len(image) in (1, 3) else spread_visible(image[:-1], image[-1:]), references)

    def inputs(self, rows: slice, columns: slice) -> list[Tensor]:
        return list(self.matches.render(rows, columns))


class Unaligned:
    """The paper's network searches nothing: a tile gets the part of the reference that lies where it lies."""

    def __init__(self, pixels: Pixels, references: Sequence[Reference]) -> None:
        require(len(references) == 1, "the paper's DARTS takes one reference; an aligned model takes several")
        self._size, self._reference = pixels.shape[:2], references[0].pixels

    def inputs(self, rows: slice, columns: slice) -> list[Tensor]:
        crop = []
        for part, own, other in zip((rows, columns), self._size, self._reference.shape, strict=False):
            length = SCALE * (part.stop - part.start)
            start = max(0, min(other - length, ((part.start + part.stop) * other // own - length) // 2))
            crop.append(slice(start, start + length))
        return [with_channels(to_tensor(self._reference[tuple(crop)]), 3)]


Guide = Aligned | Unaligned


def guide_for(network: Network, pixels: Pixels, references: Sequence[Reference]) -> Guide | None:
    if not references:
        return None
    return Aligned(pixels, references) if network.config.reference == "aligned" else Unaligned(pixels, references)
