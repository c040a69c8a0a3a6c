"""BMP, PPM and TGA, which the libvips wheel lacks.

Pillow's plugins are called by name: `Image.open` would put its own limit on pixels in the place of ours.
"""

import struct
from dataclasses import replace
from typing import BinaryIO

import numpy as np
from PIL import BmpImagePlugin, ImageFile, PpmImagePlugin, TgaImagePlugin

from redetail.errors import InputError
from redetail.imaging.arrays import picture_of, to_pillow
from redetail.imaging.colour import Space
from redetail.imaging.contents import Contents, Source, opened, still, whole
from redetail.imaging.draft import Draft
from redetail.imaging.picture import Picture, widened
from redetail.imaging.vips import to_array

_BIT_FIELDS, _ALPHA_BIT_FIELDS = 3, 6


def read_bmp(source: Source) -> Contents:
    with opened(source) as file:
        head = file.read(138).ljust(138, b"\0")
    # A version is a header's length.
    version, width, height, _, bits, packing, _, across, down = struct.unpack_from("<I2i2H2I2i", head, 14)
    is_masked = version >= 40 and packing in (_BIT_FIELDS, _ALPHA_BIT_FIELDS) and bits in (16, 32)

    def decode() -> Picture:
        picture = _masked_bmp(whole(source)) if is_masked else _decoded(BmpImagePlugin.BmpImageFile, source)
        if version >= 40 and across > 0 and down > 0:
            picture = picture.with_metadata(resolution=(across / 1000, down / 1000))
        space = head[70:74][::-1] if version >= 108 else b"sRGB"
        if space == b"MBED":
            start, length = struct.unpack_from("<2I", head, 126)
            return replace(picture, space=Space(whole(source)[14 + start :][:length]))
        if space == b"LINK" or (space == bytes(4) and any(head[74:110])):
            return picture.noting("its colour space is not carried over; the pixel values are kept")
        return picture

    return still((width, abs(height)) if is_masked else _header(BmpImagePlugin.BmpImageFile, source).size, decode)


def read_ppm(source: Source) -> Contents:
    image = _header(PpmImagePlugin.PpmImageFile, source)
    decoder, _, offset, arguments = image.tile[0]
    peak = int(arguments[-1]) if image.mode == "RGB" and decoder != "raw" and arguments else 255

    def decode() -> Picture:
        if peak <= 255:
            return _decoded(PpmImagePlugin.PpmImageFile, source)
        data, count = whole(source)[offset:], image.width * image.height * 3  # Pillow would cut deep colour to 8 bits
        levels = np.array(data.split()[:count], "u2") if decoder == "ppm_plain" else np.frombuffer(data, ">u2", count)
        return Picture((levels * (65535 / peak)).round().astype(np.uint16).reshape(image.height, image.width, 3))

    return still(image.size, decode)


def read_tga(source: Source) -> Contents:
    def decode() -> Picture:
        picture = _decoded(TgaImagePlugin.TgaImageFile, source)
        with opened(source) as file:
            alpha_bits = file.read(18)[17] & 15  # often left at 0 beside true alpha, so the values count too
        is_padding = picture.has_alpha and not alpha_bits and not picture.pixels[..., -1].any()
        return replace(picture, pixels=picture.colour) if is_padding else picture

    return still(_header(TgaImagePlugin.TgaImageFile, source).size, decode)


def save_bmp(draft: Draft, file: BinaryIO) -> None:
    to_pillow(to_array(draft.image)).save(file, "BMP", dpi=[density * 25.4 for density in draft.metadata.resolution])


def save_ppm(draft: Draft, file: BinaryIO) -> None:
    image = draft.image
    peak, stored = (65535, ">u2") if image.format == "ushort" else (255, "u1")
    comment = draft.stamp and b"# %b\n" % draft.stamp
    file.write(b"P%d\n%b%d %d\n%d\n" % (6 if image.bands == 3 else 5, comment, image.width, image.height, peak))
    file.writelines(draft.in_bands(lambda top, bottom: draft.rows(top, bottom).astype(stored, copy=False).data))


def save_tga(draft: Draft, file: BinaryIO) -> None:
    to_pillow(to_array(draft.image)).save(file, "TGA")


def _header(plugin: type[ImageFile.ImageFile], source: Source) -> ImageFile.ImageFile:
    with opened(source) as file:
        return plugin(file)


def _decoded(plugin: type[ImageFile.ImageFile], source: Source) -> Picture:
    with opened(source) as file:
        return picture_of(plugin(file))


def _masked_bmp(data: bytes) -> Picture:
    """Each channel may have any bits of a pixel, where Pillow knows only a few layouts."""
    start, version, width, height, _, bits, packing, _, _, _, _, _, *masks = struct.unpack_from(
        "<2I2i2H10I", data.ljust(70, b"\0"), 10
    )
    masks = masks if masks[3] and (version >= 56 or packing == _ALPHA_BIT_FIELDS) else masks[:3]
    if max(mask.bit_count() for mask in masks) > 16:
        raise InputError("redetail does not read a BMP with over 16 bits a channel; save it as TIFF")
    stride = (width * bits + 31) // 32 * 32 // bits
    words = np.frombuffer(data, f"<u{bits // 8}", stride * abs(height), start).reshape(abs(height), stride)
    words = words[:: -1 if height > 0 else 1, :width]
    channels = [widened((words & mask) // (mask & -mask or 1), mask.bit_count()) for mask in masks]
    if any(channel.itemsize > 1 for channel in channels):
        channels = [channel if channel.itemsize > 1 else channel * np.uint16(257) for channel in channels]
    return Picture(np.dstack(channels))
