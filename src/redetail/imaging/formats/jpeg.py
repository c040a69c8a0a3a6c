"""JPEG. libvips codes the pixels, and the segments round them are read and written here."""

import re
import struct
from dataclasses import replace
from io import BytesIO
from typing import BinaryIO

import pyvips

from redetail.imaging import exif, xmp
from redetail.imaging.contents import Contents, Source, opened, still, whole
from redetail.imaging.decoding import to_picture
from redetail.imaging.draft import DEFAULT_QUALITY, Draft
from redetail.imaging.formats import gain_maps
from redetail.imaging.formats.segments import (
    APP0,
    APP1,
    APP2,
    APP13,
    COMMENT,
    LONGEST,
    START,
    XMP,
    Segment,
    bodies,
    segments_in,
    split,
)
from redetail.imaging.jpeg import read_tables
from redetail.imaging.metadata import PHOTOSHOP, as_resource, captions_in, from_blocks, upright_size
from redetail.imaging.picture import Metadata, Picture
from redetail.imaging.vips import load

# libjpeg only warns of these, and paints the rest of the picture grey. Its other warnings are harmless.
_LOST_DATA = re.compile("premature end|bad Huffman|bad arithmetic|instead of RST", re.IGNORECASE)
_EXTENDED_XMP, _PROFILE = b"http://ns.adobe.com/xmp/extension/\0", b"ICC_PROFILE\0"
_VIDEO = b"ftypmp4", b"ftypisom", b"ftypqt"


def read(source: Source) -> Contents:
    header = load("jpeg", source)
    with opened(source) as file:
        segments = list(segments_in(file))
    metadata = replace(_metadata_in(segments), resolution=(header.xres, header.yres))

    def decode() -> Picture:
        data, orientation = whole(source), exif.orientation_of(metadata.exif)
        try:
            picture = to_picture(load("jpeg", data, fail_on="warning"), metadata)
        except pyvips.Error as error:
            if _LOST_DATA.search(str(error)):
                raise
            picture = to_picture(load("jpeg", data), metadata)
        bare = START + b"".join(bytes(each) for each in segments if each.marker not in (APP1, APP2, APP13))
        return _with_other_parts(replace(picture, jpeg=read_tables(BytesIO(bare), orientation)), data, segments)

    return still(upright_size(header.width, header.height, metadata), decode, lossy=True)


def save(draft: Draft, file: BinaryIO) -> None:
    gain_map, second = draft.metadata.gain_map, b""
    if gain_map:
        second = gain_maps.resized(gain_map, (draft.image.width, draft.image.height))
    second_length = len(second) + (len(draft.stamp) + 4 if draft.stamp else 0)  # the stamp will lie in the last picture
    segments = _segments_of(draft, gain_maps.description(gain_map, second_length) if gain_map else b"")
    head = START + b"".join(map(bytes, segments)) + (gain_map.announcement if gain_map else b"")

    def index(main_length: int) -> bytes:
        return bytes(gain_maps.index(len(head), main_length, second_length)) if gain_map else b""

    file.seek(len(head + index(0)) - len(START))  # libvips's own start is written over
    file.flush()
    target = pyvips.Target.new_to_descriptor(file.fileno())
    draft.image.jpegsave_target(target, Q=draft.quality or DEFAULT_QUALITY, subsample_mode="off", keep="none")
    main_length = file.seek(0, 2)
    file.write(second)
    file.seek(0)
    file.write(head + index(main_length))


def _metadata_in(segments: list[Segment]) -> Metadata:
    first, *more = bodies(segments, APP1, exif.PREFIX) or [b""]
    block = first + b"".join(piece for piece in more if not piece.startswith((b"II*\0", b"MM\0*")))
    # Each piece has a digest, the whole length, and its own offset.
    pieces = {body[36:40]: body[40:] for body in bodies(segments, APP1, _EXTENDED_XMP)}
    packet, extension = next(iter(bodies(segments, APP1, XMP)), b""), b"".join(map(pieces.__getitem__, sorted(pieces)))
    return replace(
        from_blocks(block, packet or extension),
        extended_xmp=packet and extension,
        iptc=captions_in(b"".join(bodies(segments, APP13, PHOTOSHOP))),
        comments=tuple(bodies(segments, COMMENT)),
    )


def _with_other_parts(picture: Picture, data: bytes, segments: list[Segment]) -> Picture:
    metadata = picture.metadata
    lost = xmp.other_parts(metadata.xmp + metadata.extended_xmp)
    if any(brand in data for brand in _VIDEO):
        lost.append("motion photo's video")
    for other in gain_maps.further_pictures(data, segments):
        if picture.metadata.gain_map or not gain_maps.is_gain_map(other):
            lost.append("second picture, such as a depth map,")
            continue
        try:
            gain_map = gain_maps.gain_map_of(other, segments, picture.size, exif.orientation_of(metadata.exif))
            picture = picture.with_metadata(gain_map=gain_map)
        except pyvips.Error:
            lost.append("damaged gain map")
    if b"hdrgm:" in metadata.xmp and not picture.metadata.gain_map and not lost:
        lost.append("gain map")
    return picture.noting(*(f"its {part} was left out" for part in dict.fromkeys(lost)))


def _segments_of(draft: Draft, description: bytes) -> list[Segment]:
    metadata = draft.metadata
    density = [min(65_535, max(1, round(each * 25.4))) for each in metadata.resolution]
    block, notes = exif.fitted(metadata.exif, LONGEST - len(exif.PREFIX))
    packets = [xmp.with_description(x, description) if description else x for x in (draft.whole_xmp, metadata.xmp, b"")]
    packet = next(packet for packet in packets if len(XMP + packet) <= LONGEST)
    if packet != packets[0]:
        notes.append(f"its {'extended ' * (packet == packets[1])}XMP is too long for JPEG, and was left out")
    draft.notes.extend(notes)
    profile = split(APP2, _PROFILE + bytes(2), draft.space.profile)[:255]
    return [
        Segment(APP0, b"JFIF\0\1\1\1" + struct.pack(">3H", *density, 0)),
        *split(APP1, exif.PREFIX, block),
        *split(APP1, XMP, packet),
        *(Segment(APP2, _PROFILE + bytes([n, len(profile)]) + each.body[14:]) for n, each in enumerate(profile, 1)),
        *split(APP13, PHOTOSHOP, metadata.iptc and as_resource(metadata.iptc)),
        *(segment for comment in metadata.comments for segment in split(COMMENT, b"", comment)),
    ]
