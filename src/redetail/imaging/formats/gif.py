"""GIF. It is written so that neither palettes nor dithering make what stands still flicker."""

import struct
import tempfile
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyvips
from PIL import Image
from PIL.GifImagePlugin import getdata
from PIL.PngImagePlugin import PngImageFile

from redetail.imaging.arrays import to_pillow
from redetail.imaging.contents import Contents, Source, check_count, opened
from redetail.imaging.decoding import animation, to_picture
from redetail.imaging.draft import Draft, box_around
from redetail.imaging.picture import Metadata, Pixels
from redetail.imaging.vips import field, from_array, load, to_array

_KEPT, _CLEARED = 1, 2  # what becomes of a frame when the next is drawn
_SLIGHT = 2  # levels: a smaller change than a palette's own error is not drawn
_SAMPLES = 1 << 18  # pixels from which one palette for all frames is chosen
_CLEAR = 255  # the index of transparency


def read(source: Source) -> Contents:
    with opened(source) as file:
        metadata = Metadata(comments=_comments_in(file))
    header = load("gif", source)
    delays = field(header, "delay", [0] * field(header, "n-pages", 1))
    size = width, height = header.width, header.height

    def frames() -> Iterator[Pixels]:
        stack = load("gif", source, n=-1)  # one below the other
        region = pyvips.Region.new(stack if stack.hasalpha() else stack.addalpha())
        for index in range(len(delays)):
            yield np.frombuffer(region.fetch(0, index * height, *size), np.uint8).reshape(height, width, 4)

    return animation(frames, lambda: to_picture(load("gif", source), metadata), size, delays, field(header, "loop", 0))


def save(draft: Draft, file: BinaryIO) -> None:
    file.write(_head(draft, plays=1))
    pixels = _hard(draft)
    image = _quantised(pixels, dither=1) if _own_colours(pixels) is None else _indexed(pixels, _palette_for(pixels))
    _write_frame(file, image, (0, 0), 0, _KEPT)
    file.write(b";")


class Frames:
    """Each frame is drawn over the last, only where it differs, with a palette of its own.

    But only wiping a frame makes pixels clear again. Where that is needed, all frames are drawn whole, with one
    palette. So they wait on disk until the last has come.
    """

    def __init__(self, file: BinaryIO, contents: Contents) -> None:
        self._file, self._contents = file, contents
        self._waiting = tempfile.TemporaryFile(dir=Path(file.name).parent)  # noqa: SIM115
        self._delays: list[int] = []
        self._samples: list[Pixels] = []
        self._shown: Pixels | None = None
        self._wipes = False

    def add(self, draft: Draft) -> None:
        pixels = _hard(draft)
        if self._shown is None:
            self._file.write(_head(draft, self._contents.plays))
            self._shown = np.zeros_like(pixels)
        changed = (np.maximum(pixels, self._shown) - np.minimum(pixels, self._shown) > _SLIGHT).any(2)
        self._wipes |= not pixels[changed, 3].all()
        self._shown[changed] = pixels[changed]
        drawn, share = pixels[changed & (pixels[..., 3] > 0)], _SAMPLES // len(self._contents.sizes)
        self._samples.append(np.random.default_rng(0).choice(drawn, min(share, len(drawn)), replace=False))
        np.save(self._waiting, self._shown)
        self._delays.append(draft.delay)

    def finish(self) -> None:
        with self._waiting:
            self._waiting.seek(0)
            frames = (np.load(self._waiting) for _ in self._delays)
            drawn = _whole(frames, np.concatenate(self._samples)) if self._wipes else _differences(frames)
            for (image, place), delay in zip(drawn, self._delays, strict=True):
                _write_frame(self._file, image, place, delay, _CLEARED if self._wipes else _KEPT)
        self._file.write(b";")


def _comments_in(file: BinaryIO) -> tuple[bytes, ...]:
    """This walks the whole file, since libvips passes over a cut, and would give the frames before it."""

    def take(length: int) -> bytes:
        if len(data := file.read(length)) < length:
            raise EOFError("it ends within a frame")
        return data

    def pass_palette(flags: int) -> None:
        take(flags >> 7 and 6 << (flags & 7))

    pass_palette(take(13)[10])
    comments, frames = [], 0
    while (kind := file.read(1)) in (b"!", b","):
        if kind == b",":
            pass_palette(take(9)[8])
            check_count(frames := frames + 1)
        label = take(1)
        pieces = list(iter(lambda: take(take(1)[0]), b""))
        if kind + label == b"!\xfe":
            comments.append(b"".join(pieces))
    return tuple(comments)


