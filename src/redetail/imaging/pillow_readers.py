"""BMP, PPM and HEIC, which the libvips wheel lacks.

Pillow's plugins are called by name: `Image.open` would put its own limit on pixels in the place of ours.
"""

from pathlib import Path

import numpy as np
from PIL import BmpImagePlugin, ImageFile, PpmImagePlugin

from redetail.errors import InputError, require_extra
from redetail.imaging.containers import keep_heif_colour
from redetail.imaging.formats import Format
from redetail.imaging.metadata import blob_fields
from redetail.imaging.photo import Header, Photo


def open_bmp(path: Path, format: Format) -> Header:
    return _open(BmpImagePlugin.BmpImageFile, path, format)


def open_ppm(path: Path, format: Format) -> Header:
    with PpmImagePlugin.PpmImageFile(path) as image:
        decoder, _, offset, arguments = image.tile[0]
        peak = int(arguments[-1]) if image.mode == "RGB" and decoder != "raw" and arguments else 255
    if peak <= 255:
        return _open(PpmImagePlugin.PpmImageFile, path, format)

    def decode() -> Photo:  # Pillow would cut deep colour to 8 bits
        plain = decoder == "ppm_plain"
        with path.open("rb") as file:
            file.seek(offset)
            levels = np.fromfile(
                file, "u2" if plain else ">u2", image.width * image.height * 3, sep=" " if plain else ""
            )
        return Photo((levels * (65535 / peak)).round().astype(np.uint16).reshape(image.height, image.width, 3))

    return Header(path, format, image.width, image.height, 1, False, decode)


def open_heic(path: Path, format: Format) -> Header:
    require_extra("heic", "pillow_heif", kind=InputError)
    import pillow_heif

    heif = pillow_heif.open_heif(path, convert_hdr_to_8bit=False)  # libheif turns it upright

    def decode() -> Photo:
        fields = blob_fields(**{name: heif.info.get(name) for name in ("exif", "xmp", "icc_profile")})
        photo = Photo(np.atleast_3d(np.array(heif))[:, : heif.size[0]], fields)
        keep_heif_colour(photo, path)
        return photo

    return Header(path, format, heif.size[0], heif.size[1], len(heif), True, decode)


def _open(plugin: type[ImageFile.ImageFile], path: Path, format: Format) -> Header:
    def decode() -> Photo:
        with plugin(path) as image:
            if image.mode == "I":
                return Photo(np.array(image, np.uint16)[..., None])
            photo = Photo(np.atleast_3d(np.array(image.convert({"1": "L", "P": "RGB"}.get(image.mode, image.mode)))))
            if all(dpi := image.info.get("dpi", (0, 0))):
                photo.resolution = dpi[0] / 25.4, dpi[1] / 25.4
            return photo

    with plugin(path) as header:
        return Header(path, format, header.width, header.height, 1, False, decode)
