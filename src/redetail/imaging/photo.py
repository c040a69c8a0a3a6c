"""A photo before and after it is decoded."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from redetail.imaging.formats import Format

MAX_PIXELS = 1_000_000_000  # an A4 scan at 2,400 dpi has 560 million
SCREEN_RESOLUTION = (72 / 25.4, 72 / 25.4)  # pixels in a millimetre

Fields = dict[str, tuple[int, Any]]  # libvips metadata: a GType and a value for each name


@dataclass
class Photo:
    pixels: NDArray[Any]  # upright HWC: grey or RGB, then alpha if any; uint8, uint16 or float32
    fields: Fields = field(default_factory=dict)
    resolution: tuple[float, float] = SCREEN_RESOLUTION
    notes: list[str] = field(default_factory=list)
    lossy: bool = False  # its file's format is

    @property
    def colour(self) -> NDArray[Any]:
        return self.pixels[..., : 3 if self.pixels.shape[2] > 2 else 1]


@dataclass(frozen=True)
class Header:
    """What is known of a file before any pixel is decoded."""

    path: Path
    format: Format
    width: int  # upright
    height: int
    frames: int
    lossy: bool
    decode: Callable[[], Photo]
