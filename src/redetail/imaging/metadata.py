"""Which metadata goes from a photo to its restored copy, and what in it must change."""

import re
import struct
from io import BytesIO

import pyvips
from PIL import Image

from redetail.imaging.photo import Fields

# Whatever is not named here is dropped: thumbnails, gain maps, palettes and bit depths describe the old pixels.
_KEPT = re.compile(
    r"icc-profile-data|exif-data|exif-ifd[0234]-.*|xmp-data|iptc-data|png-comment-.*|image-description|resolution-unit"
)
_OLD_GEOMETRY = re.compile(r"exif-ifd0-(Orientation|ImageWidth|ImageLength)|png-comment-\d+-redetail")
_PHOTOSHOP = b"Photoshop 3.0\0"
_PHOTOSHOP_THUMBNAILS = (0x0409, 0x040C)


def kept_fields(image: pyvips.Image) -> Fields:
    names = [name for name in image.get_fields() if _KEPT.fullmatch(name) and not _OLD_GEOMETRY.fullmatch(name)]
    return {name: (image.get_typeof(name), _value(image, name)) for name in names}


def exif_fields(exif: bytes | None) -> Fields:
    """libvips parses EXIF only while it loads an image, so this gives it one."""
    if not exif:
        return {}
    carrier = BytesIO()
    Image.new("L", (1, 1)).save(carrier, "WEBP", exif=exif)
    return kept_fields(pyvips.Image.webpload_buffer(carrier.getvalue()))


def with_fields(image: pyvips.Image, fields: Fields, strip: bool) -> pyvips.Image:
    """Even `strip` keeps the colour profile, since the pixels mean nothing without it."""
    image = image.copy()
    for name, (kind, value) in fields.items():
        if name == "xmp-data":
            value = _updated_xmp(value, image.width, image.height)
        elif name == "iptc-data" and value.startswith(_PHOTOSHOP):
            value = _without_thumbnails(value)
        if not strip or name == "icc-profile-data":
            image.set_type(kind, name, value)
    return image


def _value(image: pyvips.Image, name: str) -> object:
    try:
        return image.get(name)
    except UnicodeDecodeError as error:  # older cameras write Latin-1, and libvips takes the bytes back as they are
        return error.object


def _updated_xmp(xmp: bytes, width: int, height: int) -> bytes:
    values = {
        b"tiff:Orientation": 1,
        b"tiff:ImageWidth|exif:PixelXDimension": width,
        b"tiff:ImageLength|exif:PixelYDimension": height,
    }
    for names, value in values.items():
        xmp = re.sub(rb"((?:%b)(?:\s*=\s*[\"']|>))\d+" % names, rb"\g<1>%d" % value, xmp)
    return re.sub(rb"<(x[am]p:Thumbnails)\b.*?</\1>", b"", xmp, flags=re.DOTALL)


def _without_thumbnails(block: bytes) -> bytes:
    """A JPEG keeps its IPTC captions among Photoshop's resources."""
    kept, start = _PHOTOSHOP, len(_PHOTOSHOP)
    while block[start : start + 4] == b"8BIM" and start + 12 <= len(block):
        number, name_length = struct.unpack_from(">HB", block, start + 4)
        body = start + 6 + (name_length + 2) // 2 * 2 + 4
        end = body + (int.from_bytes(block[body - 4 : body]) + 1) // 2 * 2
        kept += b"" if number in _PHOTOSHOP_THUMBNAILS else block[start:end]
        start = end
    return kept + block[start:]
