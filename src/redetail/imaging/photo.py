"""A photo before and after it is decoded."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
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


def widened(levels: NDArray[Any], bits: int) -> NDArray[Any]:
    """Levels of so many bits as uint8 or uint16, with white as white."""
    wider = np.uint8 if bits <= 8 else np.uint16
    return np.asarray(np.linspace(0, np.iinfo(wider).max, 2**bits).round().astype(wider)[levels])


def clip_floats(photo: Photo) -> None:
    if photo.pixels.dtype.kind == "f" and not (photo.pixels.min() >= 0 and photo.pixels.max() <= 1):
        photo.pixels = np.nan_to_num(photo.pixels).clip(0, 1)
        photo.notes.append("values outside 0..1 were clipped")
