"""JPEG, PNG, TIFF, WebP, AVIF and GIF."""

from pathlib import Path

import numpy as np
import pyvips
from PIL import PngImagePlugin

from redetail.errors import InputError
from redetail.imaging import formats, tiff_tags
from redetail.imaging.metadata import blob_fields, kept_fields
from redetail.imaging.photo import Header, Photo
from redetail.imaging.vips import BAND_FORMATS, source, to_array


def open_with_vips(path: Path, format: formats.Format) -> Header:
    image = _load(path, format)
    turned = image.get_typeof("orientation") and image.get("orientation") > 4
    width, height = (image.height, image.width) if turned else (image.width, image.height)
    lossy = format in (formats.JPEG, formats.AVIF) or (format is formats.WEBP and not _is_lossless_webp(path))
    return Header(path, format, width, height, _frames(path, format, image), lossy, lambda: _decode(path, format))


def _load(path: Path, format: formats.Format) -> pyvips.Image:
    name = "heif" if format is formats.AVIF else format.name.lower()
    # Our own limit on pixels takes the place of the loaders' limits on chunks and tiles.
    options = {"unlimited": True} if format in (formats.PNG, formats.TIFF) else {}
    return getattr(pyvips.Image, f"{name}load_source")(source(path), fail_on="error", access="sequential", **options)


def _frames(path: Path, format: formats.Format, image: pyvips.Image) -> int:
    if format is formats.PNG:  # libvips would read an animation as its first frame
        with PngImagePlugin.PngImageFile(path) as png:
            return int(png.n_frames)
    if format is formats.TIFF:
        return tiff_tags.count_pages(path)
    if format is formats.AVIF and _start_of(path)[8:12] == b"avis":
        raise InputError("it is animated, and only stills are restored; split it into files")
    return int(image.get("n-pages")) if image.get_typeof("n-pages") else 1


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(12)


def _is_lossless_webp(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(12)
        while (chunk := file.read(8)) and not chunk.startswith((b"VP8 ", b"VP8L")):
            size = int.from_bytes(chunk[4:], "little")
            file.seek(size + size % 2, 1)
    return chunk.startswith(b"VP8L")


def _decode(path: Path, format: formats.Format) -> Photo:
    image, notes = _load(path, format), []
    if image.interpretation == "cmyk":
        through = "its profile" if image.get_typeof("icc-profile-data") else "a standard press profile"
        depth = 16 if image.format == "ushort" else 8
        image = image.icc_transform("srgb", embedded=True, input_profile="cmyk", depth=depth)
        notes.append(f"converted from CMYK to sRGB through {through}")
    elif image.interpretation in ("lab", "labq", "labs"):
        image = image.colourspace("srgb" if image.interpretation == "labq" else "rgb16")
        notes.append("converted from Lab to sRGB")
    if image.format == "double":
        image = image.cast("float")
    if image.format not in BAND_FORMATS.values() or image.bands > 4:
        raise InputError(f"it has {image.bands} channels of {image.format}; save it as grey or RGB, in 8 or 16 bits")
    turned = image.get_typeof("orientation") and image.get("orientation") > 4
    image = image.copy_memory().autorot()
    pixels = to_array(image)
    if image.format == "float" and not (pixels.min() >= 0 and pixels.max() <= 1):
        pixels = np.nan_to_num(pixels).clip(0, 1)
        notes.append("values outside 0..1 were clipped")
    if format is formats.GIF and image.bands == 4 and pixels[..., 3].min() == 255:
        pixels = pixels[..., :3]
    fields = kept_fields(image) | (blob_fields(exif=tiff_tags.read_exif(path)) if format is formats.TIFF else {})
    return Photo(pixels, fields, (image.yres, image.xres) if turned else (image.xres, image.yres), notes)
