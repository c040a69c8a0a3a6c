"""What a format's writer takes."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from threading import Event
from typing import BinaryIO, Protocol, TypeVar

import numpy as np
import pyvips

from redetail.errors import InputError
from redetail.imaging import xmp
from redetail.imaging.colour import SRGB, Space
from redetail.imaging.picture import Metadata, Pixels
from redetail.imaging.vips import to_array

DEFAULT_QUALITY = 95
_BAND = 1 << 21  # samples
_THREADS = min(8, os.cpu_count() or 1)

T = TypeVar("T")


@dataclass(frozen=True)
class Draft:
    """A finished image, and what is to be saved with it."""

    image: pyvips.Image
    space: Space = SRGB
    metadata: Metadata = field(default_factory=Metadata)
    quality: int | None = None  # WebP is lossless unless this is given
    delay: int = 0
    stamp: bytes = b""
    notes: list[str] = field(default_factory=list)
    cancelled: Event = field(default_factory=Event)
    is_unchanged: bool = False  # so the input's own bytes will do, where they can be copied

    @property
    def whole_xmp(self) -> bytes:
        return xmp.joined(self.metadata.xmp, self.metadata.extended_xmp)

    @property
    def band_height(self) -> int:
        return int(min(self.image.height, max(1, _BAND // (self.image.width * self.image.bands))))

    def rows(self, top: int, bottom: int) -> Pixels:
        if self.cancelled.is_set():
            raise InputError("cancelled")
        return to_array(self.image.crop(0, top, self.image.width, bottom - top))

    def in_bands(self, work: Callable[[int, int], T]) -> Iterator[T]:
        """`work(top, bottom)` for each band of rows in turn, done on several threads, and only a few bands ahead."""
        pending: deque[Future[T]] = deque()
        with ThreadPoolExecutor(_THREADS) as pool:
            for top in range(0, self.image.height, self.band_height):
                pending.append(pool.submit(work, top, min(self.image.height, top + self.band_height)))
                if len(pending) > _THREADS:
                    yield pending.popleft().result()
            yield from (future.result() for future in pending)


class Writer(Protocol):
    """Writes the pictures of one file, each as it comes."""

    def add(self, draft: Draft) -> None: ...

    def finish(self) -> None: ...


Saver = Callable[[Draft, BinaryIO], None]


@dataclass
class OneAfterAnother:
    """A still, or a stream of them."""

    save: Saver
    file: BinaryIO

    def add(self, draft: Draft) -> None:
        self.save(draft, self.file)

    def finish(self) -> None:
        pass


def box_around(changed: Pixels, multiple: int = 1) -> tuple[slice, slice]:
    """The rows and columns in which a frame differs from the last. It is never empty."""
    down, across = (np.flatnonzero(changed.any(axis)).tolist() or [0] for axis in (1, 0))
    return slice(down[0] // multiple * multiple, down[-1] + 1), slice(across[0] // multiple * multiple, across[-1] + 1)
