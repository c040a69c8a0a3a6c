"""Keeps XMP true to the output. It is edited as text, so that all else in it stays byte for byte."""

import json
import re
from collections.abc import Callable
from fractions import Fraction

# These describe a video, a gain map, a depth map or more XMP, which lay elsewhere in the old file.
_ABOUT_LOST_PARTS = (
    rb"[\w-]+:(?:MotionPhoto|MicroVideo)\w*|(?:hdrgm|HDRGainMap|G?Container|GDepth|GImage|GAudio):\w+"
    rb"|xmpNote:HasExtendedXMP|x[am]p:Thumbnails"
)
_NUMBER = rb"-?\d*\.?\d+(?:[eE][-+]?\d+)?"
_PANORAMA = {
    b"CroppedAreaImageWidth": b"FullPanoWidth|CroppedAreaLeft",
    b"CroppedAreaImageHeight": b"FullPanoHeight|CroppedAreaTop",
}


def as_utf8(xmp: bytes) -> bytes:
    """It may be UTF-16 or UTF-32, which its first bytes show as they do in JSON. Most formats take only UTF-8."""
    encoding = json.detect_encoding(xmp)
    return xmp if encoding.startswith("utf-8") else xmp.decode(encoding, "replace").rstrip("\0").encode()


def joined(xmp: bytes, extension: bytes) -> bytes:
    """One packet, with the descriptions of a JPEG's extended XMP too."""
    body = re.search(rb"(?s)<rdf:RDF[^>]*>(.*)</rdf:RDF>", extension)
    return xmp.replace(b"</rdf:RDF>", body[1] + b"</rdf:RDF>", 1) if body else xmp


def with_density(xmp: bytes, dpi: float) -> bytes:
    fraction = b"%d/%d" % Fraction(dpi).limit_denominator(1000).as_integer_ratio()
    return _set(
        re.sub(_value(b"tiff:[XY]Resolution", rb"[\d./]+"), rb"\g<1>" + fraction, xmp), b"tiff:ResolutionUnit", 2
    )


def resized(xmp: bytes, width: int, height: int) -> bytes:
    xmp = re.sub(_element(_ABOUT_LOST_PARTS), b"", xmp)
    xmp = re.sub(rb"\s(?:%b)\s*=\s*(?:\"[^\"]*\"|'[^']*')" % _ABOUT_LOST_PARTS, b"", xmp)
    xmp = _set(xmp, b"tiff:Orientation", 1)
    xmp = _set(
        _set(xmp, b"tiff:ImageWidth|exif:PixelXDimension", width), b"tiff:ImageLength|exif:PixelYDimension", height
    )
    xmp = _within(
        xmp, b"mwg-rs:AppliedToDimensions", lambda part: _set(_set(part, b"stDim:w", width), b"stDim:h", height)
    )
    for (own, others), side in zip(_PANORAMA.items(), (width, height), strict=True):
        if old := _get(xmp, b"GPano:%bPixels" % own):
            for name in (b"GPano:%bPixels" % name for name in (own, *others.split(b"|"))):
                xmp = _set(xmp, name, round(_get(xmp, name) * side / old))
    return xmp


def upright(xmp: bytes, orientation: int) -> bytes:
    """Regions, such as faces, are given on the pixels as they are stored."""
    if orientation not in range(2, 9):
        return xmp

    def turned(x: float, y: float, w: float, h: float) -> tuple[float, float, float, float]:
        """A rectangle by its middle."""
        x, y, w, h = (y, x, h, w) if orientation > 4 else (x, y, w, h)
        return 1 - x if orientation in (2, 3, 6, 7) else x, 1 - y if orientation in (3, 4, 7, 8) else y, w, h

    def area(part: bytes) -> bytes:
        names = b"stArea:x", b"stArea:y", b"stArea:w", b"stArea:h"
        for name, value in zip(names, turned(*(_get(part, name) for name in names)), strict=True):
            part = _set(part, name, value)
        return part

    def rectangle(found: re.Match[bytes]) -> bytes:  # Microsoft's, by its corner
        left, top, w, h = map(float, found[2].split(b","))
        x, y, w, h = turned(left + w / 2, top + h / 2, w, h)
        return found[1] + b"%g, %g, %g, %g" % (x - w / 2, y - h / 2, w, h)

    xmp = re.sub(_value(b"MPReg:Rectangle", rb"(?:%b,\s*){3}%b" % (_NUMBER, _NUMBER)), rectangle, xmp)
    return _within(xmp, b"mwg-rs:Area", area)


def _element(names: bytes) -> bytes:
    return rb"(?s)<(%b)(?=[\s/>])(?:[^>]*/>|.*?</\1\s*>)" % names


def _within(xmp: bytes, name: bytes, change: Callable[[bytes], bytes]) -> bytes:
    return re.sub(_element(name), lambda found: change(found[0]), xmp)


def _value(names: bytes, pattern: bytes = _NUMBER) -> bytes:
    """A property is either an attribute or an element."""
    return rb"((?<=[\s<])(?:%b)\s*(?:=\s*[\"']|>)\s*)(%b)" % (names, pattern)


def _get(xmp: bytes, name: bytes) -> float:
    return float(found[2]) if (found := re.search(_value(name), xmp)) else 0


def _set(xmp: bytes, names: bytes, number: float) -> bytes:
    return re.sub(_value(names), rb"\g<1>%.8g" % number, xmp)
