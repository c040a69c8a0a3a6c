"""What readers and writers both need of libvips."""

import logging
import os
import re
import struct
from pathlib import Path
from typing import Any

import numpy as np
import pyvips
from numpy.typing import NDArray

from redetail.errors import first_line

logging.getLogger("pyvips").addHandler(logging.NullHandler())  # its warnings come again as errors where they matter

pyvips.cache_set_max(0)  # its cache goes by file name, so it would give old pixels and hold deleted files open

BAND_FORMATS = {"uint8": "uchar", "uint16": "ushort", "float32": "float"}


def load(loader: str, source: Path | bytes, fail_on: str = "error", **options: int) -> pyvips.Image:
    """Unlike a file name, a source is not searched for libvips's trailing `[options]`."""
    # A source in memory would not keep its bytes alive.
    way, opened = (
        ("buffer", source)
        if isinstance(source, bytes)
        else ("source", pyvips.Source.new_from_file(os.fsencode(source)))
    )
    return getattr(pyvips.Image, f"{loader}load_{way}")(opened, fail_on=fail_on, access="sequential", **options)


def field(image: pyvips.Image, name: str, default: Any = b"") -> Any:
    return image.get(name) if image.get_typeof(name) else default


def from_array(pixels: NDArray[Any]) -> pyvips.Image:
    return interpreted(pyvips.Image.new_from_array(pixels))


def turned(image: pyvips.Image, orientation: int) -> pyvips.Image:
    """Upright, from one of EXIF's orientations."""
    if orientation == 1:
        return image
    image = image.copy_memory().copy()
    image.set_type(pyvips.GValue.gint_type, "orientation", orientation)
    return image.autorot()


def interpreted(image: pyvips.Image) -> pyvips.Image:
    grey, colour = ("grey16", "rgb16") if image.format == "ushort" else ("b-w", "srgb")
    return image.copy(interpretation=colour if image.bands > 2 else grey)


def to_array(image: pyvips.Image) -> NDArray[Any]:
    return np.asarray(image.numpy()).reshape(image.height, image.width, image.bands)


def cause_of(error: BaseException) -> str:
    """In words that mean something without the library's source, or else empty."""
    if not isinstance(error, pyvips.Error):
        return "" if isinstance(error, LookupError | TypeError | AttributeError | struct.error) else first_line(error)
    causes = (line.rpartition(": ")[2].strip() for line in str(error.detail or "").splitlines())
    # libheif finds the end of any file by seeking past it.
    return next((cause for cause in causes if cause and not re.search("bad seek|_|libspng|libpng", cause)), "")


def with_blobs(image: pyvips.Image, **blobs: bytes) -> pyvips.Image:
    """Such as `exif`, `xmp` and `icc_profile`."""
    image = image.copy()
    for name, blob in blobs.items():
        if blob:
            image.set_type(pyvips.GValue.blob_type, f"{name.replace('_', '-')}-data", blob)
    return image


def cmyk_to_srgb(image: pyvips.Image) -> tuple[pyvips.Image, str]:
    """With a note. Full ink becomes black, as it does in an editor."""
    through = "its profile" if image.get_typeof("icc-profile-data") else "a standard press profile"
    depth = 16 if image.format == "ushort" else 8
    image = image.icc_transform("srgb", embedded=True, input_profile="cmyk", depth=depth, black_point_compensation=True)
    return image, f"converted from CMYK to sRGB through {through}"
