"""HEIC and JPEG XL, whose decoders are extras."""

from pathlib import Path

import imagecodecs
import numpy as np

from redetail.errors import InputError, require_extra
from redetail.imaging.containers import check_heif_is_still, complete_heif
from redetail.imaging.metadata import blob_fields, follow_exif
from redetail.imaging.photo import Header, Photo, widened


def open_heic(path: Path) -> Header:
    require_extra("heic", "pillow_heif", kind=InputError)
    import pillow_heif

    check_heif_is_still(path)
    heif = pillow_heif.open_heif(path, convert_hdr_to_8bit=False)  # the primary picture, which libheif turns upright

    def decode() -> Photo:
        fields = blob_fields(**{name: heif.info.get(name) for name in ("exif", "xmp", "icc_profile")})
        photo = Photo(np.atleast_3d(np.array(heif))[:, : heif.size[0]], fields)
        complete_heif(photo, path, heif.info["bit_depth"], len(heif))
        return photo

    return Header(heif.size[0], heif.size[1], 1, True, decode)


def open_jxl(path: Path) -> Header:
    require_extra("jxl", "pylibjxl", kind=InputError)
    import pylibjxl

    about = pylibjxl.probe(path.read_bytes())
    if about["have_animation"]:
        raise InputError("it is animated, and only stills are restored; split it into files")

    def decode() -> Photo:
        pixels, blobs = pylibjxl.decode(data := path.read_bytes(), metadata=True)
        photo = Photo(
            np.atleast_3d(pixels), blob_fields(**{name: blobs.get(name) for name in ("exif", "xmp", "icc_profile")})
        )
        if about["bits_per_sample"] > 8:  # pylibjxl gives only 8 bits, and imagecodecs no metadata
            deep = np.atleast_3d(imagecodecs.jpegxl_decode(data))
            photo.pixels = (
                deep.astype(np.float32) if deep.dtype.kind == "f" else widened(deep, about["bits_per_sample"])
            )
        if "icc-profile-data" not in photo.fields:
            photo.notes.append("its decoder gives no colour profile, so it is taken as sRGB; the pixel values are kept")
        follow_exif(photo)
        return photo

    return Header(about["width"], about["height"], 1, True, decode)
