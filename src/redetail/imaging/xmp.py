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
_LOST_PARTS = {
    "motion photo's video": rb"(?:MotionPhoto|MicroVideo)\s*(?:=\s*[\"']|>)1|Semantic=.MotionPhoto",
    "depth map": rb"GDepth:|Semantic=.Depth|<\w+:DepthMap",
    "second picture": rb"GImage:Data",
    "sound": rb"GAudio:Data",
}
_EMPTY = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/">'
    b'<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"></rdf:RDF></x:xmpmeta>'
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
    return with_description(xmp, body[1]) if body else xmp


def with_description(xmp: bytes, description: bytes) -> bytes:
    return (xmp if b"</rdf:RDF>" in xmp else _EMPTY).replace(b"</rdf:RDF>", description + b"</rdf:RDF>", 1)


def without(xmp: bytes, names: bytes) -> bytes:
    """`names` is a pattern."""
    return re.sub(rb"\s(?:%b)\s*=\s*(?:\"[^\"]*\"|'[^']*')" % names, b"", re.sub(_element(names), b"", xmp))


def other_parts(xmp: bytes) -> list[str]:
    """What it says that its file holds beside the picture."""
    return [part for part, pattern in _LOST_PARTS.items() if re.search(pattern, xmp)]


def goes_all_round(xmp: bytes, size: tuple[int, int]) -> bool:
    """Whether it is a panorama whose left and right edges meet."""
    if not re.search(_value(b"GPano:ProjectionType", b"equirectangular|cylindrical"), xmp):
        return False
    full, own = _get(xmp, b"GPano:FullPanoWidthPixels"), _get(xmp, b"GPano:CroppedAreaImageWidthPixels")
    return full == own if full and own else size[0] == 2 * size[1]


def with_density(xmp: bytes, dpi: float) -> bytes:
    fraction = b"%d/%d" % Fraction(dpi).limit_denominator(1000).as_integer_ratio()
    return _set(
        re.sub(_value(b"tiff:[XY]Resolution", rb"[\d./]+"), rb"\g<1>" + fraction, xmp), b"tiff:ResolutionUnit", 2
    )


def resized(xmp: bytes, width: int, height: int) -> bytes:
    xmp = _set(without(xmp, _ABOUT_LOST_PARTS), b"tiff:Orientation", 1)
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
