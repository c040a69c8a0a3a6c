"""JPEG as the papers use it: libjpeg's baseline encoder, through Pillow. The libvips wheel has mozjpeg instead."""

from io import BytesIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image


def encode_jpeg(pixels: NDArray[np.uint8], quality: int, full_chroma: bool) -> bytes:
    """`pixels` is HWC, grey or RGB."""
    file = BytesIO()
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    image.save(file, "JPEG", quality=quality, subsampling="4:4:4" if full_chroma else "4:2:0")
    return file.getvalue()


def decode_jpeg(data: bytes) -> NDArray[np.uint8]:
    return np.atleast_3d(np.array(Image.open(BytesIO(data))))
