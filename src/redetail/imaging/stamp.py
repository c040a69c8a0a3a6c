"""A line in each output that says what it was made from.

Since it is part of the file, it is written atomically with it, needs no ledger for shards to share, and goes
when an editor saves over the file. It lies in the first or last bytes, where each format allows a comment.
"""

import re
import struct
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from redetail.imaging import formats

_PATTERN = re.compile(rb"redetail stamp 1 name=([0-9a-f]{16}) input=([0-9a-f]{16}) settings=([0-9a-f]{16})")
_REACH = 128  # bytes


@dataclass(frozen=True)
class Stamp:
    """Three digests."""

    name: str
    input: str
    settings: str

    def __bytes__(self) -> bytes:
        return f"redetail stamp 1 name={self.name} input={self.input} settings={self.settings}".encode()


def read_stamp(path: Path) -> Stamp | None:
    try:
        with path.open("rb") as file:
            start = file.read(_REACH)
            file.seek(max(0, file.seek(0, 2) - _REACH))
            found = _PATTERN.search(start if start.startswith(b"P") else file.read())
    except OSError:
        return None
    return Stamp(*(part.decode() for part in found.groups())) if found else None


def append_stamp(file: BinaryIO, format: formats.Format, stamp: Stamp) -> None:
    """PPM is not handled here: its writer puts the stamp in the header."""
    text = bytes(stamp) + b" " * (len(bytes(stamp)) % 2)
    ending = 0
    if format is formats.JPEG:
        text, ending = b"\xff\xfe" + struct.pack(">H", len(text) + 2) + text, 2
    elif format is formats.PNG:
        chunk = b"tEXtredetail\0" + text
        text, ending = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)), 12
    elif format is formats.AVIF:
        text = struct.pack(">I", len(text) + 8) + b"free" + text
    elif format is formats.WEBP:
        text = b"RDTL" + struct.pack("<I", len(text)) + text
        size = file.seek(0, 2) + len(text) - 8
        file.seek(4)
        file.write(struct.pack("<I", size))
    position = file.seek(-ending, 2)
    last_bytes = file.read()
    file.seek(position)
    file.write(text + last_bytes)
