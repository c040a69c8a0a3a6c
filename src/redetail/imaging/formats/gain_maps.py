"""A JPEG's further pictures, which an index (MPF) lists. Of them, an HDR gain map is enlarged and carried over."""

import re
import struct
from io import BytesIO

from redetail.imaging import exif
from redetail.imaging.formats.segments import APP1, APP2, START, XMP, Segment, segments_in
from redetail.imaging.picture import GainMap, Size
from redetail.imaging.vips import load, turned

_INDEX, _ISO = b"MPF\0", b"urn:iso:std:iso:ts:21496:-1\0"
_VERSION, _COUNT, _LIST = 0xB000, 0xB001, 0xB002
_PREVIEW, _PRIMARY = 0x01, 0x03  # classes of pictures
_DESCRIPTION = (
    b'<rdf:Description rdf:about="" xmlns:hdrgm="http://ns.adobe.com/hdr-gain-map/1.0/"'
    b' xmlns:Container="http://ns.google.com/photos/1.0/container/"'
    b' xmlns:Item="http://ns.google.com/photos/1.0/container/item/" hdrgm:Version="1.0"><Container:Directory><rdf:Seq>'
    b'<rdf:li rdf:parseType="Resource"><Container:Item Item:Semantic="Primary" Item:Mime="image/jpeg"/></rdf:li>'
    b'<rdf:li rdf:parseType="Resource"><Container:Item Item:Semantic="GainMap" Item:Mime="image/jpeg"'
    b' Item:Length="%d"/></rdf:li></rdf:Seq></Container:Directory></rdf:Description>'
)


def further_pictures(data: bytes, segments: list[Segment]) -> list[bytes]:
    """Without previews. One that is missing, since an editor kept the index alone, is left out too."""
    index = next((each for each in segments if each.marker == APP2 and each.body.startswith(_INDEX)), None)
    if not index:
        return []
    block, pictures = index.body[len(_INDEX) :], []
    rows = bytes(exif.tags_in(block).get(_LIST, b""))
    for kind, length, offset in struct.iter_unpack(
        "<3I4x" if block[:2] == b"II" else ">3I4x", rows[len(rows) % 16 :][:256]
    ):
        picture = data[index.offset + len(_INDEX) + offset :][:length]
        if offset and kind >> 16 & 0xFF != _PREVIEW and picture.startswith(START):
            pictures.append(picture)
    return pictures


def is_gain_map(jpeg: bytes) -> bool:
    return any(re.search(rb"hdrgm:|HDRGainMap|hdrgainmap|" + _ISO, each.body) for each in _own_segments(jpeg))


def gain_map_of(jpeg: bytes, segments: list[Segment], size: Size, orientation: int) -> GainMap:
    """`segments` and `size` are the main picture's."""
    image = load("jpeg", jpeg)
    image.avg()  # so that damage shows now
    announcement = b"".join(bytes(each) for each in segments if each.body.startswith(_ISO))
    return GainMap(jpeg, announcement, max(image.width, image.height) / max(size), orientation)


def resized(gain_map: GainMap, size: Size) -> bytes:
    """As a JPEG, for a main picture of this size."""
    image = turned(load("jpeg", gain_map.jpeg), gain_map.orientation)
    width, height = (max(1, round(side * min(1, gain_map.share))) for side in size)
    image = image.resize(width / image.width, vscale=height / image.height, kernel="mitchell")
    plain = image.jpegsave_buffer(Q=95, subsample_mode="off", keep="none")
    return START + b"".join(map(bytes, _own_segments(gain_map.jpeg))) + bytes(plain[2:])


def description(gain_map: GainMap, length: int) -> bytes:
    """For the main picture's XMP, if the map is of the kind that is told of there."""
    return _DESCRIPTION % length if any(b"hdrgm:" in each.body for each in _own_segments(gain_map.jpeg)) else b""


def index(place: int, main_length: int, map_length: int) -> Segment:
    """For that place in the file."""
    rows = struct.pack(">3I4x3I4x", _PRIMARY << 16, main_length, 0, 0, map_length, max(0, main_length - place - 8))
    # Some readers take the layout for granted: the directory first, and the list after it.
    table = struct.pack(">HHHI4sHHIIHHIII", 3, _VERSION, 7, 4, b"0100", _COUNT, 4, 1, 2, _LIST, 7, 32, 50, 0)
    return Segment(APP2, _INDEX + b"MM\0*\0\0\0\x08" + table + rows)


def _own_segments(jpeg: bytes) -> list[Segment]:
    """Those that say how the map is applied."""
    found = segments_in(BytesIO(jpeg))
    return [each for each in found if each.marker == APP2 or (each.marker == APP1 and each.body.startswith(XMP))]
