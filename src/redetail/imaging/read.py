"""Opens any supported file, and turns every way that can fail into one line."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from redetail.errors import InputError, first_line
from redetail.imaging import formats
from redetail.imaging.bitmap_readers import open_bmp, open_ppm
from redetail.imaging.extra_readers import open_heic, open_jxl
from redetail.imaging.photo import MAX_PIXELS, Header, Photo
from redetail.imaging.tiff_reader import open_tiff
from redetail.imaging.vips import cause_of
from redetail.imaging.vips_reader import open_with_vips

_SOUND_BUT_UNUSUAL = re.compile("unsupported(?! marker)|not (supported|implemented|configured)", re.IGNORECASE)
_READERS: dict[formats.Format, Callable[[Path, formats.Format], Header]] = {
    **dict.fromkeys((formats.JPEG, formats.PNG, formats.WEBP, formats.AVIF, formats.GIF), open_with_vips),
    formats.TIFF: open_tiff,
    formats.BMP: open_bmp,
    formats.PPM: open_ppm,
    formats.HEIC: open_heic,
    formats.JXL: open_jxl,
}


def open_photo(path: Path, max_pixels: int = MAX_PIXELS) -> Header:
    """Read and check the header alone."""
    format = formats.format_of(path)
    with _naming_failures(path, format):
        header = _READERS[format](path, format)
    if header.width * header.height > max_pixels:
        size = f"{header.width:,}×{header.height:,}"
        raise InputError(f"{path}: at {size} it is over the limit of {max_pixels:,} pixels; --max-pixels raises it")
    if header.frames > 1:
        kind = "pages" if format is formats.TIFF else "frames"
        raise InputError(f"{path}: it has {header.frames} {kind}, and only stills are restored; split it into files")

    def decode() -> Photo:
        with _naming_failures(path, format):
            return header.decode()

    return replace(header, decode=decode)


def read_photo(path: Path, max_pixels: int = MAX_PIXELS) -> Photo:
    return open_photo(path, max_pixels).decode()


@contextmanager
def _naming_failures(path: Path, format: formats.Format) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except MemoryError as error:
        raise InputError(f"{path}: {first_line(error)}: there is not enough memory to decode it") from error
    except Exception as error:  # decoders meet damage with errors of every kind
        cause = cause_of(error)
        if isinstance(error, NotImplementedError) or _SOUND_BUT_UNUSUAL.search(cause):
            remedy = "save it as PNG or a plain TIFF"
            raise InputError(
                f"{path}: redetail does not read this kind of {format.name} ({cause}); {remedy}"
            ) from error
        raise InputError(f"{path}: this {format.name} is cut short or damaged ({cause}); copy it again") from error
