"""PNGs for a browser to show, of any part of a photo or a result."""

import tempfile
import threading
import weakref
from dataclasses import replace
from pathlib import Path

import numpy as np

from redetail.imaging.photo import MAX_PIXELS, Photo
from redetail.imaging.read import read_photo
from redetail.imaging.write import Encoding, write_photo
from redetail.web.uploads import Kept

Region = tuple[int, int, int, int]  # left, top, width, height
WHOLE: Region = (0, 0, MAX_PIXELS, MAX_PIXELS)
THUMBNAIL_SIDE = 160
_KEPT_DECODED = 4


class Pictures:
    def __init__(self) -> None:
        self._lock, self._decoded = threading.Lock(), dict[Path, Photo]()

    def png(self, file: Kept, longest_side: int, frame: int = 0, region: Region = WHOLE) -> bytes:
        with self._lock:  # so that only one picture is ever whole in memory
            photo = self._decoded.pop(file.path, None) or self._decode(file)
            self._decoded[file.path] = photo
            for path in list(self._decoded)[:-_KEPT_DECODED]:
                self._decoded.pop(path, None)
        return png_of(cropped(photo, region), longest_side)

    def _decode(self, file: Kept) -> Photo:
        """The pixels wait on disk, in a file with no name, which goes when the picture's own does."""
        photo = read_photo(file.path, max_pixels=2**62)
        weakref.finalize(file.folder, self._decoded.pop, file.path, None)
        with tempfile.TemporaryFile() as spool:
            spool.write(np.ascontiguousarray(photo.pixels).data)
            spool.flush()
            return replace(photo, pixels=np.memmap(spool, photo.pixels.dtype, "r", shape=photo.pixels.shape))


def cropped(photo: Picture, region: Region) -> Picture:
    """At least one pixel, wherever the region lies."""
    (left, top, width, height), (rows, columns, _) = region, photo.pixels.shape
    return replace(photo, pixels=photo.pixels[min(top, rows - 1) : top + height, min(left, columns - 1) : left + width])


def png_of(photo: Photo, longest_side: int) -> bytes:
    height, width, _ = photo.pixels.shape
    factor = min(1, longest_side / max(height, width))
    skip = max(1, int(1 / factor / 2))
    size = max(1, round(width * factor)), max(1, round(height * factor))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        path = Path(scratch, "picture.png")
        write_picture(path, replace(photo, pixels=photo.pixels[::skip, ::skip]), Encoding(strip=True), size)
        return path.read_bytes()
