"""The TIFF tags that say how large a pixel is in the world: GeoTIFF's, ImageJ's and OME's."""

import re

import numpy as np
from PIL.ExifTags import Base

from redetail.imaging.directories import ASCII, DOUBLE, Directory, Entry, number
from redetail.imaging.exif import DENSITY_TAGS
from redetail.imaging.picture import Size

_PIXEL_SCALE, _TIE_POINTS, _TRANSFORMATION, _GEO_KEYS = 33550, 33922, 34264, 34735
GEO_TAGS = {_PIXEL_SCALE, _TIE_POINTS, _TRANSFORMATION, _GEO_KEYS, 34736, 34737, 42112, 42113}  # the last are GDAL's
_PIXEL_IS_POINT = [1025, 0, 1, 2]  # the key by which whole coordinates are pixels' middles, and not their corners
_MICROSCOPES = re.compile(rb"(?s)ImageJ=|.*<(\w+:)?OME[\s>]")


def calibration_in(tags: Directory, first_page: Directory) -> Directory:
    """Only the first page of a stack has its description."""
    is_measured = _MICROSCOPES.match(bytes(first_page.get(Base.ImageDescription, b"")))
    kept = GEO_TAGS | ({Base.ImageDescription, *DENSITY_TAGS} if is_measured else set())
    return {tag: entry for tag, entry in tags.items() if tag in kept}


def resized(tags: Directory, old: Size, new: Size) -> Directory:
    tags, factors = dict(tags), np.divide(new, old)
    keys = tags[_GEO_KEYS].numbers if _GEO_KEYS in tags else np.zeros(0)
    middle = 0.5 * (_PIXEL_IS_POINT in keys[: len(keys) // 4 * 4].reshape(-1, 4).tolist())
    shift = middle * (factors - 1)  # new coordinates are the old times the factors, plus this
    for tag, columns in {_PIXEL_SCALE: 3, _TIE_POINTS: 6, _TRANSFORMATION: 4}.items():
        if tag in tags and len(tags[tag].numbers) % columns == 0:
            rows = tags[tag].numbers.astype(float).reshape(-1, columns)
            rows[:, :2] = rows[:, :2] * factors + shift if tag == _TIE_POINTS else rows[:, :2] / factors
            if tag == _TRANSFORMATION:
                rows[:, 3] -= rows[:, :2] @ shift
            tags[tag] = Entry.of(DOUBLE, rows.ravel())
    for tag, factor in zip((Base.XResolution, Base.YResolution), factors, strict=True):
        if tag in tags:
            tags[tag] = Entry.rational(number(tags, tag) * factor)
    if Base.ImageDescription in tags:
        tags[Base.ImageDescription] = Entry.of(ASCII, _described(bytes(tags[Base.ImageDescription]), *factors))
    return tags


def _described(text: bytes, across: float, down: float) -> bytes:
    """OME's sizes, and ImageJ's origin."""
    factors = {b"SizeX": across, b"SizeY": down, b"PhysicalSizeX": 1 / across, b"PhysicalSizeY": 1 / down}
    factors |= {b"xorigin": across, b"yorigin": down}

    def scaled(found: re.Match[bytes]) -> bytes:
        value = float(found[3]) * factors[found[1]]
        return found[1] + found[2] + b"%.10g" % (round(value) if found[1].startswith(b"Size") else value)

    return re.sub(rb"(?<=\s)(%b)(=[\"']?)(-?\d*\.?\d+(?:[eE][-+]?\d+)?)" % b"|".join(factors), scaled, text)
