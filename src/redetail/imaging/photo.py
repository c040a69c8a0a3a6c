"""A photo before and after it is decoded."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_PIXELS = 1_000_000_000  # an A4 scan at 2,400 dpi has 560 million
BRIGHTEST = 65_504  # of floats: the most that a half float holds
SCREEN_RESOLUTION = (72 / 25.4, 72 / 25.4)  # pixels in a millimetre

Fields = dict[str, tuple[int, Any]]  # libvips metadata: a GType and a value for each name


@dataclass
class Photo:
    pixels: NDArray[Any]  # upright HWC: grey or RGB, then alpha if any; uint8, uint16 or float32
    fields: Fields = field(default_factory=dict)
    resolution: tuple[float, float] = SCREEN_RESOLUTION
    notes: list[str] = field(default_factory=list)
    extended_xmp: bytes = b""  # what a JPEG holds beyond its one segment of XMP

    @property
    def colour(self) -> NDArray[Any]:
        return self.pixels[..., : 3 if self.pixels.shape[2] > 2 else 1]


@dataclass(frozen=True)
class Header:
    """What is known of a file before any pixel is decoded."""

    width: int  # upright
    height: int
    frames: int
    lossy: bool
    decode: Callable[[], Photo]


def widened(levels: NDArray[Any], bits: int) -> NDArray[Any]:
    """Levels of so many bits as uint8 or uint16, with white as white."""
    wider = np.uint8 if bits <= 8 else np.uint16
    return np.asarray(np.linspace(0, np.iinfo(wider).max, 2**bits).round().astype(wider)[levels])


def clip_floats(photo: Photo, keep_highlights: bool) -> None:
    pixels = photo.pixels
    top = np.full(pixels.shape[2], 1, np.float32)
    top[: photo.colour.shape[2]] = BRIGHTEST if keep_highlights else 1
    if pixels.dtype.kind == "f" and not (pixels.min() >= 0 and (pixels.max(0).max(0) <= top).all()):
        photo.pixels = np.nan_to_num(pixels).clip(0, top)
        photo.notes.append(f"values outside 0..{top[0]:g} were clipped")
