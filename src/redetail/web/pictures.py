"""PNGs for a browser to show, of any part of a photo or a result."""

import tempfile
import threading
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from redetail.imaging.picture import MAX_PIXELS, Picture
from redetail.imaging.read import read_picture
from redetail.imaging.write import Encoding, write_picture

Region = tuple[int, int, int, int]  # left, top, width, height
WHOLE: Region = (0, 0, MAX_PIXELS, MAX_PIXELS)
THUMBNAIL_SIDE = 160
_KEPT_DECODED = 4


class Pictures:
    def __init__(self, folder: Path) -> None:
        self._folder, self._lock = folder, threading.Lock()
        self._decoded = lru_cache(_KEPT_DECODED)(self._decode)

    def png(self, path: Path, longest_side: int, region: Region = WHOLE) -> bytes:
        with self._lock:  # so that only one picture is ever whole in memory
            photo = self._decoded(path)
        return png_of(cropped(photo, region), longest_side, self._folder)

    def _decode(self, path: Path) -> Picture:
        """The pixels wait on disk, in a file with no name."""
        photo = read_picture(path, max_pixels=2**62)
        with tempfile.TemporaryFile(dir=self._folder) as file:
            file.write(np.ascontiguousarray(photo.pixels).data)
            file.flush()
            return replace(photo, pixels=np.memmap(file, photo.pixels.dtype, "r", shape=photo.pixels.shape))


def cropped(photo: Picture, region: Region) -> Picture:
    """At least one pixel, wherever the region lies."""
    (left, top, width, height), (rows, columns, _) = region, photo.pixels.shape
    return replace(photo, pixels=photo.pixels[min(top, rows - 1) : top + height, min(left, columns - 1) : left + width])


def png_of(photo: Picture, longest_side: int, folder: Path) -> bytes:
    height, width, _ = photo.pixels.shape
    factor = min(1, longest_side / max(height, width))
    skip = max(1, int(1 / factor / 2))
    size = max(1, round(width * factor)), max(1, round(height * factor))
    with tempfile.TemporaryDirectory(dir=folder, ignore_cleanup_errors=True) as scratch:
        path = Path(scratch, "picture.png")
        write_picture(path, replace(photo, pixels=photo.pixels[::skip, ::skip]), Encoding(strip=True), size)
        return path.read_bytes()
