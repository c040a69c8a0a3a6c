"""Writes pictures that arrive in strips, so that memory need not hold them."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event
from typing import Self

import numpy as np
import pyvips

from redetail.errors import InputError
from redetail.files import atomic, scratch_of
from redetail.imaging.contents import Contents
from redetail.imaging.draft import DEFAULT_QUALITY, Draft, Writer
from redetail.imaging.fitting import fitted_colour, fitted_image, fitted_metadata, resampled
from redetail.imaging.formats import BY_SUFFIX, FORMATS, Format, output_format
from redetail.imaging.metadata import resized
from redetail.imaging.picture import Metadata, Picture, Pixels, Size
from redetail.imaging.read import Reel
from redetail.imaging.stamp import AID, Stamp, add_stamp
from redetail.imaging.vips import BAND_FORMATS, cause_of

_KINDS = {
    "still": "a single picture",
    "animation": "an animation",
    "pages": "several pages",
    "comic": "a comic's archive",
    "stream": "a stream of pictures",
}


@dataclass(frozen=True)
class Encoding:
    quality: int | None = None  # without it, WebP is lossless if its input was
    strip: bool = False
    stamp: Stamp | None = None
    dpi: float | None = None


def check_fits(path: Path, reel: Reel, sizes: Sequence[Size], format: Format | None = None) -> None:
    """Whether the format, by default that of `path`, can hold the reel's pictures at these sizes."""
    format = format or output_format(path.suffix)
    if not format.takes(reel.kind):
        able = " or ".join(other.suffixes[0][1:] for other in FORMATS if other.takes(reel.kind))
        raise InputError(f"{reel.name}: {format.name} cannot hold {_KINDS[reel.kind]}; use --format {able}")
    for (width, height), own in zip(sizes, _formats_in(format, reel.contents), strict=False):
        if max(width, height) > own.longest_side:
            limit = f"{own.name} holds at most {own.longest_side:,} pixels a side"
            remedy = "use a smaller scale" if reel.kind == "comic" else "use --format png or tif"
            raise InputError(f"{path}: it would be {width:,}×{height:,}, and {limit}; {remedy}")


def write_aid(path: Path, picture: Picture | Pixels) -> None:
    """A sheet, a map or the like. Its stamp keeps it from being taken for a photo when a folder is listed."""
    write_picture(path, picture if isinstance(picture, Picture) else Picture(picture), Encoding(stamp=AID))


def write_picture(
    path: Path, picture: Picture, encoding: Encoding | None = None, size: Size | None = None
) -> list[str]:
    """Gives the notes on what the format could not hold."""
    with naming_write_failures(path), atomic(path) as draft, Encoder(path, draft, encoding or Encoding()) as encoder:
        encoder.add(picture, [picture.pixels], size)
        encoder.finish()
    return encoder.notes


@contextmanager
def naming_write_failures(path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError as error:
        raise InputError(f"{path}: the program that was reading it has stopped") from error
    except (OSError, pyvips.Error) as error:
        raise InputError(
            f"{path}: cannot write it ({cause_of(error) or 'the encoder failed'}); check the folder and its free space"
        ) from error


class Encoder:
    """Fills `draft` while `drafting` `path`. As a context, it lets go of its files if it is never finished.

    A picture's raw strips wait on disk until the next is added, or until `finish`, which another thread may call.
    """

    def __init__(
        self, path: Path, draft: Path, encoding: Encoding, reel: Reel | None = None, format: Format | None = None
    ) -> None:
        self.path, self.draft, self.format = path, draft, format or output_format(path.suffix)
        self._encoding, self._contents = encoding, reel.contents if reel else Contents([], lambda: iter(()))
        self._formats, self._raw = _formats_in(self.format, self._contents), scratch_of(path, "raw")
        self._notes: list[str] = []
        self._cancelled, self._files = Event(), ExitStack()
        self._writer: Writer | None = None
        self._waiting: Draft | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._waiting = self._writer = None
        self._files.close()

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(self._notes))

    def add(self, original: Picture, strips: Iterable[Pixels], size: Size | None = None) -> None:
        """`strips` are the result, in the type and space of `original`. It is resampled to `size`."""
        self._write_waiting()
        format, encoding = next(self._formats), self._encoding
        original, strips = fitted_colour(original, strips, format, self._notes)
        image = resampled(self._spooled(strips), original, size)
        image = fitted_image(image, original, format, self._notes)
        image.set_progress(True)
        cancelled = self._cancelled
        image.signal_connect("eval", lambda running, _: running.set_kill(True) if cancelled.is_set() else None)

        metadata = Metadata(gain_map=original.metadata.gain_map) if encoding.strip else original.metadata
        metadata = resized(metadata, original.size, (image.width, image.height), encoding.dpi)
        metadata = fitted_metadata(metadata, format, self._notes)
        if encoding.dpi and "resolution" not in format.holds:
            self._notes.append(f"{format.name} has no place for a density")
        quality = encoding.quality or (DEFAULT_QUALITY if original.lossy else None)
        stamp = bytes(encoding.stamp) if encoding.stamp and format is self.format and not self._writer else b""
        self._waiting = Draft(image, original.space, metadata, quality, original.delay, stamp, self._notes, cancelled)

    def add_unchanged(self, original: Picture, strips: Iterable[Pixels]) -> None:
        self.add(original, strips)
        assert self._waiting
        self._waiting = replace(self._waiting, is_unchanged=not self._encoding.strip)

    def finish(self) -> None:
        with self:
            self._write_waiting()
            assert self._writer
            self._writer.finish()
        if self._encoding.stamp:
            add_stamp(self.draft, self.format.place_stamp, self._encoding.stamp)

    def cancel(self) -> None:
        self._cancelled.set()

    def _spooled(self, strips: Iterable[Pixels]) -> pyvips.Image:
        height = 0
        with self._raw.open("wb") as file:
            for strip in strips:
                file.write(np.ascontiguousarray(strip).data)
                height += len(strip)
        _, width, bands = strip.shape
        return pyvips.Image.rawload(os.fsencode(self._raw), width, height, bands, format=BAND_FORMATS[strip.dtype.name])

    def _write_waiting(self) -> None:
        if self._waiting:
            if not self._writer:
                self._writer = self.format.writer(self._files.enter_context(self.draft.open("w+b")), self._contents)
            self._writer.add(self._waiting)
            self._waiting = None
        if self._cancelled.is_set():
            raise InputError(f"{self.path}: cancelled")


def _formats_in(format: Format, contents: Contents) -> Iterator[Format]:
    """Of each picture in turn. A comic's pages keep their own."""
    yield from (BY_SUFFIX[suffix] for suffix in contents.members.values())
    while True:
        yield format
