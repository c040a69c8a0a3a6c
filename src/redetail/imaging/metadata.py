"""Which metadata goes from a photo to its restored copy, and what in it must change."""

import re
import struct
from fractions import Fraction
from typing import Any

import imagecodecs
import pyvips

from redetail.imaging import xmp
from redetail.imaging.photo import SCREEN_RESOLUTION, Fields, Photo

# Whatever is not named here is dropped: gain maps, palettes and bit depths describe the old pixels.
_KEPT = re.compile(
    r"(icc-profile|exif|xmp|iptc)-data|image-description|resolution-unit"
    r"|png-comment-\d+-(?!redetail$|Raw profile type ).*"
)
# libvips makes a field of each tag when the EXIF block is set, and writes back those that are left.
_STALE = re.compile(r"orientation|jpeg-thumbnail-data|exif-ifd1-.*|exif-ifd0-(Orientation|ImageWidth|ImageLength)")
_MILLIMETRES = {"": 25.4, "2": 25.4, "3": 10.0}  # in each of EXIF's units
PHOTOSHOP = b"Photoshop 3.0\0"
_PROFILE_DATE = struct.pack(">6H", 2000, 1, 1, 0, 0, 0)  # and not now, so that one input gives one output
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


def made_profile(space: str, **settings: Any) -> Fields:
    profile = imagecodecs.cms_profile(space, **settings)
    return blob_fields(icc_profile=profile[:24] + _PROFILE_DATE + profile[36:])


def mark_adobe_rgb(photo: Photo) -> None:
    """Cameras name it in EXIF, and embed no profile."""
    if "icc-profile-data" not in photo.fields and "exif-data" in photo.fields and photo.pixels.shape[2] > 2:
        space, index = exif_text(photo.fields, "ifd2-ColorSpace", "ifd4-InteroperabilityIndex")
        if space == "2" or (space != "1" and index == "R03"):
            photo.fields |= made_profile("adobergb")


def turn_regions(photo: Photo, orientation: int) -> None:
    if "xmp-data" in photo.fields:
        photo.fields |= blob_fields(xmp=xmp.upright(xmp.as_utf8(photo.fields["xmp-data"][1]), orientation))
        photo.extended_xmp = xmp.upright(photo.extended_xmp, orientation)


def follow_exif(photo: Photo) -> None:
    """For a format that has no resolution of its own, and whose decoder has turned the picture already."""
    (orientation,) = exif_text(photo.fields, "ifd0-Orientation")
    turn_regions(photo, int(orientation) if orientation.isdecimal() else 1)
    photo.resolution = exif_resolution(photo.fields)


def exif_resolution(fields: Fields) -> tuple[float, float]:
    *densities, unit, turn = exif_text(
        fields, "ifd0-XResolution", "ifd0-YResolution", "ifd0-ResolutionUnit", "ifd0-Orientation"
    )
    if unit not in _MILLIMETRES or not all(re.fullmatch(r"[1-9]\d*(/[1-9]\d*)?", text) for text in densities):
        return SCREEN_RESOLUTION
    across, down = (Fraction(text) / _MILLIMETRES[unit] for text in densities)
    return (down, across) if turn in ("5", "6", "7", "8") else (across, down)


def with_fields(image: pyvips.Image, fields: Fields, strip: bool) -> pyvips.Image:
    """Even `strip` keeps the colour profile, since the pixels mean nothing without it. Savers add XMP and IPTC."""
    image = image.copy()
    for name, (kind, value) in fields.items():
        if value and name not in ("xmp-data", "iptc-data") and (not strip or name == "icc-profile-data"):
            image.set_type(kind, name, value)
    for name in filter(_STALE.fullmatch, image.get_fields()):
        image.remove(name)
    return image


def _value(image: pyvips.Image, name: str) -> object:
    try:
        return image.get(name)
    except UnicodeDecodeError as error:  # a scanner's Latin-1 description; libvips takes the bytes back as they are
        return error.object


def captions_in(block: bytes, bare: bool) -> bytes:
    """IPTC, which a TIFF holds bare, and a JPEG among Photoshop's resources, beside a thumbnail."""
    captions, start = b"" if block.startswith(PHOTOSHOP) else block, len(PHOTOSHOP)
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
    return PHOTOSHOP + _IPTC_RESOURCE + struct.pack(">HI", 0, end) + captions[:end] + bytes(end % 2)
