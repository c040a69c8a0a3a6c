"""Writes an image that arrives in strips, so that memory need not hold it."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyvips
from numpy.typing import NDArray
from PIL import Image

from redetail.errors import InputError
from redetail.files import atomic, scratch_of
from redetail.imaging import formats
from redetail.imaging.exif import MAKER_NOTE_LOST, append_metadata, has_pinned_note, insert_in_jpeg
from redetail.imaging.metadata import with_fields
from redetail.imaging.photo import SCREEN_RESOLUTION, Photo
from redetail.imaging.stamp import Stamp, add_stamp
from redetail.imaging.vips import BAND_FORMATS, cause_of, interpreted, to_array

DEFAULT_QUALITY = 95
_JPEG_SEGMENT = 60_000
_LONGEST_EXIF = 65_533
_ALL_BUT_EXIF = "xmp:iptc:icc:other"
_CLASSIC_TIFF_BYTES = 3_900_000_000


@dataclass(frozen=True)
class Encoding:
    quality: int | None = None  # WebP is lossless unless this is given
    strip: bool = False
    size: tuple[int, int] | None = None  # width and height to resample to
    stamp: Stamp | None = None


def check_fits(path: Path, width: int, height: int) -> None:
    format = formats.output_format(path.suffix)
    if max(width, height) > format.longest_side:
        limit = f"{format.name} holds at most {format.longest_side:,} pixels a side"
        raise InputError(f"{path}: it would be {width:,}×{height:,}, and {limit}; use --format png or tif")


def write_pixels(path: Path, pixels: NDArray[Any]) -> None:
    write_photo(path, Photo(pixels), Encoding())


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
        raise InputError(f"{path}: cannot write it ({cause_of(error)}); check the folder and its free space") from error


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
        self._save(self._finished_image(), draft)
        if self._cancelled:
            raise InputError(f"{self.path}: cancelled")
        if self.encoding.stamp:
            add_stamp(draft, self.format, self.encoding.stamp)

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
            self.notes.append(
                f"{format.name} cannot hold {pixels.itemsize * 8} bits, so it was written in {format.depth}"
            )
        if format is formats.JPEG and len(self.original.fields.get("xmp-data", (0, b""))[1]) > _JPEG_SEGMENT:
            self.notes.append("its XMP is too long for JPEG, and was left out")
        if image.format != band_format:
            image = (image + 0.5).cast(band_format)
        if not format.metadata and "icc-profile-data" in self.original.fields:
            image = with_fields(interpreted(image), self.original.fields, format, strip=True)
            image = image.icc_transform("srgb", embedded=True, depth=16 if band_format == "ushort" else 8)
            self.notes.append(f"{format.name} has no colour profile, so it was converted to sRGB")
        x_resolution, y_resolution = SCREEN_RESOLUTION if self.encoding.strip else self.original.resolution
        image = with_fields(interpreted(image), self.original.fields, format, self.encoding.strip)
        image = image.copy(xres=x_resolution, yres=y_resolution)
        image.set_progress(True)
        image.signal_connect("eval", lambda running, _: running.set_kill(True) if self._cancelled else None)
        return image

    def _save(self, image: pyvips.Image, draft: Path) -> None:
        format, stamp, quality = self.format, self.encoding.stamp, self.encoding.quality
        if format is formats.PPM:
            return _save_ppm(image, draft, stamp)
        has_metadata = not self.encoding.strip and self.original.fields.keys() - {"icc-profile-data"}
        keep = "all" if has_metadata or (format is formats.JPEG and not self.encoding.strip) else "icc"
        lossy = {"Q": quality or DEFAULT_QUALITY, "keep": keep}
        name = os.fsencode(draft)
        exif = b"" if self.encoding.strip else self.original.fields.get("exif-data", (0, b""))[1]
        if has_pinned_note(exif) and format is formats.JPEG and len(exif) <= _LONGEST_EXIF:
            image.jpegsave(name, subsample_mode="off", **lossy | {"keep": _ALL_BUT_EXIF})
            return insert_in_jpeg(draft, exif, (image.width, image.height))
        if has_pinned_note(exif) and format.metadata:
            self.notes.append(MAKER_NOTE_LOST)
        if format is formats.JPEG:
            image.jpegsave(name, subsample_mode="off", **lossy)
        elif format is formats.PNG:
            image.pngsave(name, compression=3, filter="paeth", keep=keep)
        elif format is formats.WEBP:
            image.webpsave(name, lossless=quality is None, smart_subsample=True, effort=2, **lossy)
        elif format is formats.AVIF:
            depth = 12 if image.format == "ushort" else 8
            image.heifsave(name, compression="av1", subsample_mode="off", bitdepth=depth, effort=2, **lossy)
        elif format is formats.BMP:
            pixels = to_array(image).squeeze(2) if image.bands == 1 else to_array(image)
            Image.fromarray(pixels).save(draft, "BMP", dpi=(image.xres * 25.4, image.yres * 25.4))
        else:
            self._save_tiff(image, draft, keep)

    def _save_tiff(self, image: pyvips.Image, draft: Path, keep: str) -> None:
        big = image.width * image.height * image.bands * self.original.pixels.itemsize > _CLASSIC_TIFF_BYTES
        predictor = "float" if image.format == "float" else "horizontal"
        image.tiffsave(os.fsencode(draft), compression="deflate", level=1, predictor=predictor, bigtiff=big, keep=keep)
        exif, captions = (image.get(name) if image.get_typeof(name) else b"" for name in ("exif-data", "iptc-data"))
        if (exif or captions) and big:
            self.notes.append("a TIFF this large is written without its EXIF and IPTC")
        elif exif or captions:
            with draft.open("r+b") as file:
                append_metadata(file, exif, captions, (image.width, image.height))


def _resampled(image: pyvips.Image, size: tuple[int, int] | None, alpha_peak: int | None) -> pyvips.Image:
    assert size is not None
    if alpha_peak:
        image = image.premultiply(max_alpha=alpha_peak)
    image = image.resize(size[0] / image.width, vscale=size[1] / image.height, kernel="lanczos3", gap=0)
    return image.unpremultiply(max_alpha=alpha_peak) if alpha_peak else image


def _save_ppm(image: pyvips.Image, draft: Path, stamp: Stamp | None) -> None:
    peak, stored = (65535, ">u2") if image.format == "ushort" else (255, "u1")
    file: BinaryIO
    with draft.open("wb") as file:
        comment = bytes(stamp) if stamp else b""
        file.write(b"P%d\n# %b\n%d %d\n%d\n" % (6 if image.bands == 3 else 5, comment, image.width, image.height, peak))
        for top in range(0, image.height, 256):
            file.write(to_array(image.crop(0, top, image.width, min(256, image.height - top))).astype(stored).tobytes())
