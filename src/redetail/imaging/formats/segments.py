"""The segments that come before a JPEG's pixels."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

START = b"\xff\xd8"
APP0, APP1, APP2, APP13, COMMENT, _START_OF_SCAN = 0xE0, 0xE1, 0xE2, 0xED, 0xFE, 0xDA
XMP = b"http://ns.adobe.com/xap/1.0/\0"
LONGEST = 65_533  # bytes in a body


@dataclass(frozen=True)
class Segment:
    marker: int
    body: bytes
    offset: int = 0  # of the body

    def __bytes__(self) -> bytes:
        return struct.pack(">BBH", 0xFF, self.marker, len(self.body) + 2) + self.body


def segments_in(file: BinaryIO) -> Iterator[Segment]:
    """Stray bytes between them are passed over, as libjpeg does."""
    file.seek(2)
    previous = b""
    while byte := file.read(1):
        if previous == b"\xff" and byte not in b"\0\xff":
            length = max(0, int.from_bytes(file.read(2)) - 2)
            offset = file.tell()
            yield Segment(byte[0], file.read(length), offset)
            if byte[0] == _START_OF_SCAN:
                return
        previous = byte


def bodies(segments: list[Segment], marker: int, name: bytes = b"") -> list[bytes]:
    """What follows `name`, in each segment that starts with it."""
    return [each.body[len(name) :] for each in segments if each.marker == marker and each.body.startswith(name)]


def split(marker: int, name: bytes, data: bytes) -> list[Segment]:
    room = LONGEST - len(name)
    return [Segment(marker, name + data[start : start + room]) for start in range(0, len(data), room)]
