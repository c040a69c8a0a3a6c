"""What every guard is."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from redetail.imaging.jpeg import JpegTables
from redetail.ops.pixels import Pixels

Run = Callable[[Tensor], Tensor]  # a network, on a batch of tiles
Corner = tuple[int, int]  # the row and column of the input at which a tile starts


@dataclass(frozen=True)
class Source:
    """The whole picture."""

    colour: Pixels
    jpeg: JpegTables | None = None  # those of the file that it came from
    is_texture: bool = False  # made for a renderer, so nothing in it is out of focus


class Step:
    """It measures the whole picture once, so that all tiles and previews agree, and then works on each tile.

    Tiles lie on the network's device, and a step waits for a value from there only if that may save it a pass.
    """

    note = ""  # for the user

    def __init__(self, source: Source) -> None: ...

    def around(self, network: Run, images: Tensor) -> Tensor:
        """Run the network, in whatever way suits the picture."""
        return network(images)

    def after(self, result: Tensor, image: Tensor, corner: Corner) -> Tensor:
        """Correct what was made of `image`. Both are [C, H, W]. `result` is contiguous, and may be changed in place."""
        return result
