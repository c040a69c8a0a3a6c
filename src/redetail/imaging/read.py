"""Opens any supported file as a lazy sequence of pictures, and turns every way that can fail into one line."""

import errno
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from redetail.errors import InputError
from redetail.imaging import exif, xmp
from redetail.imaging.colour import SRGB, named_space
from redetail.imaging.contents import Contents, Kind, Source, check_count
from redetail.imaging.formats import Format, format_of
from redetail.imaging.picture import MAX_PIXELS, Picture, Pixels, Size, with_float_range
from redetail.imaging.sidecars import sidecars_of, with_sidecar
from redetail.imaging.spaces import WorkingSpace
from redetail.imaging.vips import cause_of

_SOUND_BUT_UNUSUAL = re.compile("unsupported(?! marker)|not (supported|implemented|configured)", re.IGNORECASE)
_NO_MEMORY = re.compile(
    "out of memory|allocat|insufficient memory|not enough memory|unable to create thread", re.IGNORECASE
)


@dataclass(frozen=True)
class Reel:
    """The pictures of a file, which is usually one long. Each is decoded when it is asked for."""

    name: str
    format: Format
    contents: Contents
    sidecars: tuple[Path, ...]

    @property
    def kind(self) -> Kind:
        return self.contents.kind

    @property
    def sizes(self) -> Sequence[Size]:
        return self.contents.sizes

    @property
    def lossy(self) -> bool:
        return self.contents.lossy

    def __len__(self) -> int:
        return len(self.sizes)

    def __iter__(self) -> Iterator[Picture]:
        with _naming_failures(self.name, self.format):
            yield from map(self._completed, self.contents.decode())

    def first(self) -> Picture:
        return next(iter(self))

    def _completed(self, picture: Picture) -> Picture:
        for sidecar in self.sidecars:
            picture = with_sidecar(picture, sidecar)
        if picture.space == SRGB and picture.colour.shape[2] == 3 and exif.is_adobe_rgb(picture.metadata.exif):
            picture = replace(picture, space=named_space("adobergb"))
        wraps = False, xmp.goes_all_round(picture.metadata.xmp, picture.size)
        return with_float_range(replace(picture, wraps=wraps, lossy=picture.lossy or self.lossy))


def open_reel(source: Source, max_pixels: int = MAX_PIXELS, name: str | None = None) -> Reel:
    """Read and check the headers alone."""
    name = name or (str(source) if isinstance(source, Path) else "the picture")
    format = format_of(source, name)
    with _naming_failures(name, format):
        contents = format.read(source)
        check_count(len(contents.sizes))
    for width, height in contents.sizes:
        if width * height > max_pixels:
            size = f"{width:,}×{height:,}"
            raise InputError(f"{name}: at {size} it is over the limit of {max_pixels:,} pixels; --max-pixels raises it")
    sidecars = sidecars_of(source) if isinstance(source, Path) and contents.kind != "comic" else ()
    return Reel(name, format, contents, sidecars)


def read_picture(source: Source, max_pixels: int = MAX_PIXELS) -> Picture:
    reel = open_reel(source, max_pixels)
    if len(reel) > 1:
        raise InputError(f"{reel.name}: it holds {len(reel)} pictures, where a single one is needed; save one of them")
    return reel.first()


def read_colour(source: Source) -> Pixels:
    """Without alpha, and as networks see it."""
    picture = read_picture(source)
    return WorkingSpace.of(picture).encode(picture).colour


@contextmanager
def _naming_failures(name: str, format: Format) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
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
        raise InputError(f"{name}: {problem}") from error
