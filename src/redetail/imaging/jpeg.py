"""JPEG as the papers use it: libjpeg's baseline encoder, through Pillow. The libvips wheel has mozjpeg instead."""

from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

BLOCK = 8


def encode_jpeg(pixels: NDArray[np.uint8], quality: int, full_chroma: bool) -> bytes:
    """`pixels` is HWC, grey or RGB."""
    file = BytesIO()
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    image.save(file, "JPEG", quality=quality, subsampling="4:4:4" if full_chroma else "4:2:0")
    return file.getvalue()


def decode_jpeg(data: bytes) -> NDArray[np.uint8]:
    return np.atleast_3d(np.array(Image.open(BytesIO(data))))


@dataclass(frozen=True)
class JpegTables:
    """How a JPEG was quantised, for Y and then for Cb and Cr if it has them. Pairs are (down, across)."""

    steps: tuple[NDArray[np.float32], ...]  # 8×8
    sampling: tuple[tuple[int, int], ...]  # the pixels that share one sample
    offset: tuple[int, int] = (0, 0)  # how far outside the picture the first block starts


def read_tables(file: Path | BytesIO, orientation: int = 1) -> JpegTables | None:
    """Those of the picture as it stands upright. None for any file but a JPEG that holds grey or YCbCr."""
    try:
        image = JpegImageFile(file)
    except SyntaxError:  # which is how Pillow says that it is not one
        return None
    with image:
        if image.mode == "CMYK" or (image.mode == "RGB" and image.info.get("adobe_transform") == 0):
            return None
        steps = [np.array(image.quantization[table], np.float32).reshape(BLOCK, BLOCK) for *_, table in image.layer]
        counts = [(down, across) for _, across, down, _ in image.layer]
        size = image.size[::-1]
    most = max(down for down, _ in counts), max(across for _, across in counts)
    sampling = [(most[0] // down, most[1] // across) for down, across in counts]
    # A flip brings the cut-off blocks of the far edge to the front.
    flipped = orientation in (3, 4, 6, 7), orientation in (2, 3, 7, 8)
    down, across = (-side % (BLOCK * count) * flip for side, count, flip in zip(size, most, flipped, strict=True))
    if orientation in (5, 6, 7, 8):
        return JpegTables(tuple(table.T for table in steps), tuple((b, a) for a, b in sampling), (across, down))
    return JpegTables(tuple(steps), tuple(sampling), (down, across))
