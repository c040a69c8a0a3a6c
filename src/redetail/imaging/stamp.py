"""A line in each output that says what it was made from, and shows whether the file has changed since.

Since it is part of the file, it is written atomically with it and needs no ledger for shards to share. It lies in the
first or last bytes, where each format allows a comment.
"""

import hashlib
import re
import struct
import zlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

VERSION = 3

Placement = Callable[[BinaryIO, bytes], object]

_PATTERN = re.compile(
    rb"redetail stamp (?P<version>[123])(?P<fields>(?: (?!seal)\w+=[\w.]*)+)(?: seal=(?P<seal>\w{16}))?"
)
_PPM_HEADER = re.compile(rb"P([56])\n#.*\n(\d+) (\d+)\n(\d+)\n")
_PNG_CHUNK = b"tEXtredetail\0"
_REACH = 512  # bytes


@dataclass(frozen=True)
class Stamp:
    """Digests, in hexadecimal. Version 1 has only the first three, and version 2 the first four."""

    name: str = ""  # of the input's name
    input: str = ""  # of its bytes
    settings: str = ""
    shot: str = ""  # of its camera and time of capture, if it has them
    needs: tuple[str, ...] = ()  # of the other files that shaped it: weights, references, a mask
    in_place: tuple[str, ...] = ()  # the tasks that have replaced this file under its own name
    aid: bool = False  # it is a sheet, a map or the like, and no photo
    version: int = VERSION

    def __bytes__(self) -> bytes:
        """The seal is blank until the whole file is there."""
        values = {
            "name": self.name, "input": self.input, "settings": self.settings, "shot": self.shot,
            "needs": ".".join(self.needs), "in_place": ".".join(self.in_place), "aid": "yes" * self.aid,
            "seal": "0" * 16,
        }  # fmt: skip
        return " ".join(
            [f"redetail stamp {VERSION}", *(f"{key}={text}" for key, text in values.items() if text)]
        ).encode()


AID = Stamp(aid=True)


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
    values = defaultdict(str, re.findall(r"(\w+)=(\S*)", found["fields"].decode()))
    needs, in_place = (tuple(filter(None, values[key].split("."))) for key in ("needs", "in_place"))
    digests = values["name"], values["input"], values["settings"], values["shot"]
    return Stamp(*digests, needs, in_place, bool(values["aid"]), int(found["version"]))


def is_unedited(path: Path) -> bool:
    """Whether every byte is as redetail wrote it. Unlike `read_stamp`, this reads the whole file."""
    with path.open("rb") as file:
        seal = _seek_seal(file)
        return bool(seal) and file.read(len(seal)) == seal


def add_stamp(path: Path, place: Placement, stamp: Stamp) -> None:
    with path.open("r+b") as file:
        place(file, bytes(stamp))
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
    has_crc = found.string.endswith(_PNG_CHUNK, 0, found.start())
    for position, end in ((0, start), (start + (20 if has_crc else 16), file.seek(0, 2))):
        file.seek(position)
        for block in range(position, end, 1 << 20):
            digest.update(file.read(min(1 << 20, end - block)))
    file.seek(start)
    seal = digest.hexdigest()[:16].encode()
    return seal + zlib.crc32(_PNG_CHUNK + found[0][:-16] + seal).to_bytes(4) if has_crc else seal


def at_end(file: BinaryIO, text: bytes, ending: int = 0) -> int:
    """Before the last `ending` bytes. Gives the file's new size."""
    position = file.seek(-ending, 2)
    last_bytes = file.read()
    file.seek(position)
    return position + file.write(text + last_bytes)


def in_jpeg(file: BinaryIO, text: bytes) -> None:
    at_end(file, b"\xff\xfe" + struct.pack(">H", len(text) + 2) + text, 2)


def in_png(file: BinaryIO, text: bytes) -> None:
    at_end(file, struct.pack(">I", len(_PNG_CHUNK + text) - 4) + _PNG_CHUNK + text + bytes(4), 12)


def in_avif(file: BinaryIO, text: bytes) -> None:
    at_end(file, struct.pack(">I", len(text) + 8) + b"free" + text)


def in_webp(file: BinaryIO, text: bytes) -> None:
    size = at_end(file, b"RDTL" + struct.pack("<I", len(text)) + text + bytes(len(text) % 2))
    file.seek(4)
    file.write(struct.pack("<I", size - 8))


def in_bmp(file: BinaryIO, text: bytes) -> None:
    size = at_end(file, text)
    file.seek(2)
    file.write(struct.pack("<I", size))


def in_zip(file: BinaryIO, text: bytes) -> None:
    """As the archive's comment. One that it has already may be a comic's details in JSON, and is only followed."""
    file.seek(-22, 2)
    if file.read(20).startswith(b"PK\5\6"):  # the last record, with nothing after the comment's length
        file.write(struct.pack("<H", len(text)))
    at_end(file, text)


def in_header(file: BinaryIO, text: bytes) -> None:
    """Where the saver has put it already."""
