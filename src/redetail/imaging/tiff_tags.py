"""What libvips leaves out of TIFF: EXIF, and telling pages from thumbnails."""

import struct
import warnings
from pathlib import Path
from typing import BinaryIO

from PIL import Image, TiffImagePlugin
from PIL.ExifTags import IFD, Base

_ABOUT_THE_PHOTO = (
    Base.Make,
    Base.Model,
    Base.Software,
    Base.DateTime,
    Base.Artist,
    Base.Copyright,
    Base.ImageDescription,
)
_ENTRY = 12  # bytes


def count_pages(path: Path) -> int:
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        start = file.read(16)
        directory = TiffImagePlugin.ImageFileDirectory_v2(start if start[2] == 43 else start[:8])
        pages, seen = 0, {0}
        while directory.next not in seen:
            seen.add(directory.next)
            file.seek(directory.next)
            directory.load(file)
            pages += not directory.get(Base.NewSubfileType, 0) & 0b101  # neither a reduced copy nor a mask
    return pages


def read_exif(path: Path) -> bytes | None:
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        if b"+" in file.read(4):  # BigTIFF
            return None
        file.seek(0)
        tags = Image.Exif()
        tags.load_from_fp(file)
        exif = _about_the_photo(tags)
        return exif.tobytes() if exif else None


def append_exif(file: BinaryIO, block: bytes, size: tuple[int, int]) -> None:
    """Give a classic TIFF a new first directory, with its own entries and those of an EXIF block."""
    file.seek(0)
    order = "<" if file.read(2) == b"II" else ">"
    file.seek(4)
    file.seek(*struct.unpack(order + "I", file.read(4)))
    entries = _entries(file, order)

    tags = Image.Exif()
    tags.load(block)
    exif = _about_the_photo(tags)
    exif.endian = order
    if IFD.Exif in exif:
        exif[IFD.Exif] |= {Base.ExifImageWidth: size[0], Base.ExifImageHeight: size[1]}
    start = _even_end(file)
    file.write(exif.tobytes(start)[len(b"Exif\0\0") + 8 :])  # without its own TIFF header
    file.seek(start)
    entries = _entries(file, order) | entries

    start = _even_end(file)
    file.write(struct.pack(order + "H", len(entries)) + b"".join(entries[tag] for tag in sorted(entries)) + bytes(4))
    file.seek(4)
    file.write(struct.pack(order + "I", start))


def _about_the_photo(tags: Image.Exif) -> Image.Exif:
    exif = Image.Exif()
    for tag in _ABOUT_THE_PHOTO:
        if tag in tags:  # Pillow reads text as Latin-1 and would write it as ASCII
            exif[tag] = tags[tag].encode("latin-1") if isinstance(tags[tag], str) else tags[tag]
    for directory in (IFD.Exif, IFD.GPSInfo):
        if found := {tag: value for tag, value in tags.get_ifd(directory).items() if tag != IFD.Interop}:
            exif[directory] = found
    return exif


def _entries(file: BinaryIO, order: str) -> dict[int, bytes]:
    entries = [file.read(_ENTRY) for _ in range(*struct.unpack(order + "H", file.read(2)))]
    return {struct.unpack_from(order + "H", entry)[0]: entry for entry in entries}


def _even_end(file: BinaryIO) -> int:
    file.write(bytes(file.seek(0, 2) % 2))
    return file.tell()
