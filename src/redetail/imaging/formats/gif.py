"""GIF. It is written so that neither palettes nor dithering make what stands still flicker."""

import struct
import tempfile
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image
from PIL.GifImagePlugin import GifImageFile, getdata
from PIL.PngImagePlugin import PngImageFile

from redetail.imaging.arrays import to_pillow
from redetail.imaging.contents import Contents, Source, check_count, opened
from redetail.imaging.decoding import stacked_frames
from redetail.imaging.draft import Draft, box_around
from redetail.imaging.picture import Metadata, Pixels
from redetail.imaging.vips import field, from_array, load, to_array

_KEPT, _CLEARED = 1, 2  # what becomes of a frame when the next is drawn
_SLIGHT = 2  # levels: a smaller change than a palette's own error is not drawn
_SAMPLES = 1 << 18  # pixels from which one palette for all frames is chosen
_CLEAR = 255  # the index of transparency in that palette


def read(source: Source) -> Contents:
    header = load("gif", source)
    count = field(header, "n-pages", 1)
    check_count(count)
    with opened(source) as file:
        comment = GifImageFile(file).info.get("comment")
    metadata, delays = Metadata(comments=(comment,) if comment else ()), field(header, "delay", [0] * count)
    return stacked_frames(lambda: load("gif", source, n=-1), metadata, delays, field(header, "loop", 0))


def save(draft: Draft, file: BinaryIO) -> None:
    file.write(_head(draft, plays=1))
    _write_frame(file, _quantised(_hard(draft), dither=1), (0, 0), 0, _KEPT)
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


def _differences(frames: Iterator[Pixels]) -> Iterator[tuple[Image.Image, tuple[int, int]]]:
    last = None
    for pixels in frames:
        changed = np.ones(pixels.shape[:2], bool) if last is None else (pixels != last).any(2)
        box = rows, columns = box_around(changed)
        yield _quantised(pixels[box] * changed[box][..., None], dither=0), (columns.start, rows.start)
        last = pixels


def _whole(frames: Iterator[Pixels], samples: Pixels) -> Iterator[tuple[Image.Image, tuple[int, int]]]:
    chosen = np.array(_quantised(np.vstack([samples, np.zeros((1, 4), np.uint8)])[:, None], dither=0).convert("RGBA"))
    palette = np.unique(chosen[chosen[..., 3] > 0, :3], axis=0).astype(np.float32)
    for pixels in frames:
        colours, places = np.unique(pixels.view(np.uint32), return_inverse=True)
        colours = colours[:, None].view(np.uint8)
        parts = np.array_split(colours[:, :3].astype(np.float32), len(colours) // 4096 + 1)
        nearest = np.concatenate([((palette**2).sum(1) - 2 * part @ palette.T).argmin(1) for part in parts])
        image = to_pillow(
            np.where(colours[:, 3], nearest, _CLEAR).astype(np.uint8)[places].reshape(*pixels.shape[:2], 1)
        )
        image.putpalette(palette.astype(np.uint8).tobytes().ljust(768, b"\0"))
        image.info["transparency"] = _CLEAR
        yield image, (0, 0)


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
