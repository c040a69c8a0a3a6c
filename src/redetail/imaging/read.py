"""Opens any supported file, and turns every way that can fail into one line."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from redetail.errors import InputError
from redetail.imaging import formats
from redetail.imaging.metadata import mark_adobe_rgb
from redetail.imaging.photo import MAX_PIXELS, Header, Photo, clip_floats
from redetail.imaging.vips import cause_of

_SOUND_BUT_UNUSUAL = re.compile("unsupported(?! marker)|not (supported|implemented|configured)", re.IGNORECASE)
_NO_MEMORY = re.compile(
    "out of memory|allocat|insufficient memory|not enough memory|unable to create thread", re.IGNORECASE
)


def open_photo(path: Path, max_pixels: int = MAX_PIXELS, keep_highlights: bool = False) -> Header:
    """Read and check the header alone. With `keep_highlights`, floats may be above 1."""
    format = formats.format_of(path)
    with _naming_failures(path, format):
        header = format.read(path)
    if header.width * header.height > max_pixels:
        size = f"{header.width:,}×{header.height:,}"
        raise InputError(f"{path}: at {size} it is over the limit of {max_pixels:,} pixels; --max-pixels raises it")
    if header.frames > 1:
        kind = "pages" if format.name == "TIFF" else "frames"
        raise InputError(f"{path}: it has {header.frames} {kind}, and only stills are restored; split it into files")

    def decode() -> Photo:
        with _naming_failures(path, format):
            photo = header.decode()
            clip_floats(photo, keep_highlights)
            mark_adobe_rgb(photo)
            return photo

    return replace(header, decode=decode)


def read_photo(path: Path, max_pixels: int = MAX_PIXELS) -> Photo:
    return open_photo(path, max_pixels).decode()


@contextmanager
def _naming_failures(path: Path, format: formats.Format) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except Exception as error:  # decoders meet damage with errors of every kind
        cause = cause_of(error)
        detail = f" ({cause})" if cause else ""
        if (
            isinstance(error, MemoryError)
            or getattr(error, "errno", 0) == errno.ENOMEM
            or _NO_MEMORY.search(str(error))
        ):
            problem = "there is not enough memory to decode it; close other programs"
        elif isinstance(error, NotImplementedError) or _SOUND_BUT_UNUSUAL.search(cause):
            problem = f"redetail does not read this kind of {format.name}{detail}; save it as PNG or a plain TIFF"
        else:
            problem = f"this {format.name} is cut short or damaged{detail}; copy it again"
        raise InputError(f"{path}: {problem}") from error