def _differences(frames: Iterator[Pixels]) -> Iterator[tuple[Image.Image, tuple[int, int]]]:
    last = None
    for pixels in frames:
        changed = np.ones(pixels.shape[:2], bool) if last is None else (pixels != last).any(2)
        box = rows, columns = box_around(changed)
        part, last = pixels[box] * changed[box][..., None], pixels
        yield _indexed(part, _palette_for(part)), (columns.start, rows.start)


def _whole(frames: Iterator[Pixels], samples: Pixels) -> Iterator[tuple[Image.Image, tuple[int, int]]]:
    palette = _palette_for(samples[:, None])
    return ((_indexed(pixels, palette), (0, 0)) for pixels in frames)


def _own_colours(pixels: Pixels) -> Pixels | None:
    """The opaque ones, if they fit in a palette."""
    found = to_pillow(pixels).getcolors(256) or []
    colours = [colour[:3] for _, colour in found if colour[3]]  # type: ignore[index]
    return np.array(colours or [(0, 0, 0)], np.uint8) if found and len(colours) <= _CLEAR else None


def _palette_for(pixels: Pixels) -> Pixels:
    if (own := _own_colours(pixels)) is not None:
        return own
    visible = np.vstack([pixels[pixels[..., 3] > 0], np.zeros((1, 4), np.uint8)])  # with a place for transparency
    chosen = np.array(
        _quantised(np.resize(visible, (-(-len(visible) // 256), 256, 4)), dither=0).convert("RGBA")
    ).reshape(-1, 4)
    return np.unique(chosen.view(np.uint32)[chosen[:, 3] > 0])[:_CLEAR, None].view(np.uint8)[:, :3]


def _indexed(pixels: Pixels, palette: Pixels) -> Image.Image:
    """Each colour always becomes the same one, the nearest."""
    colours, places = np.unique(pixels.view(np.uint32), return_inverse=True)
    colours, choices = colours[:, None].view(np.uint8), palette.astype(np.float32)
    parts = np.array_split(colours[:, :3].astype(np.float32), len(colours) // 4096 + 1)
    nearest = np.concatenate([((choices**2).sum(1) - 2 * part @ choices.T).argmin(1) for part in parts])
    image = Image.fromarray(np.where(colours[:, 3], nearest, _CLEAR).astype(np.uint8)[places].reshape(pixels.shape[:2]))
    image.putpalette(palette.tobytes().ljust(768, b"\0"))
    if not colours[:, 3].all():
        image.info["transparency"] = _CLEAR
    return image


def _hard(draft: Draft) -> Pixels:
    """RGBA, in which each pixel is opaque, or else all 0."""
    image = draft.image.colourspace("srgb")
    if not image.hasalpha():
        return to_array(image.addalpha())
    return to_array((image[3] >= 128).ifthenelse(image[:3].bandjoin(255), 0))


def _quantised(pixels: Pixels, dither: float) -> Image.Image:
    """libvips chooses far better colours than Pillow does."""
    return PngImageFile(
        BytesIO(from_array(pixels).pngsave_buffer(palette=True, dither=dither, bitdepth=8, compression=1))
    )


def _head(draft: Draft, plays: int) -> bytes:
    draft.notes.append("GIF holds 256 colours a frame, and no partial transparency; --format png keeps them all")
    head = b"GIF89a" + struct.pack("<2H3B", draft.image.width, draft.image.height, 0x70, 0, 0)
    if plays != 1:  # the number is of repeats
        head += b"!\xff\x0bNETSCAPE2.0\3\1" + struct.pack("<HB", min(max(0, plays - 1), 0xFFFF), 0)
    for comment in draft.metadata.comments:
        pieces = (comment[start : start + 255] for start in range(0, len(comment), 255))
        head += b"!\xfe" + b"".join(bytes([len(piece)]) + piece for piece in pieces) + b"\0"
    return head


def _write_frame(file: BinaryIO, image: Image.Image, place: tuple[int, int], delay: int, disposal: int) -> None:
    clear = image.info.get("transparency")  # an index, or the alpha of each
    clear = clear.find(0) if isinstance(clear, bytes) else clear
    options = {"transparency": clear} if clear not in (None, -1) else {}
    duration = min(round(delay, -1), 10 * 0xFFFF)
    file.writelines(getdata(image, place, duration=duration, disposal=disposal, include_color_table=True, **options))
