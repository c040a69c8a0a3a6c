"""JPEG, PNG, TIFF, WebP, AVIF and GIF."""

import re
from pathlib import Path

import numpy as np
import pyvips

from redetail.errors import InputError
from redetail.imaging import containers, formats, tiff_tags
from redetail.imaging.metadata import blob_fields, kept_fields
from redetail.imaging.photo import Header, Photo
from redetail.imaging.vips import BAND_FORMATS, source, to_array

# libjpeg only warns of these, and paints the rest of the picture grey. Its other warnings are harmless.
_LOST_JPEG_DATA = re.compile("premature end|bad Huffman|bad arithmetic|instead of RST", re.IGNORECASE)


def open_with_vips(path: Path, format: formats.Format) -> Header:
    image = _load(path, format)
    width, height = (image.height, image.width) if _is_turned(image) else (image.width, image.height)
    lossy = format in (formats.JPEG, formats.AVIF) or (format is formats.WEBP and not containers.is_lossless_webp(path))
    return Header(path, format, width, height, _frames(path, format, image), lossy, lambda: _decode(path, format))


def _load(path: Path, format: formats.Format, fail_on: str = "error") -> pyvips.Image:
    name = "heif" if format is formats.AVIF else format.name.lower()
    # Our own limit on pixels takes the place of the loaders' limits on chunks and tiles.
    options: dict[str, int] = {"unlimited": True} if format in (formats.PNG, formats.TIFF) else {}
    if format is formats.TIFF:
        options["page"] = tiff_tags.full_size_pages(path)[0].number
    image = getattr(pyvips.Image, f"{name}load_source")(source(path), fail_on=fail_on, access="sequential", **options)
    if (
        format is formats.PNG
        and not image.get_typeof("exif-data")
        and (exif := containers.png_chunks(path).get(b"eXIf"))
    ):
        image = image.copy()
        image.set_type(pyvips.GValue.blob_type, "exif-data", exif)
    return image


def _is_turned(image: pyvips.Image) -> bool:
    return bool(image.get_typeof("orientation") and image.get("orientation") > 4)


def _frames(path: Path, format: formats.Format, image: pyvips.Image) -> int:
    if format is formats.PNG:  # libvips would read an animation as its first frame
        return int.from_bytes(containers.png_chunks(path).get(b"acTL", b"\1")[:4])
    if format is formats.TIFF:
        return len(tiff_tags.full_size_pages(path))
    if format is formats.AVIF and containers.heif_header(path)[8:12] == b"avis":
        raise InputError("it is animated, and only stills are restored; split it into files")
    return int(image.get("n-pages")) if image.get_typeof("n-pages") else 1


def _in_memory(path: Path, format: formats.Format) -> pyvips.Image:
    if format is formats.JPEG:
        try:
            return _load(path, format, fail_on="warning").copy_memory()
        except pyvips.Error as error:
            if _LOST_JPEG_DATA.search(str(error)):
                raise
    return _load(path, format).copy_memory()


def _decode(path: Path, format: formats.Format) -> Photo:
    image, notes = _as_grey_or_rgb(_in_memory(path, format))
    if format is formats.TIFF and image.bands in (2, 4) and tiff_tags.full_size_pages(path)[0].has_spare_channel:
        image = image[:-1]
        notes.append("its extra channel, which is not transparency, was left out")
    resolution = (image.yres, image.xres) if _is_turned(image) else (image.xres, image.yres)
    photo = Photo(to_array(image.autorot()), kept_fields(image), resolution, notes)
    if image.format == "float" and not (photo.pixels.min() >= 0 and photo.pixels.max() <= 1):
        photo.pixels = np.nan_to_num(photo.pixels).clip(0, 1)
        notes.append("values outside 0..1 were clipped")
    if format is formats.GIF and image.bands == 4 and photo.pixels[..., 3].min() == 255:
        photo.pixels = photo.colour
    elif format is formats.TIFF:
        photo.fields |= blob_fields(exif=tiff_tags.read_exif(path))
    elif format is formats.PNG:
        containers.keep_png_colour(photo, path)
    elif format is formats.AVIF:
        containers.keep_heif_colour(photo, path)
    return photo


def _as_grey_or_rgb(image: pyvips.Image) -> tuple[pyvips.Image, list[str]]:
    notes = []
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
    return image, notes
