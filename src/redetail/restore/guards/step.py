"""What every guard is."""

from collections.abc import Callable

from torch import Tensor

from redetail.imaging.jpeg import JpegTables
from redetail.ops.pixels import Pixels

Run = Callable[[Tensor], Tensor]  # a network, on a batch of tiles
Corner = tuple[int, int]  # the row and column of the input at which a tile starts


class Step:
    """It measures the whole picture once, so that all tiles and previews agree, and then works on each tile.

    Tiles lie on the network's device. A step neither reads a value from there nor sends one for each tile.
    """

    note = ""  # for the user

    def __init__(self, colour: Pixels, jpeg: JpegTables | None = None) -> None:
        """`jpeg` holds the tables of the file that the picture came from."""

    def around(self, network: Run, images: Tensor) -> Tensor:
        """Run the network, in whatever way suits the picture."""
        return network(images)

    def after(self, result: Tensor, image: Tensor, corner: Corner) -> Tensor:
        """Correct what was made of `image`. Both are [C, H, W]. `result` is contiguous, and may be changed in place."""
        return result
