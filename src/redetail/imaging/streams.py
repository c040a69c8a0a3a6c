"""PNG or PPM pictures that follow one another, as ffmpeg's `image2pipe` writes them."""

from collections.abc import Callable, Iterator
from typing import BinaryIO

from redetail.imaging.contents import Contents, Source, check_count, opened

_PIECE = 1 << 20


def split_stream(stream: BinaryIO) -> Iterator[bytes]:
    """The bytes of each picture, as soon as it is whole. A file of any other format comes in one piece."""
    taken = bytearray()

    def read(length: int) -> bytes:
        taken.extend(data := stream.read(length))
        return data

    def skip(length: int) -> None:
        while length > 0 and (data := read(min(length, _PIECE))):  # a header may claim any length
            length -= len(data)

    is_first = True
    while _pass_picture(read, skip):
        yield bytes(taken).lstrip()
        taken.clear()
        is_first = False
    rest = bytes(taken) + stream.read()
    if is_first or rest.lstrip().startswith((b"\x89P", b"P")):  # anything else is a trailer, such as a phone adds
        yield rest


def or_stream(read: Callable[[Source], Contents]) -> Callable[[Source], Contents]:
    """A reader that also takes a file with several pictures one after another."""

    def read_all(source: Source) -> Contents:
        with opened(source) as file:
            ends = [0]
            while _pass_picture(file.read, lambda length: file.seek(length, 1)):
                ends.append(file.tell())
                check_count(len(ends) - 1)
        if len(ends) <= 2:
            return read(source)

        def pieces() -> Iterator[Contents]:
            with opened(source) as file:
                yield from map(read, split_stream(file))

        sizes = [size for piece in pieces() for size in piece.sizes]
        return Contents(sizes, lambda: (picture for piece in pieces() for picture in piece.decode()), "stream")

    return read_all


def _pass_picture(read: Callable[[int], bytes], skip: Callable[[int], object]) -> bool:
    """Whether a picture whose length can be told lay ahead."""
    while (first := read(1)).isspace():
        pass
    magic = first + read(1)
    if magic == b"\x89P":
        skip(6)
        while len(head := read(8)) == 8:
            skip(int.from_bytes(head[:4]) + 4)
            if head[4:] == b"IEND":
                break
        return True
    if magic not in (b"P4", b"P5", b"P6"):
        return False
    width, height = _number(read), _number(read)
    row = (width + 7) // 8 if magic == b"P4" else width * (3 if magic == b"P6" else 1) * (1 + (_number(read) > 255))
    skip(min(row * height, 1 << 40))
    return True


def _number(read: Callable[[int], bytes]) -> int:
    digits = b""
    while (byte := read(1)) and len(digits) < 10:
        if byte == b"#":
            while read(1) not in b"\r\n":
                pass
        elif byte.isdigit():
            digits += byte
        elif digits or not byte.isspace():
            break
    return int(digits or 0)
