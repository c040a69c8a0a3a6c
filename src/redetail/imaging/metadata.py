"""Which metadata goes from a photo to its restored copy, and what in it must change."""

import re
import struct

import pyvips

from redetail.imaging.formats import TIFF, Format
from redetail.imaging.photo import Fields

# Whatever is not named here is dropped: gain maps, palettes and bit depths describe the old pixels.
_KEPT = re.compile(
    r"(icc-profile|exif|xmp|iptc)-data|png-comment-\d+-(?!redetail$).*|image-description|resolution-unit"
)
# libvips makes a field of each tag when the EXIF block is set, and writes back those that are left.
_STALE = re.compile(r"orientation|jpeg-thumbnail-data|exif-ifd1-.*|exif-ifd0-(Orientation|ImageWidth|ImageLength)")
_PHOTOSHOP = b"Photoshop 3.0\0"
_IPTC_RESOURCE = b"8BIM\x04\x04"


def kept_fields(image: pyvips.Image) -> Fields:
    return {name: (image.get_typeof(name), _value(image, name)) for name in image.get_fields() if _KEPT.fullmatch(name)}


def blob_fields(**blobs: bytes | None) -> Fields:
    """From `exif`, `xmp` and `icc_profile`, as other readers give them."""
    return {f"{name.replace('_', '-')}-data": (pyvips.GValue.blob_type, blob) for name, blob in blobs.items() if blob}


def exif_text(fields: Fields, *names: str) -> list[str]:
    """Tags by libvips's names, such as "ifd0-Model". One that is missing is empty."""
    image = pyvips.Image.black(1, 1).copy()
    if "exif-data" in fields:
        image.set_type(fields["exif-data"][0], "exif-data", fields["exif-data"][1])
    keys = [f"exif-{name}" for name in names]
    return [str(_value(image, key)).split(" (")[0] if image.get_typeof(key) else "" for key in keys]


def with_fields(image: pyvips.Image, fields: Fields, format: Format, strip: bool) -> pyvips.Image:
    """Even `strip` keeps the colour profile, since the pixels mean nothing without it."""
    image = image.copy()
    for name, (kind, value) in fields.items():
        if name == "xmp-data":
            value = _updated_xmp(value, image.width, image.height)
        elif name == "iptc-data":
            value = _captions(value, bare=format is TIFF)
        if value and (not strip or name == "icc-profile-data"):
            image.set_type(kind, name, value)
    for name in filter(_STALE.fullmatch, image.get_fields()):
        image.remove(name)
    return image


def _value(image: pyvips.Image, name: str) -> object:
    try:
        return image.get(name)
    except UnicodeDecodeError as error:  # a scanner's Latin-1 description; libvips takes the bytes back as they are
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


def _captions(block: bytes, bare: bool) -> bytes:
    """IPTC, which a TIFF holds bare, and a JPEG among Photoshop's resources, beside a thumbnail."""
    captions, start = b"" if block.startswith(_PHOTOSHOP) else block, len(_PHOTOSHOP)
    while not captions and block[start : start + 4] == b"8BIM" and start + 12 <= len(block):
        body = start + 6 + (block[start + 6] + 2) // 2 * 2 + 4
        length = int.from_bytes(block[body - 4 : body])
        if block.startswith(_IPTC_RESOURCE, start):
            captions = block[body : body + length]
        start = body + length + length % 2
    end = 0
    while captions[end : end + 1] == b"\x1c":  # past the last record there is only padding
        end += 5 + int.from_bytes(captions[end + 3 : end + 5])
    if bare or not end:
        return captions[:end] + bytes(-end % 4)
    return _PHOTOSHOP + _IPTC_RESOURCE + struct.pack(">HI", 0, end) + captions[:end] + bytes(end % 2)
