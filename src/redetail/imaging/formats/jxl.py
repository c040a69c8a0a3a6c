"""JPEG XL, whose decoder is an extra."""

from dataclasses import replace

import imagecodecs
import numpy as np

from redetail.errors import InputError, require_extra
from redetail.imaging.colour import Space
from redetail.imaging.contents import Contents, Source, still, whole
from redetail.imaging.metadata import from_blocks, upright
from redetail.imaging.picture import Picture, widened


def read(source: Source) -> Contents:
    require_extra("jxl", "pylibjxl", kind=InputError)
    import pylibjxl

    about = pylibjxl.probe(whole(source))
    if about["have_animation"]:
        raise InputError("redetail does not read an animated JPEG XL; save it as animated WebP or PNG")

    def decode() -> Picture:
        pixels, blobs = pylibjxl.decode(data := whole(source), metadata=True)
        metadata = upright(from_blocks(blobs.get("exif"), blobs.get("xmp")))  # the decoder has turned the pixels
        picture = Picture(np.atleast_3d(pixels), Space(blobs.get("icc_profile") or b""), metadata)
        if (bits := about["bits_per_sample"]) > 8:  # pylibjxl gives only 8 bits, and imagecodecs no metadata
            deep = np.atleast_3d(imagecodecs.jpegxl_decode(data))
            picture = replace(
                picture, pixels=deep.astype(np.float32) if deep.dtype.kind == "f" else widened(deep, bits)
            )
        if picture.space.profile:
            return picture
        return picture.noting("its decoder gives no colour profile, so it is taken as sRGB; the pixel values are kept")

    return still((about["width"], about["height"]), decode, lossy=True)
