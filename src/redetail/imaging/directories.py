"""TIFF's directories of tags, which EXIF and a JPEG's index of pictures use too.

Entries keep their own types, since cameras and editors do not all keep to the standard.
"""

import struct
from collections.abc import Container, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, BinaryIO, Literal

import numpy as np
from numpy.typing import NDArray
from PIL.ExifTags import IFD

ASCII, SHORT, LONG, RATIONAL, UNDEFINED, DOUBLE, LONG8 = 2, 3, 4, 5, 7, 12, 16
_TYPES = dict(enumerate(["u1", "u1", "u2", "u4", "u4", "i1", "u1", "i2", "i4", "i4", "f4", "f8", "u4"], 1)) | {
    16: "u8",
    17: "i8",
    18: "u8",
    129: "u1",
}
_PAIRS = 5, 10  # each value is two numbers
_INNER = IFD.Exif, IFD.GPSInfo, IFD.Interop
_MOST_BYTES = 1 << 26  # of values in all, since entries may share theirs


@dataclass(frozen=True, eq=False)
class Entry:
    kind: int
    numbers: NDArray[Any]
    offset: int = 0  # where the value lay
    pinned: bool = False  # it still lies there, and is not to be written again

    @classmethod
    def of(cls, kind: int, values: Sequence[float] | NDArray[Any] | bytes) -> "Entry":
        return cls(kind, np.frombuffer(values, "u1") if isinstance(values, bytes) else np.array(values, _TYPES[kind]))

    @classmethod
    def rational(cls, value: float) -> "Entry":
        fraction = Fraction(min(value, 4e9)).limit_denominator(max(1, min(10**6, int(4e9 / (value + 1)))))
        return cls.of(RATIONAL, fraction.as_integer_ratio())

    def __bytes__(self) -> bytes:
        return self.numbers.tobytes()


Directory = dict[int, Any]  # for each tag, an Entry or another directory


def number(directory: Directory, tag: int, default: float = 0) -> float:
    if not isinstance(entry := directory.get(tag), Entry):
        return default
    first, *rest = entry.numbers[:2].tolist()
    value = first if entry.kind not in _PAIRS else first / rest[0] if rest[0] else default
    return float(value) if 0 <= value < 1 << 32 else default


class Tiff:
    """What is damaged in it reads as missing."""

    def __init__(self, file: BinaryIO, order: Literal["<", ">"], big: bool = False) -> None:
        self.file, self.order, self.big = file, order, big
        self._word, self._count = (8, 8) if big else (4, 2)  # the bytes of an offset, and of a table's length
        self._budget = _MOST_BYTES

    @classmethod
    def of(cls, file: BinaryIO) -> "Tiff":
        file.seek(0)
        start = file.read(4)
        return cls(file, "<" if start[:2] == b"II" else ">", big=b"+" in start)

    def first(self) -> int:
        return self._number(self._read(self._word, self._word))

    def after(self, offset: int) -> int:
        """The offset of the next directory, or 0."""
        return self._number(self._read(offset + self._count + len(self._table(offset)), self._word))

    def directory(self, offset: int, wanted: Container[int] | None = None, depth: int = 2) -> Directory:
        table, size, entries = self._table(offset), 4 + 2 * self._word, Directory()
        for row in (table[start : start + size] for start in range(0, len(table) - size + 1, size)):
            tag = self._number(row[:2])
            if (wanted is None or tag in wanted) and (entry := self._entry(row)):
                if tag not in _INNER:
                    entries[tag] = entry
                elif depth and tag not in entries and entry.numbers.dtype.kind in "ui":
                    entries[tag] = self.directory(int(entry.numbers[0]), depth=depth - 1)
        return {tag: value for tag, value in entries.items() if value}

    def finish(self, directories: Sequence[Directory]) -> None:
        """Append these as the file's chain of directories. Its first bytes must have been left for the header."""
        offset = 0
        for directory in reversed(directories):
            offset = self._append_directory(directory, offset)
        version = struct.pack(self.order + "3H", 43, 8, 0) if self.big else struct.pack(self.order + "H", 42)
        self.file.seek(0)
        self.file.write((b"II" if self.order == "<" else b"MM") + version + self._bytes(offset, self._word))

    def _table(self, offset: int) -> bytes:
        count = self._number(self._read(offset, self._count)) if offset >= 8 else 0
        return self._read(offset + self._count, min(count, 0xFFFF) * (4 + 2 * self._word))

    def _entry(self, row: bytes) -> Entry | None:
        kind, count, field = self._number(row[2:4]), self._number(row[4 : -self._word]), row[-self._word :]
        dtype = np.dtype(_TYPES.get(kind, "u1"))
        length = count * dtype.itemsize * (2 if kind in _PAIRS else 1)
        if kind not in _TYPES or not 0 < length <= self._budget:
            return None
        offset = self._number(field) if length > self._word else 0
        value = self._read(offset, length) if length > self._word else field[:length]
        self._budget -= len(value)
        if len(value) < length:
            return None
        return Entry(kind, np.frombuffer(value, dtype.newbyteorder(self.order)).astype(dtype), offset)

    def _append_directory(self, directory: Directory, following: int = 0) -> int:
        table = self._bytes(len(directory), self._count)
        for tag, entry in sorted(directory.items()):
            if isinstance(entry, dict):
                entry = Entry.of(LONG8 if self.big else LONG, [self._append_directory(entry)])
            value = entry.numbers.astype(entry.numbers.dtype.newbyteorder(self.order)).tobytes()
            if len(value) > self._word:
                value = self._bytes(entry.offset if entry.pinned else self._append(value), self._word)
            count = len(entry.numbers) // (2 if entry.kind in _PAIRS else 1)
            table += struct.pack(self.order + "HH", tag, entry.kind) + self._bytes(count, self._word)
            table += value.ljust(self._word, b"\0")
        return self._append(table + self._bytes(following, self._word))

    def _append(self, data: bytes) -> int:
        self.file.write(bytes(self.file.seek(0, 2) % 2))
        offset = self.file.tell()
        self.file.write(data)
        return offset

    def _read(self, offset: int, length: int) -> bytes:
        self.file.seek(max(0, min(offset, self.file.seek(0, 2))))
        return self.file.read(length)

    def _number(self, data: bytes) -> int:
        return int.from_bytes(data, "little" if self.order == "<" else "big")

    def _bytes(self, value: int, length: int) -> bytes:
        return value.to_bytes(length, "little" if self.order == "<" else "big")
