"""What a format's reader takes and gives."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import BinaryIO, Literal

from redetail.errors import InputError
from redetail.imaging.picture import Picture, Size

MAX_FRAMES = 10_000

Source = Path | bytes
Kind = Literal["still", "animation", "pages", "comic", "stream"]


@dataclass(frozen=True)
class Contents:
    """What is known of a file before any pixel is decoded."""

    sizes: Sequence[Size]  # of each picture, upright
    decode: Callable[[], Iterator[Picture]]
    kind: Kind = "still"
    lossy: bool = False
    plays: int = 0  # how often an animation is shown; 0 is for ever
    archive: Source = b""  # the comic itself, whose other members are copied
    members: Mapping[int, str] = field(default_factory=dict)  # each picture's place in it, and its format's suffix


def still(size: Size, decode: Callable[[], Picture], lossy: bool = False) -> Contents:
    return Contents([size], lambda: iter([decode()]), lossy=lossy)


def opened(source: Source) -> BinaryIO:
    return BytesIO(source) if isinstance(source, bytes) else source.open("rb")


def whole(source: Source) -> bytes:
    return source if isinstance(source, bytes) else source.read_bytes()


def check_count(pictures: int) -> None:
    if pictures > MAX_FRAMES:
        raise InputError(f"it holds over {MAX_FRAMES:,} pictures, which is the limit; split it into shorter files")
