"""JPEG, PNG, WebP, AVIF and GIF."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import pyvips

from redetail.errors import InputError
from redetail.imaging import containers
from redetail.imaging.metadata import exif_resolution, kept_fields, turn_regions
from redetail.imaging.photo import Header, Photo
from redetail.imaging.vips import BAND_FORMATS, source, to_array

# libjpeg only warns of these, and paints the rest of the picture grey. Its other warnings are harmless.
_LOST_JPEG_DATA = re.compile("premature end|bad Huffman|bad arithmetic|instead of RST", re.IGNORECASE)


def open_jpeg(path: Path) -> Header:
    def decode() -> Photo:
        try:
            image = _load("jpeg", path, fail_on="warning").copy_memory()
        except pyvips.Error as error:
            if _LOST_JPEG_DATA.search(str(error)):
                raise
            image = _load("jpeg", path).copy_memory()
        packet, extension = containers.jpeg_xmp(path)  # libvips takes whichever segment comes first
        if extension:
            image = image.copy()
            image.set_type(pyvips.GValue.blob_type, "xmp-data", packet or extension)
        return to_photo(image, extension if packet else b"")

    return _header(_load("jpeg", path), decode, lossy=True)


def open_png(path: Path) -> Header:
    def load() -> pyvips.Image:
        # Our own limit on pixels takes the place of the loader's limit on chunks.
        image = _load("png", path, unlimited=True).copy()
        for field, (kind, value) in containers.png_fields(path).items():
            if not image.get_typeof(field):
                image.set_type(kind, field, value)
        return image

    def decode() -> Photo:
        photo = to_photo(load())
        containers.keep_png_colour(photo, path)
        if not any(containers.png_chunks(path, b"pHYs")):
            photo.resolution = exif_resolution(photo.fields)
        return photo

    # libvips would read an animation as its first frame.
    frames = int.from_bytes(dict(containers.png_chunks(path, b"acTL")).get(b"acTL", b"\1")[:4])
    return replace(_header(load(), decode), frames=frames)


def open_webp(path: Path) -> Header:
    def decode() -> Photo:
        photo = to_photo(_load("webp", path))
        return replace(photo, resolution=exif_resolution(photo.fields))

    return _header(_load("webp", path), decode, lossy=not containers.is_lossless_webp(path))


def open_avif(path: Path) -> Header:
    def decode() -> Photo:
        photo = to_photo(image := _load("heif", path))
        containers.complete_heif(photo, path, image.get("bits-per-sample"), image.get("n-pages"))
        return photo

    containers.check_heif_is_still(path)  # its pages are stills, of which libvips opens the primary one
    return replace(_header(_load("heif", path), decode, lossy=True), frames=1)


def open_gif(path: Path) -> Header:
    def decode() -> Photo:
        photo = to_photo(_load("gif", path))
        return replace(photo, pixels=photo.colour) if photo.pixels[..., 3:].min(initial=255) == 255 else photo

    return _header(_load("gif", path), decode)


def _load(loader: str, path: Path, fail_on: str = "error", **options: bool) -> pyvips.Image:
    return getattr(pyvips.Image, f"{loader}load_source")(source(path), fail_on=fail_on, access="sequential", **options)


def _header(image: pyvips.Image, decode: Callable[[], Photo], lossy: bool = False) -> Header:
    width, height = (image.height, image.width) if _orientation(image) > 4 else (image.width, image.height)
    return Header(width, height, int(image.get("n-pages")) if image.get_typeof("n-pages") else 1, lossy, decode)


def _orientation(image: pyvips.Image) -> int:
    return int(image.get("orientation")) if image.get_typeof("orientation") else 1


def to_photo(image: pyvips.Image, extended_xmp: bytes = b"") -> Photo:
    image, notes = _as_grey_or_rgb(image.copy_memory())
    resolution = (image.yres, image.xres) if _orientation(image) > 4 else (image.xres, image.yres)
    photo = Photo(to_array(image.autorot()), kept_fields(image), resolution, notes, extended_xmp)
    turn_regions(photo, _orientation(image))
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
