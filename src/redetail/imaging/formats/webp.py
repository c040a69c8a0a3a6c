"""WebP. libvips codes the pixels. Its own container would lose long EXIF, merge frames and hold them all in memory."""

import struct
from collections.abc import Iterator
from dataclasses import replace
from io import BytesIO
from typing import BinaryIO

import numpy as np
import pyvips
from PIL import ImageSequence
from PIL.WebPImagePlugin import WebPImageFile

from redetail.imaging.contents import Contents, Source, check_count, opened, still
from redetail.imaging.decoding import animation, to_picture
from redetail.imaging.draft import DEFAULT_QUALITY, Draft, box_around
from redetail.imaging.metadata import exif_with_resolution, from_blocks, upright_size
from redetail.imaging.picture import Picture, Pixels
from redetail.imaging.vips import from_array, load, to_array

_PIXELS = b"ALPH", b"VP8 ", b"VP8L"
_FRAME_HEAD = 16  # bytes: left, top, width, height and delay in three each, then flags
_REPLACES = 2  # the flag of a frame that is not blended with the last


def read(source: Source) -> Contents:
    blocks, delays, lossy = {}, [], False
    with opened(source) as file:
        for kind, length in _chunks(file):
            if kind in (b"EXIF", b"XMP ", b"ANIM"):
                blocks[kind] = file.read(length)
            elif kind == b"ANMF":
                head = file.read(_FRAME_HEAD + 4)
                kind = head[_FRAME_HEAD:]
                delays.append(int.from_bytes(head[12:15], "little"))
                check_count(len(delays))
            lossy |= kind in (b"ALPH", b"VP8 ")
    metadata = from_blocks(blocks.get(b"EXIF"), blocks.get(b"XMP "))
    header = load("webp", source)
    size = upright_size(header.width, header.height, metadata)

    def first() -> Picture:
        return to_picture(load("webp", source), metadata)

    def frames() -> Iterator[Pixels]:  # libvips would decode them all at once
        with opened(source) as file:
            yield from (np.array(frame.convert("RGBA")) for frame in ImageSequence.Iterator(WebPImageFile(file)))

    if not delays:
        return still(size, first, lossy)
    return replace(animation(frames, first, size, delays, int.from_bytes(blocks[b"ANIM"][4:6], "little")), lossy=lossy)


def save(draft: Draft, file: BinaryIO) -> None:
    file.write(_head(draft, is_animated=False) + _coded(draft.image, draft.quality))
    _end(file, _tail(draft))


class Frames:
    """Each frame holds only what differs from the last, so that what stands still is not coded anew."""

    def __init__(self, file: BinaryIO, contents: Contents) -> None:
        self._file, self._plays, self._tail = file, min(contents.plays, 0xFFFF), b""
        self._shown: Pixels | None = None

    def add(self, draft: Draft) -> None:
        last, pixels = self._shown, to_array(draft.image)
        if last is None:
            self._file.write(_head(draft, is_animated=True) + _chunk(b"ANIM", struct.pack("<IH", 0, self._plays)))
            self._tail = _tail(draft)
        changed = np.ones(pixels.shape[:2], bool) if last is None else (pixels != last).any(2)
        box = rows, columns = box_around(changed, 2)
        part, flags, quality = pixels[box], _REPLACES, draft.quality
        has_alpha = part.shape[2] in (2, 4)
        if last is not None and quality and (not has_alpha or part[changed[box], -1].min(initial=255) == 255):
            part, flags = np.dstack([part[..., :-1] if has_alpha else part, changed[box] * np.uint8(255)]), 0
        numbers = columns.start // 2, rows.start // 2, part.shape[1] - 1, len(part) - 1, min(draft.delay, 0xFFFFFF)
        head = b"".join(number.to_bytes(3, "little") for number in numbers) + bytes([flags])
        self._file.write(_chunk(b"ANMF", head + _coded(from_array(part), quality)))
        self._shown = pixels

    def finish(self) -> None:
        _end(self._file, self._tail)


def _chunks(file: BinaryIO) -> Iterator[tuple[bytes, int]]:
    """Each one's kind and length, with the file at its data."""
    size = file.seek(0, 2)
    file.seek(12)
    while len(head := file.read(8)) == 8:
        length, start = int.from_bytes(head[4:], "little"), file.tell()
        yield head[:4], min(length, size - start)
        file.seek(start + length + length % 2)


def _chunk(kind: bytes, data: bytes) -> bytes:
    return data and kind + struct.pack("<I", len(data)) + data + bytes(len(data) % 2)


def _coded(image: pyvips.Image, quality: int | None) -> bytes:
    options = {"Q": quality or DEFAULT_QUALITY, "lossless": quality is None, "smart_subsample": True, "effort": 2}
    file = BytesIO(image.webpsave_buffer(exact=True, keep="none", **options))
    return b"".join(_chunk(kind, file.read(length)) for kind, length in _chunks(file) if kind in _PIXELS)


def _head(draft: Draft, is_animated: bool) -> bytes:
    image, profile = draft.image, draft.space.profile
    parts = profile, image.bands in (2, 4), exif_with_resolution(draft.metadata), draft.metadata.xmp, is_animated
    flags = sum(0x20 >> bit for bit, part in enumerate(parts) if part)
    size = (image.width - 1).to_bytes(3, "little") + (image.height - 1).to_bytes(3, "little")
    return b"RIFF\0\0\0\0WEBP" + _chunk(b"VP8X", struct.pack("<I", flags) + size) + _chunk(b"ICCP", profile)


def _tail(draft: Draft) -> bytes:
    return _chunk(b"EXIF", exif_with_resolution(draft.metadata)) + _chunk(b"XMP ", draft.whole_xmp)


def _end(file: BinaryIO, tail: bytes) -> None:
    file.write(tail)
    length = file.tell() - 8
    file.seek(4)
    file.write(struct.pack("<I", length))
