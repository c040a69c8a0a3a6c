"""The file formats: how each is read, saved and stamped. A file is read by its content and written by its suffix."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from redetail.errors import InputError, UsageError, first_line
from redetail.imaging import bitmap_readers, extra_readers, savers, stamp, tiff_reader, vips_reader
from redetail.imaging.photo import Header


@dataclass(frozen=True)
class Format:
    name: str
    suffixes: tuple[str, ...]
    magic: bytes  # a pattern for the file's first bytes
    read: Callable[[Path], Header]
    save: Callable[[savers.Draft], None] | None = None
    place_stamp: stamp.Placement = stamp.at_end
    longest_side: int = 10_000_000  # libvips's own limit
    depth: int = 8  # the most bits that it is written with; 32 is float
    alpha: bool = True
    metadata: bool = True
    in_menus: bool = True


FORMATS = (
    Format(
        "JPEG", (".jpg", ".jpeg", ".jpe", ".jfif"), rb"\xff\xd8\xff", vips_reader.open_jpeg, savers.save_jpeg,
        stamp.in_jpeg, 65_500, alpha=False,
    ),
    Format("PNG", (".png", ".apng"), rb"\x89PNG", vips_reader.open_png, savers.save_png, stamp.in_png, depth=16),
    Format("TIFF", (".tif", ".tiff"), rb"II[*+]\0|MM\0[*+]", tiff_reader.open_tiff, savers.save_tiff, depth=32),
    Format("WebP", (".webp",), rb"RIFF....WEBP", vips_reader.open_webp, savers.save_webp, stamp.in_webp, 16_383),
    Format(
        "AVIF", (".avif",), rb"....ftyp(....){0,8}avi[fs]", vips_reader.open_avif, savers.save_avif, stamp.in_avif,
        16_384, depth=12,
    ),
    Format("HEIC", (".heic", ".heif", ".hif"), rb"....ftyp(he[iv].|m[is]f1)", extra_readers.open_heic),
    Format("JPEG XL", (".jxl",), rb"\xff\x0a|\0\0\0\x0cJXL ", extra_readers.open_jxl),
    Format("GIF", (".gif",), rb"GIF8", vips_reader.open_gif),
    Format(
        "BMP", (".bmp",), rb"BM", bitmap_readers.open_bmp, savers.save_bmp, stamp.in_bmp, 32_767, alpha=False,
        metadata=False, in_menus=False,
    ),
    Format(
        "PPM", (".ppm", ".pgm", ".pbm", ".pnm"), rb"P[1-6]\s", bitmap_readers.open_ppm, savers.save_ppm,
        stamp.in_header, depth=16, alpha=False, metadata=False, in_menus=False,
    ),
)  # fmt: skip
BY_SUFFIX = {suffix: format for format in FORMATS for suffix in format.suffixes}
WRITTEN = {format.suffixes[0][1:]: format for format in FORMATS if format.save}  # by the name that --format takes

# Most of these are TIFFs whose first image is a thumbnail, which must not pass for the photo.
CAMERA_RAW = {
    ".3fr", ".arw", ".cr2", ".cr3", ".dng", ".erf", ".iiq", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".srw",
}  # fmt: skip
OTHER_IMAGE_SUFFIXES = {".exr", ".jp2", ".psd", ".tga", *CAMERA_RAW}


def is_image_name(path: Path) -> bool:
    return path.suffix.lower() in BY_SUFFIX and not path.name.startswith(".")


def format_of(path: Path) -> Format:
    try:
        with path.open("rb") as file:
            start = file.read(64)
    except OSError as error:
        raise InputError(f"{path}: {first_line(error)}; check the path") from error
    if not start:
        raise InputError(f"{path}: the file is empty; copy it again")
    if path.suffix.lower() in CAMERA_RAW:
        raise InputError(f"{path}: this is a camera's raw file; develop it to TIFF first")
    for format in FORMATS:
        if re.match(format.magic, start, re.DOTALL):
            return format
    raise InputError(f"{path}: not an image that redetail reads; use {', '.join(format.name for format in FORMATS)}")


def output_format(suffix: str) -> Format:
    format = BY_SUFFIX.get(suffix.lower())
    if format is None or not format.save:
        raise UsageError(f"redetail does not write {suffix.lstrip('.')!r} files; use one of {', '.join(WRITTEN)}")
    return format
