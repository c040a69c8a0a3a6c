"""What libvips loses of EXIF: all of it in a TIFF, as well as most of its IPTC, and the place of a maker note.

EXIF entries are copied with their own types and bytes, since cameras and editors do not all keep to the standard.
"""

import struct
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL.ExifTags import IFD, Base

_ABOUT_THE_PHOTO = {
    Base.Make, Base.Model, Base.Software, Base.DateTime, Base.Artist, Base.Copyright, Base.ImageDescription,
    Base.DocumentName, Base.PageName, Base.Rating, Base.XPTitle, Base.XPComment, Base.XPAuthor, Base.XPKeywords,
    Base.XPSubject,
}  # fmt: skip
_SHORT, _LONG, _UNDEFINED = 3, 4, 7
# For each type: the bytes in one number, and the numbers in one value.
_LAYOUTS = dict(
    enumerate([(1, 1), (1, 1), (2, 1), (4, 1), (4, 2), (1, 1), (1, 1), (2, 1), (4, 1), (4, 2), (4, 1), (8, 1)], 1)
)
_EXIF_PREFIX = b"Exif\0\0"

# Most maker notes count their offsets from the start of the EXIF block, so moving them garbles them.
_MOVABLE_NOTES = b"Apple iOS", b"Nikon\0\2", b"FUJIFILM"
MAKER_NOTE_LOST = "its maker note cannot be moved without garbling it, and was left out"

Entries = dict[int, bytes]  # twelve bytes for each tag, as they lie in a directory


def exif_of_tiff(path: Path) -> tuple[bytes | None, bool]:
    """An EXIF block, and whether it had to leave out a maker note."""
    with path.open("rb") as file:
        if b"+" in file.read(4):  # BigTIFF
            return None, False
        block, source = _Tiff(BytesIO(b"II*\0" + bytes(4))), _Tiff(file)
        if not (entries := block.copy_exif(source)):
            return None, False
        block.set_first_directory(entries)
        return _EXIF_PREFIX + block.read(0, -1), is_pinned(source.note_start())


def maker_note(exif: bytes) -> bytes:
    """Its first bytes, or nothing."""
    return _Tiff(BytesIO(exif.removeprefix(_EXIF_PREFIX))).note_start()


def is_pinned(note: bytes) -> bool:
    return bool(note) and not note.startswith(_MOVABLE_NOTES)


def updated_in_place(exif: bytes, size: tuple[int, int], dpi: float | None) -> bytes:
    """The block with no prefix, brought up to date with every byte staying where it was."""
    block = _Tiff(BytesIO(exif.removeprefix(_EXIF_PREFIX)))
    block.update_in_place(size, dpi)
    return block.read(0, -1)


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
        self.order = "<" if self.read(0, 2) == b"II" else ">"
        self.first = self._number(self.read(4, 4))

    def read(self, offset: int, length: int) -> bytes:
        self.file.seek(offset)
        return self.file.read(length)

    def directory(self, offset: int) -> Entries:
        table = self.read(offset + 2, 12 * self._number(self.read(offset, 2)))
        return {self._number(table[i : i + 2]): table[i : i + 12] for i in range(0, len(table) - 11, 12)}

    def pointed_to(self, entries: Entries, tag: int) -> Entries:
        return self.directory(self._number(entries[tag][8:])) if tag in entries else {}

    def note_start(self) -> bytes:
        note = self.pointed_to(self.directory(self.first), IFD.Exif).get(Base.MakerNote)
        return self.read(self._number(note[8:]), 16) if note else b""

    def update_in_place(self, size: tuple[int, int], dpi: float | None) -> None:
        """Upright, of this size and perhaps density, and with no thumbnail."""
        top = self.directory(self.first)
        values = {Base.Orientation: 1, Base.ImageWidth: size[0], Base.ImageLength: size[1]}
        values |= {Base.ExifImageWidth: size[0], Base.ExifImageHeight: size[1]}
        if dpi:
            values[Base.ResolutionUnit] = 2
            for tag in top.keys() & {Base.XResolution, Base.YResolution}:
                self._write(self._number(top[tag][8:]), struct.pack(self.order + "II", round(dpi * 1000), 1000))
        for offset in (self.first, self._number(top[IFD.Exif][8:])):
            table = self.read(offset, 2 + 12 * self._number(self.read(offset, 2)))
            for tag, entry in self.directory(offset).items():
                if value := values.get(tag):  # type: ignore[call-overload]
                    kind, layout = (_SHORT, "HHIH2x") if value < 1 << 16 else (_LONG, "HHII")
                    self._write(offset + table.index(entry), struct.pack(self.order + layout, tag, kind, 1, value))
        link = self.first + 2 + 12 * self._number(self.read(self.first, 2))
        if not (offset := self._number(self.read(link, 4))):
            return
        second = self.directory(offset)
        start, length = (self._number(second.get(tag, b"")[8:]) for tag in (Base.JpegIFOffset, Base.JpegIFByteCount))
        if self.read(start, 2) == b"\xff\xd8":
            self._write(start, bytes(len(self.read(start, length))))
        self._write(link, bytes(4))

    def set_first_directory(self, entries: Entries) -> None:
        self._write(4, struct.pack(self.order + "I", self._append_directory(entries)))

    def copy_exif(self, source: "_Tiff", size: tuple[int, int] | None = None) -> Entries:
        """Append what `source` says of the photo, and give the entries that lead to it."""
        top = source.directory(source.first)
        entries = self._copied(source, {tag: entry for tag, entry in top.items() if tag in _ABOUT_THE_PHOTO})
        left_out = {IFD.Interop, Base.MakerNote} if is_pinned(source.note_start()) else {IFD.Interop}
        for pointer in (IFD.Exif, IFD.GPSInfo):
            if pointer in top:
                inner = source.pointed_to(top, pointer)
                inner = self._copied(source, {tag: entry for tag, entry in inner.items() if tag not in left_out})
                if not size and (interop := source.pointed_to(source.pointed_to(top, pointer), IFD.Interop)):
                    inner |= self._long(IFD.Interop, self._append_directory(self._copied(source, interop)))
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
            value = entry[8 : 8 + length] if length <= 4 else source.read(offset, min(length, 1 << 24))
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

    def _write(self, offset: int, data: bytes) -> None:
        self.file.seek(offset)
        self.file.write(data)

    def _number(self, data: bytes) -> int:
        return int.from_bytes(data, "little" if self.order == "<" else "big")
