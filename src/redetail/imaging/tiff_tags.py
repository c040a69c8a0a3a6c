"""What libvips leaves out of TIFF: EXIF, IPTC (of which it writes a quarter), and telling pages from thumbnails.

EXIF entries are copied with their own types and bytes, since cameras and editors do not all keep to the standard.
"""

import struct
import warnings
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import TiffImagePlugin
from PIL.ExifTags import IFD, Base

_ABOUT_THE_PHOTO = {
    Base.Make, Base.Model, Base.Software, Base.DateTime, Base.Artist, Base.Copyright, Base.ImageDescription,
    Base.DocumentName, Base.PageName, Base.Rating, Base.XPTitle, Base.XPComment, Base.XPAuthor, Base.XPKeywords,
    Base.XPSubject,
}  # fmt: skip
_LONG, _UNDEFINED = 4, 7
# For each type: the bytes in one number, and the numbers in one value.
_LAYOUTS = dict(
    enumerate([(1, 1), (1, 1), (2, 1), (4, 1), (4, 2), (1, 1), (1, 1), (2, 1), (4, 1), (4, 2), (4, 1), (8, 1)], 1)
)
_EXIF_PREFIX = b"Exif\0\0"

Entries = dict[int, bytes]  # twelve bytes for each tag, as they lie in a directory


@dataclass(frozen=True)
class Page:
    number: int
    has_spare_channel: bool  # one that is marked as not being alpha, such as a scanner's infrared


def full_size_pages(path: Path) -> list[Page]:
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        start = file.read(16)
        directory = TiffImagePlugin.ImageFileDirectory_v2(start if start[2] == 43 else start[:8])
        pages, seen = [], {0}
        while directory.next not in seen:
            seen.add(directory.next)
            file.seek(directory.next)
            directory.load(file)
            if not directory.get(Base.NewSubfileType, 0) & 0b101:  # neither a reduced copy nor a mask
                pages.append(Page(len(seen) - 2, directory.get(Base.ExtraSamples, (2,))[0] == 0))
    return pages or [Page(0, False)]


def read_exif(path: Path) -> bytes | None:
    with path.open("rb") as file:
        if b"+" in file.read(4):  # BigTIFF
            return None
        block = _Tiff(BytesIO(b"II*\0" + bytes(4)))
        if not (entries := block.copy_exif(_Tiff(file))):
            return None
    block.set_first_directory(entries)
    block.file.seek(0)
    return _EXIF_PREFIX + block.file.read()


def append_metadata(file: BinaryIO, exif: bytes, captions: bytes, size: tuple[int, int]) -> None:
    """Give a classic TIFF a new first directory, with its own entries, an EXIF block's, and IPTC captions."""
    tiff = _Tiff(file)
    entries = tiff.copy_exif(_Tiff(BytesIO(exif.removeprefix(_EXIF_PREFIX))), size) if exif else {}
    entries |= tiff.directory(tiff.first)
    tiff.set_first_directory(
        entries | (tiff.entry(Base.IPTCNAA, _UNDEFINED, len(captions), captions) if captions else {})
    )


class _Tiff:
    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.order = "<" if self._read(0, 2) == b"II" else ">"
        self.first = self._number(self._read(4, 4))

    def directory(self, offset: int) -> Entries:
        table = self._read(offset + 2, 12 * self._number(self._read(offset, 2)))
        return {self._number(table[i : i + 2]): table[i : i + 12] for i in range(0, len(table) - 11, 12)}

    def set_first_directory(self, entries: Entries) -> None:
        offset = self._append_directory(entries)
        self.file.seek(4)
        self.file.write(struct.pack(self.order + "I", offset))

    def copy_exif(self, source: "_Tiff", size: tuple[int, int] | None = None) -> Entries:
        """Append what `source` says of the photo, and give the entries that lead to it."""
        top = source.directory(source.first)
        entries = self._copied(source, {tag: entry for tag, entry in top.items() if tag in _ABOUT_THE_PHOTO})
        for pointer in (IFD.Exif, IFD.GPSInfo):
            if pointer in top:
                inner = source.directory(source._number(top[pointer][8:]))
                inner = self._copied(source, {tag: entry for tag, entry in inner.items() if tag != IFD.Interop})
                if size and pointer == IFD.Exif:
                    inner |= self._long(Base.ExifImageWidth, size[0]) | self._long(Base.ExifImageHeight, size[1])
                entries |= self._long(pointer, self._append_directory(inner))
        return entries

    def entry(self, tag: int, kind: int, count: int, value: bytes) -> Entries:
        field = value.ljust(4, b"\0") if len(value) <= 4 else struct.pack(self.order + "I", self._append(value))
        return {tag: struct.pack(self.order + "HHI", tag, kind, count) + field}

    def _copied(self, source: "_Tiff", entries: Entries) -> Entries:
        copies: Entries = {}
        for tag, entry in entries.items():
            _, kind, count, offset = struct.unpack(source.order + "HHII", entry)
            width, numbers = _LAYOUTS.get(kind, (0, 0))
            length = width * numbers * count
            value = entry[8 : 8 + length] if length <= 4 else source._read(offset, min(length, 1 << 24))
            if length and len(value) == length:
                value = np.frombuffer(value, f"{source.order}u{width}").astype(f"{self.order}u{width}").tobytes()
                copies |= self.entry(tag, kind, count, value)
        return copies

    def _long(self, tag: int, value: int) -> Entries:
        return self.entry(tag, _LONG, 1, struct.pack(self.order + "I", value))

    def _append_directory(self, entries: Entries) -> int:
        table = b"".join(entries[tag] for tag in sorted(entries))
        return self._append(struct.pack(self.order + "H", len(entries)) + table + bytes(4))

    def _append(self, data: bytes) -> int:
        self.file.write(bytes(self.file.seek(0, 2) % 2))
        offset = self.file.tell()
        self.file.write(data)
        return offset

    def _read(self, offset: int, length: int) -> bytes:
        self.file.seek(offset)
        return self.file.read(length)

    def _number(self, data: bytes) -> int:
        return int.from_bytes(data, "little" if self.order == "<" else "big")
