"""JPEG, PNG, WebP, AVIF and GIF."""

import re
from pathlib import Path

import pyvips

from redetail.errors import InputError
from redetail.imaging import containers, formats
from redetail.imaging.metadata import exif_resolution, kept_fields, turn_regions
from redetail.imaging.photo import Header, Photo, clip_floats
from redetail.imaging.vips import BAND_FORMATS, source, to_array

# libjpeg only warns of these, and paints the rest of the picture grey. Its other warnings are harmless.
_LOST_JPEG_DATA = re.compile("premature end|bad Huffman|bad arithmetic|instead of RST", re.IGNORECASE)


def open_with_vips(path: Path, format: formats.Format) -> Header:
    image = _load(path, format)
    width, height = (image.height, image.width) if _orientation(image) > 4 else (image.width, image.height)
    lossy = format in (formats.JPEG, formats.AVIF) or (format is formats.WEBP and not containers.is_lossless_webp(path))
    return Header(path, format, width, height, _frames(path, format, image), lossy, lambda: _decode(path, format))


def _load(path: Path, format: formats.Format, fail_on: str = "error") -> pyvips.Image:
    name = "heif" if format is formats.AVIF else format.name.lower()
    # Our own limit on pixels takes the place of the loader's limit on chunks.
    options = {"unlimited": True} if format is formats.PNG else {}
    image = getattr(pyvips.Image, f"{name}load_source")(source(path), fail_on=fail_on, access="sequential", **options)
    if format is formats.PNG:
        image = image.copy()
        for field, (kind, value) in containers.png_fields(path).items():
            if not image.get_typeof(field):
                image.set_type(kind, field, value)
    return image


def _orientation(image: pyvips.Image) -> int:
    return int(image.get("orientation")) if image.get_typeof("orientation") else 1


def _frames(path: Path, format: formats.Format, image: pyvips.Image) -> int:
    if format is formats.PNG:  # libvips would read an animation as its first frame
        return int.from_bytes(dict(containers.png_chunks(path, b"acTL")).get(b"acTL", b"\1")[:4])
    if format is formats.AVIF:  # whose pages are stills, and of which libvips opens the primary one
        containers.check_heif_is_still(path)
        return 1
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
    photo = to_photo(image := _in_memory(path, format))
    if format is formats.GIF and image.bands == 4 and photo.pixels[..., 3].min() == 255:
        photo.pixels = photo.colour
    elif format is formats.PNG:
        containers.keep_png_colour(photo, path)
    elif format is formats.AVIF:
        containers.complete_heif(photo, path, image.get("bits-per-sample"), image.get("n-pages"))
    if format is formats.WEBP or (format is formats.PNG and not any(containers.png_chunks(path, b"pHYs"))):
        photo.resolution = exif_resolution(photo.fields)
    return photo


def to_photo(image: pyvips.Image) -> Photo:
    image, notes = _as_grey_or_rgb(image.copy_memory())
    resolution = (image.yres, image.xres) if _orientation(image) > 4 else (image.xres, image.yres)
    photo = Photo(to_array(image.autorot()), kept_fields(image), resolution, notes)
    turn_regions(photo, _orientation(image))
    clip_floats(photo)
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
