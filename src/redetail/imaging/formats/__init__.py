"""The file formats: how each is read, saved and stamped. A file is read by its content and written by its suffix."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import BinaryIO

from redetail.errors import InputError, UsageError, first_line
from redetail.imaging import stamp
from redetail.imaging.contents import Contents, Kind, Source, opened
from redetail.imaging.draft import OneAfterAnother, Saver, Writer
from redetail.imaging.formats import apng, bitmaps, comic, gif, heif, jpeg, jxl, png, tiff_reader, tiff_writer, webp
from redetail.imaging.streams import or_stream

_USUAL = "profile", "resolution", "exif", "xmp"


@dataclass(frozen=True)
class Format:
    name: str
    suffixes: tuple[str, ...]
    magic: bytes  # a pattern for the file's first bytes
    read: Callable[[Source], Contents]
    save: Saver | None = None  # one picture
    holds: tuple[str, ...] = ()  # "alpha", "profile", "grey" (profiles), "hdr", and the fields of `Metadata`
    place_stamp: stamp.Placement = stamp.at_end
    writers: Mapping[Kind, Callable[[BinaryIO, Contents], Writer]] = field(default_factory=dict)  # of several pictures
    streams: bool = False
    longest_side: int = 10_000_000  # libvips's own limit
    depth: int = 8  # the most bits that it is written with; 32 is float
    in_menus: bool = True

    @property
    def is_written(self) -> bool:
        return bool(self.save or self.writers)

    def takes(self, kind: Kind) -> bool:
        return kind in self.writers or (kind == "still" and bool(self.save)) or (kind == "stream" and self.streams)

    def writer(self, file: BinaryIO, contents: Contents) -> Writer:
        if contents.kind in self.writers:
            return self.writers[contents.kind](file, contents)
        if not self.save:
            raise InputError(f"a single picture cannot be written as {self.name}")
        return OneAfterAnother(self.save, file)


def _open_page(data: bytes, name: str) -> tuple[Contents, str] | None:
    """A comic's page and its format's suffix, unless it could not be written again."""
    format = format_of(data, name)
    page = format.save and format.read(data)
    return (page, format.suffixes[0]) if page and page.kind == "still" else None


FORMATS: tuple[Format, ...] = (
    Format(
        "JPEG", (".jpg", ".jpeg", ".jpe", ".jfif"), rb"\xff\xd8\xff", jpeg.read, jpeg.save,
        (*_USUAL, "grey", "iptc", "comments", "gain_map"), stamp.in_jpeg, longest_side=65_500,
    ),
    Format(
        "PNG", (".png", ".apng"), rb"\x89PNG", or_stream(apng.read), png.save,
        (*_USUAL, "grey", "alpha", "hdr", "iptc", "texts"), stamp.in_png, {"animation": apng.Frames},
        streams=True, depth=16,
    ),
    Format(
        "TIFF", (".tif", ".tiff"), rb"II[*+]\0|MM\0[*+]", tiff_reader.read, tiff_writer.save,
        (*_USUAL, "grey", "alpha", "iptc", "calibration"), writers={"pages": tiff_writer.Pages}, depth=32,
    ),
    Format(
        "WebP", (".webp",), rb"RIFF....WEBP", webp.read, webp.save, (*_USUAL, "alpha"), stamp.in_webp,
        {"animation": webp.Frames}, longest_side=16_383,
    ),
    Format(
        "AVIF", (".avif",), rb"....ftyp(....){0,8}avi[fs]", heif.read_avif, heif.save_avif, (*_USUAL, "alpha", "hdr"),
        stamp.in_avif, longest_side=16_384, depth=12,
    ),
    Format("HEIC", (".heic", ".heif", ".hif"), rb"....ftyp(he[iv].|m[is]f1)", heif.read_heic),
    Format("JPEG XL", (".jxl",), rb"\xff\x0a|\0\0\0\x0cJXL ", jxl.read),
    Format(
        "GIF", (".gif",), rb"GIF8", gif.read, gif.save, ("alpha", "comments"), writers={"animation": gif.Frames},
        longest_side=65_535, in_menus=False,
    ),
    Format(
        "BMP", (".bmp",), rb"BM", bitmaps.read_bmp, bitmaps.save_bmp, ("resolution",), stamp.in_bmp,
        longest_side=32_767, in_menus=False,
    ),
    Format(
        "PPM", (".ppm", ".pgm", ".pbm", ".pnm"), rb"P[1-6]\s", or_stream(bitmaps.read_ppm), bitmaps.save_ppm,
        place_stamp=stamp.in_header, streams=True, depth=16, in_menus=False,
    ),
    Format(
        "CBZ", (".cbz",), rb"PK\x03\x04", lambda source: comic.read(source, _open_page, BY_SUFFIX),
        place_stamp=stamp.in_zip, writers={"comic": lambda file, old: comic.Pages(file, old, BY_SUFFIX)},
        in_menus=False,
    ),
    Format(  # it has no signature, so it is told by the few values that its header can hold, and last
        "TGA", (".tga",), rb".(\0[\x02\x03\x0a\x0b]|\x01[\x01\x02\x09\x0a]).{13}[\x01\x08\x10\x18\x20]",
        bitmaps.read_tga, bitmaps.save_tga, ("alpha",), partial(stamp.at_end, ending=26),
        longest_side=65_535, in_menus=False,
    ),
)  # fmt: skip
BY_SUFFIX: dict[str, Format] = {suffix: format for format in FORMATS for suffix in format.suffixes}
WRITTEN = {format.suffixes[0][1:]: format for format in FORMATS if format.is_written}  # by the name that --format takes

# Most of these are TIFFs whose first image is a thumbnail, which must not pass for the photo.
CAMERA_RAW = {
    ".3fr", ".arw", ".cr2", ".cr3", ".dng", ".erf", ".iiq", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".srw",
}  # fmt: skip
OTHER_IMAGE_SUFFIXES = {".exr", ".jp2", ".psd", *CAMERA_RAW}


def is_image_name(path: Path) -> bool:
    return path.suffix.lower() in BY_SUFFIX and not path.name.startswith(".")


def format_of(source: Source, name: str | None = None) -> Format:
    name = name or (str(source) if isinstance(source, Path) else "the picture")
    try:
        with opened(source) as file:
            start = file.read(64)
    except OSError as error:
        raise InputError(f"{name}: {first_line(error)}; check the path") from error
    if not start:
        raise InputError(f"{name}: the file is empty; copy it again")
    if isinstance(source, Path) and source.suffix.lower() in CAMERA_RAW:
        raise InputError(f"{name}: this is a camera's raw file; develop it to TIFF first")
    if start.startswith((b"Rar!", b"7z")):  # as many a comic is, whatever its name
        raise InputError(f"{name}: this is a RAR or 7z archive; pack its pages as ZIP, and name that .cbz")
    for format in FORMATS:
        if re.match(format.magic, start, re.DOTALL):
            return format
    raise InputError(f"{name}: not an image that redetail reads; use {', '.join(format.name for format in FORMATS)}")


def output_format(suffix: str) -> Format:
    format = BY_SUFFIX.get(suffix.lower())
    if format is None or not format.is_written:
        raise UsageError(f"redetail does not write {suffix.lstrip('.')!r} files; use one of {', '.join(WRITTEN)}")
    return format
