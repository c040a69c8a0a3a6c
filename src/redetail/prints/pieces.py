"""Ways to look at a large scan without holding all of it as floats."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from redetail.ops.pixels import Pixels, to_tensor
from redetail.ops.resize import mirror_to_multiple

GRID = 16  # the networks take sides that are multiples of this

Mask = NDArray[np.bool_]  # [H, W]
Place = tuple[slice, slice]


@dataclass(frozen=True)
class Tile:
    own: Place
    seen: Place  # with its margins

    def cut(self, pixels: NDArray[Any], device: torch.device) -> Tensor:
        """[1, C, H, W] of what it sees, padded to suit the networks."""
        return mirror_to_multiple(to_tensor(pixels[self.seen]), GRID)[None].to(device)

    def trim(self, batch: Tensor) -> Tensor:
        """[C, H, W] of its own part."""
        rows, columns = (slice(a.start - b.start, a.stop - b.start) for a, b in zip(self.own, self.seen, strict=True))
        return batch[0, :, rows, columns]


def tiles(shape: tuple[int, ...], side: int, margin: int) -> Iterator[Tile]:
    height, width = shape[:2]

    def spans(length: int, reach: int) -> list[slice]:
        return [slice(max(0, start - reach), min(length, start + side + reach)) for start in range(0, length, side)]

    return map(Tile, product(spans(height, 0), spans(width, 0)), product(spans(height, margin), spans(width, margin)))


def cells(place: Place, side: int) -> Place:
    """The squares of `side` pixels that cover a place."""
    rows, columns = (slice(span.start // side, -(-span.stop // side)) for span in place)
    return rows, columns


def reduced(pixels: NDArray[Any], factor: int, without: Mask | None = None) -> Pixels:
    """The mean of each square of `factor` pixels a side, as floats. Pixels in `without` count as black."""
    strips = []
    for top in range(0, len(pixels), rows := factor * max(1, 128 // factor)):
        strip = to_tensor(pixels[top : top + rows])
        if without is not None:
            strip *= torch.from_numpy(~without[top : top + rows])
        strips.append(F.avg_pool2d(strip, factor, ceil_mode=True))
    return torch.cat(strips, 1).permute(1, 2, 0).numpy()


def folded(x: Tensor, reach: int, combine: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """Combine all values within `reach` pixels, of [..., C, H, W]. On a CPU, torch's pooling is many times slower."""
    x = F.pad(x, (reach,) * 4, mode="replicate")
    for axis in (-2, -1):
        x = reduce(combine, (x.narrow(axis, at, x.shape[axis] - 2 * reach) for at in range(2 * reach + 1)))
    return x


def grown(x: Tensor, reach: int) -> Tensor:
    return folded(x, reach, torch.maximum)
