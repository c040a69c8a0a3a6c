"""What readers and writers both need of libvips."""

import logging
import os
from pathlib import Path
from typing import Any

import numpy as np
import pyvips
from numpy.typing import NDArray

from redetail.errors import first_line

logging.getLogger("pyvips").addHandler(logging.NullHandler())  # its warnings come again as errors where they matter

pyvips.cache_set_max(0)  # its cache goes by file name, so it would give old pixels and hold deleted files open

BAND_FORMATS = {"uint8": "uchar", "uint16": "ushort", "float32": "float"}


def source(path: Path) -> pyvips.Source:
    """Unlike a file name, a source is not searched for libvips's trailing `[options]`."""
    return pyvips.Source.new_from_file(os.fsencode(path))


def interpreted(image: pyvips.Image) -> pyvips.Image:
    grey, colour = ("grey16", "rgb16") if image.format == "ushort" else ("b-w", "srgb")
    return image.copy(interpretation=colour if image.bands > 2 else grey)


def to_array(image: pyvips.Image) -> NDArray[Any]:
    return np.asarray(image.numpy()).reshape(image.height, image.width, image.bands)


def cause_of(error: BaseException) -> str:
    lines = str(error.detail or "").strip().splitlines() if isinstance(error, pyvips.Error) else []
    # libheif finds the end of any file by seeking past it.
    return next((line for line in lines if "bad seek" not in line), first_line(error))
