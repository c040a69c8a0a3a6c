"""The file formats, and what each can hold. A file is read by its content and written by its suffix."""

import re
from dataclasses import dataclass
from pathlib import Path

from redetail.errors import InputError, UsageError, first_line


@dataclass(frozen=True)
class Format:
    name: str
    suffixes: tuple[str, ...]
    magic: bytes  # a pattern for the file's first bytes
    longest_side: int = 0  # 0 where redetail does not write the format
    depth: int = 8  # the most bits that it is written with; 32 is float
    alpha: bool = True
    metadata: bool = True


VIPS_SIDE = 10_000_000

JPEG = Format("JPEG", (".jpg", ".jpeg", ".jpe", ".jfif"), rb"\xff\xd8\xff", 65_500, alpha=False)
PNG = Format("PNG", (".png", ".apng"), rb"\x89PNG", VIPS_SIDE, depth=16)
TIFF = Format("TIFF", (".tif", ".tiff"), rb"II[*+]\0|MM\0[*+]", VIPS_SIDE, depth=32)
WEBP = Format("WebP", (".webp",), rb"RIFF....WEBP", 16_383)
AVIF = Format("AVIF", (".avif",), rb"....ftyp(....){0,8}avi[fs]", 16_384, depth=12)
HEIC = Format("HEIC", (".heic", ".heif", ".hif"), rb"....ftyp(he[iv].|m[is]f1)")
JXL = Format("JPEG XL", (".jxl",), rb"\xff\x0a|\0\0\0\x0cJXL ")
GIF = Format("GIF", (".gif",), rb"GIF8")
BMP = Format("BMP", (".bmp",), rb"BM", 32_767, alpha=False, metadata=False)
PPM = Format("PPM", (".ppm", ".pgm", ".pbm", ".pnm"), rb"P[1-6]\s", VIPS_SIDE, depth=16, alpha=False, metadata=False)

FORMATS = (JPEG, PNG, TIFF, WEBP, AVIF, HEIC, JXL, GIF, BMP, PPM)
BY_SUFFIX = {suffix: format for format in FORMATS for suffix in format.suffixes}

# Most of these are TIFFs whose first image is a thumbnail, which must not pass for the photo.
CAMERA_RAW = {
    ".3fr",
    ".arw",
    ".cr2",
    ".cr3",
    ".dng",
    ".erf",
    ".iiq",
    ".nef",
    ".nrw",
    ".orf",
    ".pef",
    ".raf",
    ".rw2",
    ".srw",
}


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
    if format is None or not format.longest_side:
        choices = ", ".join(format.suffixes[0][1:] for format in FORMATS if format.longest_side)
        raise UsageError(f"redetail does not write {suffix.lstrip('.')!r} files; use one of {choices}")
    return format
