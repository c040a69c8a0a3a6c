"""PNGs for a browser to show, of any part of any frame of a photo or a result."""

import tempfile
import threading
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from redetail.imaging.picture import MAX_PIXELS, Picture
from redetail.imaging.read import open_reel
from redetail.imaging.spaces import in_srgb
from redetail.imaging.write import Encoding, write_picture
from redetail.web.uploads import Kept

Region = tuple[int, int, int, int]  # left, top, width, height
WHOLE: Region = (0, 0, MAX_PIXELS, MAX_PIXELS)
THUMBNAIL_SIDE = 160
_KEPT_DECODED = 6  # files
_ANY_SIZE = 2**62


@dataclass(frozen=True)
class _Decoded:
    frame: int
    picture: Picture
    later: Iterator[Picture]  # so that playing decodes each frame once


class Pictures:
    def __init__(self) -> None:
        self._lock, self._decoded = threading.Lock(), dict[Path, _Decoded]()

    def png(self, file: Kept, longest_side: int, frame: int = 0, region: Region = WHOLE) -> bytes:
        with self._lock:  # so that only one picture is ever whole in memory
            if not (last := self._decoded.pop(file.path, None)):
                weakref.finalize(file.folder, self._decoded.pop, file.path, None)
            self._decoded[file.path] = decoded = last if last and last.frame == frame else _decode(file, frame, last)
            for path in list(self._decoded)[:-_KEPT_DECODED]:
                self._decoded.pop(path, None)
        return png_of(_cropped(decoded.picture, region), longest_side)


def frames_of(file: Kept) -> list[dict[str, Any]]:
    """Pages have no delay."""
    reel = open_reel(file.path, _ANY_SIZE)
    if reel.kind == "animation":
        return [{"size": frame.size, "delay": frame.delay} for frame in reel]
    return [{"size": size, "delay": None} for size in reel.sizes]


def png_of(picture: Picture, longest_side: int) -> bytes:
    width, height = picture.size
    factor = min(1, longest_side / max(height, width))
    skip = max(1, int(1 / factor / 2))
    size = max(1, round(width * factor)), max(1, round(height * factor))
    thinned = replace(picture, pixels=picture.pixels[::skip, ::skip]).with_metadata(gain_map=None)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        write_picture(path := Path(scratch, "picture.png"), thinned, Encoding(strip=True), size)
        return path.read_bytes()


def _decode(file: Kept, frame: int, last: _Decoded | None) -> _Decoded:
    """The pixels wait on disk, in a file with no name."""
    reel = open_reel(file.path, _ANY_SIZE)
    frame = min(frame, len(reel) - 1)
    passed, frames = (last.frame + 1, last.later) if last and last.frame < frame else (0, iter(reel))
    picture = next(islice(frames, frame - passed, None))
    picture = in_srgb(picture) if picture.space.hdr else picture  # which few screens would show
    with tempfile.TemporaryFile() as spool:
        spool.write(np.ascontiguousarray(picture.pixels).data)
        spool.flush()
        pixels = np.memmap(spool, picture.pixels.dtype, "r", shape=picture.pixels.shape)
    return _Decoded(frame, replace(picture, pixels=pixels), frames if frame + 1 < len(reel) else iter(()))


def _cropped(picture: Picture, region: Region) -> Picture:
    """At least one pixel, wherever the region lies."""
    (left, top, width, height), (columns, rows) = region, picture.size
    part = picture.pixels[min(top, rows - 1) : top + height, min(left, columns - 1) : left + width]
    return replace(picture, pixels=part)
