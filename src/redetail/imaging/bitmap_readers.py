"""BMP and PPM, which the libvips wheel lacks.

Pillow's plugins are called by name: `Image.open` would put its own limit on pixels in the place of ours.
"""

import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import BmpImagePlugin, ImageFile, PpmImagePlugin

from redetail.errors import InputError
from redetail.imaging.metadata import blob_fields
from redetail.imaging.photo import SCREEN_RESOLUTION, Header, Photo, widened

_BIT_FIELDS, _ALPHA_BIT_FIELDS = 3, 6


def open_bmp(path: Path) -> Header:
    with path.open("rb") as file:
        head = file.read(138).ljust(138, b"\0")
    version, width, height, _, bits, packing = struct.unpack_from("<I2i2HI", head, 14)  # a version is a header's length
    if version >= 40 and packing in (_BIT_FIELDS, _ALPHA_BIT_FIELDS) and bits in (16, 32):
        header = Header(width, abs(height), 1, False, lambda: _masked_bmp(path, head))
    else:
        header = _open(BmpImagePlugin.BmpImageFile, path)

    def decode() -> Photo:
        photo, space = header.decode(), head[70:74][::-1] if version >= 108 else b"sRGB"
        if space == b"MBED":
            start, length = struct.unpack_from("<2I", head, 126)
            photo.fields |= blob_fields(icc_profile=np.fromfile(path, "u1", offset=14 + start)[:length].tobytes())
        elif space == b"LINK" or (space == bytes(4) and any(head[74:110])):
            photo.notes.append("its colour space is not carried over; the pixel values are kept")
        return photo

    return replace(header, decode=decode)


def _masked_bmp(path: Path, head: bytes) -> Photo:
    """Each channel may have any bits of a pixel, where Pillow knows only a few layouts."""
    start, version, width, height, _, bits, packing, _, across, down, _, _, *masks = struct.unpack_from(
        "<2I2i2H10I", head, 10
    )
    masks = masks if masks[3] and (version >= 56 or packing == _ALPHA_BIT_FIELDS) else masks[:3]
    if max(mask.bit_count() for mask in masks) > 16:
        raise InputError("redetail does not read a BMP with over 16 bits a channel; save it as TIFF")
    stride = (width * bits + 31) // 32 * 32 // bits
    words = np.fromfile(path, f"<u{bits // 8}", stride * abs(height), offset=start).reshape(abs(height), stride)
    words = words[:: -1 if height > 0 else 1, :width]
    channels = [widened((words & mask) // (mask & -mask or 1), mask.bit_count()) for mask in masks]
    if any(channel.itemsize > 1 for channel in channels):
        channels = [channel if channel.itemsize > 1 else channel * np.uint16(257) for channel in channels]
    return Photo(np.dstack(channels), resolution=(across / 1000, down / 1000) if across and down else SCREEN_RESOLUTION)


def open_ppm(path: Path) -> Header:
    with PpmImagePlugin.PpmImageFile(path) as image:
        decoder, _, offset, arguments = image.tile[0]
        peak = int(arguments[-1]) if image.mode == "RGB" and decoder != "raw" and arguments else 255
    if peak <= 255:
        return _open(PpmImagePlugin.PpmImageFile, path)

    def decode() -> Photo:  # Pillow would cut deep colour to 8 bits
        plain = decoder == "ppm_plain"
        with path.open("rb") as file:
            file.seek(offset)
            levels = np.fromfile(
                file, "u2" if plain else ">u2", image.width * image.height * 3, sep=" " if plain else ""
            )
        return Photo((levels * (65535 / peak)).round().astype(np.uint16).reshape(image.height, image.width, 3))

    return Header(image.width, image.height, 1, False, decode)


def _open(plugin: type[ImageFile.ImageFile], path: Path) -> Header:
    def decode() -> Photo:
        with plugin(path) as image:
            if image.mode == "I":
                return Photo(np.array(image, np.uint16)[..., None])
            photo = Photo(np.atleast_3d(np.array(image.convert({"1": "L", "P": "RGB"}.get(image.mode, image.mode)))))
            if all(dpi := image.info.get("dpi", (0, 0))):
                photo.resolution = dpi[0] / 25.4, dpi[1] / 25.4
            return photo

    with plugin(path) as header:
        return Header(header.width, header.height, 1, False, decode)
