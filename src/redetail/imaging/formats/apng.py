"""Animated PNG. Each frame is decoded as a PNG of its own, since Pillow would cut 16 bits to 8."""

import struct
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from typing import BinaryIO

import numpy as np

from redetail.imaging.contents import Contents, Source, check_count
from redetail.imaging.decoding import animation
from redetail.imaging.draft import Draft, box_around
from redetail.imaging.formats import png
from redetail.imaging.picture import Picture, Pixels
from redetail.imaging.vips import from_array, load, to_array

# A number, the width, height, left and top, the delay as a fraction of a second, the disposal and the blending.
_CONTROL = struct.Struct(">5I2H2B")
_CLEARED, _PUT_BACK = 1, 2


def read(source: Source) -> Contents:
    """Any PNG."""
    cover = png.read(source)
    counts = next((data for _, data in png.chunks_in(source, [b"acTL"])), None)
    if counts is None:
        return cover
    count, plays = struct.unpack(">2I", counts)
    check_count(count)
    times = (_CONTROL.unpack(data)[5:7] for _, data in png.chunks_in(source, [b"fcTL"]))
    delays = [round(1000 * time / (unit or 100)) for time, unit in times]
    if not count or len(delays) != count:
        raise EOFError("some of its frames are missing")

    def template() -> Picture:
        is_frame = next(png.chunks_in(source, (b"fcTL", b"IDAT")))[0] == b"fcTL"
        notes = [] if is_frame else ["its cover picture, which is no part of the animation, was left out"]
        return next(cover.decode()).noting(*notes)

    return animation(lambda: _composed(source), template, cover.sizes[0], delays, plays)


class Frames:
    """Each frame holds only the box in which it differs from the last."""

    def __init__(self, file: BinaryIO, contents: Contents) -> None:
        self._file, self._contents = file, contents
        self._shown: Pixels | None = None
        self._chunks = 0

    def add(self, draft: Draft) -> None:
        last, pixels = self._shown, to_array(draft.image)
        if last is None:
            counts = struct.pack(">2I", len(self._contents.sizes), self._contents.plays)
            self._file.write(png.head_of(draft) + png.chunk(b"acTL", counts))
        rows, columns = box_around(np.ones(pixels.shape[:2], bool) if last is None else (pixels != last).any(2))
        part, delay = from_array(pixels[rows, columns]), Fraction(draft.delay, 1000)
        if delay.numerator > 0xFFFF:
            delay = Fraction(min(0xFFFF, round(delay)))
        place = part.width, part.height, columns.start, rows.start
        self._file.write(png.chunk(b"fcTL", _CONTROL.pack(self._number(), *place, *delay.as_integer_ratio(), 0, 0)))
        for piece in png.deflated(replace(draft, image=part)):
            numbered = (b"IDAT", piece) if last is None else (b"fdAT", self._number().to_bytes(4) + piece)
            self._file.write(png.chunk(*numbered))
        self._shown = pixels

    def finish(self) -> None:
        self._file.write(png.chunk(b"IEND"))

    def _number(self) -> int:
        self._chunks += 1
        return self._chunks - 1


def _composed(source: Source) -> Iterator[Pixels]:
    """Each whole frame, with alpha. The next is drawn on the same array."""
    shared = dict(png.chunks_in(source, (b"IHDR", b"PLTE", b"tRNS")))
    header, canvas = shared.pop(b"IHDR"), None
    full_width, full_height = struct.unpack_from(">2I", header)
    for control, data in _stored(source):
        _, width, height, left, top, _, _, disposal, blends = _CONTROL.unpack(control)
        if left + width > full_width or top + height > full_height:
            raise ValueError("a frame lies outside it")
        chunks = {b"IHDR": control[4:12] + header[8:], **shared, b"IDAT": data, b"IEND": b""}
        image = load("png", png.SIGNATURE + b"".join(png.chunk(*each) for each in chunks.items()), unlimited=True)
        part = to_array(image if image.hasalpha() else image.addalpha())
        canvas = np.zeros((full_height, full_width, part.shape[2]), part.dtype) if canvas is None else canvas
        place = canvas[top : top + height, left : left + width]
        before = place.copy()
        place[:] = _over(part, before) if blends else part
        yield canvas
        if disposal in (_CLEARED, _PUT_BACK):
            place[:] = before if disposal == _PUT_BACK else 0


def _stored(source: Source) -> Iterator[tuple[bytes, bytes]]:
    """Each frame's control chunk and deflated pixels."""
    control, pieces = b"", list[bytes]()
    for kind, data in png.chunks_in(source, (b"fcTL", b"IDAT", b"fdAT")):
        if kind != b"fcTL":
            pieces.append(data if kind == b"IDAT" else data[4:])
            continue
        if control:
            yield control, b"".join(pieces)
        control, pieces = data, []
    yield control, b"".join(pieces)


def _over(top: Pixels, bottom: Pixels) -> Pixels:
    peak = np.float32(np.iinfo(top.dtype).max)
    own = top[..., -1:] / peak
    alpha = own + bottom[..., -1:] / peak * (1 - own)
    colour = (top[..., :-1] * own + bottom[..., :-1] * (alpha - own)) / alpha.clip(1e-9)
    return np.dstack([colour, alpha * peak]).round().astype(top.dtype)
