"""A line in each output that says what it was made from, and shows whether the file has changed since.

Since it is part of the file, it is written atomically with it and needs no ledger for shards to share. It lies in the
first or last bytes, where each format allows a comment.
"""

import hashlib
import re
import struct
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import BinaryIO

from redetail.imaging import formats

_PATTERN = re.compile(
    rb"redetail stamp (?P<version>[12]) name=(?P<name>\w{16}) input=(?P<input>\w{16}) settings=(?P<settings>\w{16})"
    rb"(?: place=(?P<place>\w*) shot=(?P<shot>\w*) look=(?P<look>\w*) seal=(?P<seal>\w{16}))?"
)
_PPM_HEADER = re.compile(rb"P([56])\n#.*\n(\d+) (\d+)\n(\d+)\n")
_PNG_CHUNK = b"tEXtredetail\0"
_REACH = 512  # bytes


@dataclass(frozen=True)
class Stamp:
    """Digests, in hexadecimal. Version 1 has only the first three."""

    name: str  # of the input's name
    input: str  # of its bytes
    settings: str
    place: str = ""  # of its folder, as seen from the output's
    shot: str = ""  # of its camera and time of capture, if it has them
    look: str = ""  # a coarse sketch of its pixels
    version: int = 2

    def __bytes__(self) -> bytes:
        """The seal is blank until the whole file is there."""
        line = "redetail stamp 2 name={name} input={input} settings={settings} place={place} shot={shot} look={look}"
        return line.format(**asdict(self)).encode() + b" seal=" + b"0" * 16


def read_stamp(path: Path) -> Stamp | None:
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            found, _ = _find(file)
    except OSError:
        return None
    if not found:
        return None
    digests = {name: text.decode() for name, text in found.groupdict(b"").items() if name not in ("version", "seal")}
    return Stamp(**digests, version=int(found["version"]))


def is_unedited(path: Path) -> bool:
    """Whether every byte is as redetail wrote it. Unlike `read_stamp`, this reads the whole file."""
    with path.open("rb") as file:
        seal = _seek_seal(file)
        return bool(seal) and file.read(len(seal)) == seal


def add_stamp(path: Path, format: formats.Format, stamp: Stamp) -> None:
    with path.open("r+b") as file:
        if format is not formats.PPM:  # whose writer has put it in the header
            _append(file, format, bytes(stamp))
        file.write(_seek_seal(file))


def _find(file: BinaryIO) -> tuple[re.Match[bytes] | None, int]:
    """The stamp, and where in the file the search began."""
    size = file.seek(0, 2)
    file.seek(0)
    if header := _PPM_HEADER.match(file.read(_REACH)):
        kind, width, height, peak = map(int, header.groups())
        whole = size >= header.end() + width * height * (3 if kind == 6 else 1) * (2 if peak > 255 else 1)
        return _PATTERN.search(header[0]) if whole else None, 0  # other formats lose the stamp when they are cut
    offset = file.seek(max(0, size - _REACH))
    return _PATTERN.search(file.read()), offset


def _seek_seal(file: BinaryIO) -> bytes:
    """Go to the seal, and give what belongs there: a digest of all the other bytes, then in a PNG the chunk's CRC."""
    found, offset = _find(file)
    if not found or not found["seal"]:
        return b""
    start, digest = offset + found.start("seal"), hashlib.sha256()
    in_png = found.string.endswith(_PNG_CHUNK, 0, found.start())
    for position, end in ((0, start), (start + (20 if in_png else 16), file.seek(0, 2))):
        file.seek(position)
        for block in range(position, end, 1 << 20):
            digest.update(file.read(min(1 << 20, end - block)))
    file.seek(start)
    seal = digest.hexdigest()[:16].encode()
    return seal + zlib.crc32(_PNG_CHUNK + found[0][:-16] + seal).to_bytes(4) if in_png else seal


def _append(file: BinaryIO, format: formats.Format, text: bytes) -> None:
    ending = 0
    if format is formats.JPEG:
        text, ending = b"\xff\xfe" + struct.pack(">H", len(text) + 2) + text, 2
    elif format is formats.PNG:
        text, ending = struct.pack(">I", len(_PNG_CHUNK + text) - 4) + _PNG_CHUNK + text + bytes(4), 12
    elif format is formats.AVIF:
        text = struct.pack(">I", len(text) + 8) + b"free" + text
    elif format is formats.WEBP:
        text = b"RDTL" + struct.pack("<I", len(text)) + text + bytes(len(text) % 2)
    position = file.seek(-ending, 2)
    last_bytes = file.read()
    file.seek(position)
    size = position + file.write(text + last_bytes)
    if format in (formats.WEBP, formats.BMP):  # their headers give the file's size
        file.seek(4 if format is formats.WEBP else 2)
        file.write(struct.pack("<I", size - 8 if format is formats.WEBP else size))
