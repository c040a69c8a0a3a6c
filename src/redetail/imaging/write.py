"""Writes an image that arrives in strips, so that memory need not hold it."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyvips
from numpy.typing import NDArray

from redetail.errors import InputError
from redetail.files import atomic, scratch_of
from redetail.imaging import formats, xmp
from redetail.imaging.metadata import with_fields
from redetail.imaging.photo import SCREEN_RESOLUTION, Photo
from redetail.imaging.savers import Draft
from redetail.imaging.stamp import AID, Stamp, add_stamp
from redetail.imaging.vips import BAND_FORMATS, cause_of, interpreted


@dataclass(frozen=True)
class Encoding:
    quality: int | None = None  # WebP is lossless unless this is given
    strip: bool = False
    size: tuple[int, int] | None = None  # width and height to resample to
    stamp: Stamp | None = None
    dpi: float | None = None


def check_fits(path: Path, width: int, height: int) -> None:
    format = formats.output_format(path.suffix)
    if max(width, height) > format.longest_side:
        limit = f"{format.name} holds at most {format.longest_side:,} pixels a side"
        raise InputError(f"{path}: it would be {width:,}×{height:,}, and {limit}; use --format png or tif")


def write_aid(path: Path, picture: Photo | NDArray[Any]) -> None:
    """A sheet, a map or the like. Its stamp keeps it from being taken for a photo when a folder is listed."""
    write_photo(path, picture if isinstance(picture, Photo) else Photo(picture), Encoding(stamp=AID))


def write_photo(path: Path, photo: Photo, encoding: Encoding) -> None:
    with naming_write_failures(path), atomic(path) as draft:
        encoder = Encoder(path, photo, encoding)
        encoder.spool([photo.pixels])
        encoder.encode(draft)


@contextmanager
def naming_write_failures(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, pyvips.Error) as error:
        raise InputError(
            f"{path}: cannot write it ({cause_of(error) or 'the encoder failed'}); check the folder and its free space"
        ) from error


class Encoder:
    """For use while `drafting` `path`: `spool` puts raw strips on disk, and `encode` streams them into the draft."""

    def __init__(self, path: Path, original: Photo, encoding: Encoding) -> None:
        self.path, self.original, self.encoding = path, original, encoding
        self.format = formats.output_format(path.suffix)
        self.notes: list[str] = []
        self._raw = scratch_of(path, "raw")
        self._width = self._height = 0
        self._cancelled = False

    def spool(self, strips: Iterable[NDArray[Any]]) -> None:
        with self._raw.open("wb") as file:
            for strip in strips:
                file.write(np.ascontiguousarray(strip).data)
                self._width, self._height = strip.shape[1], self._height + len(strip)

    def encode(self, draft: Path) -> None:
        assert self.format.save
        self.format.save(self._draft(self._finished_image(), draft))
        if self._cancelled:
            raise InputError(f"{self.path}: cancelled")
        if self.encoding.stamp:
            add_stamp(draft, self.format.place_stamp, self.encoding.stamp)

    def cancel(self) -> None:
        self._cancelled = True

    def _finished_image(self) -> pyvips.Image:
        pixels, format = self.original.pixels, self.format
        bands, band_format = pixels.shape[2], BAND_FORMATS[pixels.dtype.name]
        peak = {"uchar": 255, "ushort": 65535, "float": 1}[band_format]
        has_alpha = bands in (2, 4)
        image = pyvips.Image.rawload(os.fsencode(self._raw), self._width, self._height, bands, format=band_format)
        if self.encoding.size not in (None, (self._width, self._height)):
            image = _resampled(interpreted(image), self.encoding.size, peak if has_alpha else None)
        if has_alpha and not format.alpha:
            image = image.flatten(background=peak, max_alpha=peak)
            self.notes.append(f"{format.name} has no transparency, so it was flattened onto white")
        if pixels.itemsize * 8 > format.depth:
            band_format, lower_peak = ("uchar", 255) if format.depth == 8 else ("ushort", 65535)
            image = image * (lower_peak / peak)
            if peak == 1 and pixels.max() > 1:
                self.notes.append(f"{format.name} cannot hold values above 1, so they were clipped; TIFF keeps them")
            self.notes.append(
                f"{format.name} cannot hold {pixels.itemsize * 8} bits, so it was written in {format.depth}"
            )
        if image.format != band_format:
            image = (image + 0.5).cast(band_format)
        if not format.metadata and "icc-profile-data" in self.original.fields:
            image = with_fields(interpreted(image), self.original.fields, strip=True)
            image = image.icc_transform("srgb", embedded=True, depth=16 if band_format == "ushort" else 8)
            self.notes.append(f"{format.name} has no colour profile, so it was converted to sRGB")
        across, down = SCREEN_RESOLUTION if self.encoding.strip else self.original.resolution
        image = with_fields(interpreted(image), self.original.fields, self.encoding.strip)
        if self.encoding.dpi:
            across = down = self.encoding.dpi / 25.4
            image.set_type(pyvips.GValue.gstr_type, "resolution-unit", "in")
        image = image.copy(xres=across, yres=down)
        image.set_progress(True)
        image.signal_connect("eval", lambda running, _: running.set_kill(True) if self._cancelled else None)
        return image

    def _draft(self, image: pyvips.Image, path: Path) -> Draft:
        original, encoding = self.original, self.encoding
        fields = {} if encoding.strip else original.fields
        exif, packet, iptc = (fields.get(f"{name}-data", (0, b""))[1] for name in ("exif", "xmp", "iptc"))
        packets = [
            xmp.resized(x, image.width, image.height) for x in (xmp.joined(packet, original.extended_xmp), packet)
        ]
        whole, short = (xmp.with_density(x, encoding.dpi) if encoding.dpi else x for x in packets)
        has_metadata = bool(fields.keys() - {"icc-profile-data"} or encoding.dpi)
        stamp = bytes(encoding.stamp) if encoding.stamp else b""
        settings = encoding.quality, encoding.dpi, encoding.strip, has_metadata
        return Draft(path, image, *settings, exif, whole, short, iptc, stamp, self.notes)


def _resampled(image: pyvips.Image, size: tuple[int, int] | None, alpha_peak: int | None) -> pyvips.Image:
    assert size is not None
    if alpha_peak:
        image = image.premultiply(max_alpha=alpha_peak)
    image = image.resize(size[0] / image.width, vscale=size[1] / image.height, kernel="lanczos3", gap=0)
    return image.unpremultiply(max_alpha=alpha_peak) if alpha_peak else image
