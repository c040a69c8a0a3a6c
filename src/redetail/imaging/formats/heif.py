"""AVIF and HEIC, which share a container. libheif decodes both, and leaves some of what its boxes say undone."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import BinaryIO

import numpy as np
import pyvips
from PIL.ExifTags import IFD

from redetail.errors import InputError, require_extra
from redetail.imaging import exif, xmp
from redetail.imaging.colour import Space, coded_space, named_space
from redetail.imaging.contents import Contents, Source, opened, still, whole
from redetail.imaging.draft import DEFAULT_QUALITY, Draft
from redetail.imaging.metadata import exif_with_resolution, from_blocks, upright
from redetail.imaging.picture import Picture, in_full_range, unpremultiplied, widened
from redetail.imaging.vips import field, load, to_array, with_blobs

_SEQUENCES = b"avis", b"msf1", b"hevc", b"hevx"
_OTHER_PARTS = {"HDR gain map": rb"hdrgainmap|\0tmap", "depth map": rb"auxid:2|auxiliary:depth"}
_LONGEST_HEAD = 1 << 22
_BT_601, _FULL_RANGE = 6, 0x80  # how libheif turns RGB into YCbCr unless it is told otherwise


@dataclass(frozen=True)
class _Box:
    kind: bytes
    start: int  # of its length
    body: bytes

    def inner(self, skip: int = 0) -> dict[bytes, "_Box"]:
        return {box.kind: box for box in _boxes(self.body[skip:], self.start + 8 + skip)}


def read_avif(source: Source) -> Contents:
    meta, header = _meta_of(source), load("heif", source)  # the primary picture, which libheif turns upright

    def decode() -> Picture:
        image = load("heif", source)
        metadata = from_blocks(field(image, "exif-data"), field(image, "xmp-data"))
        picture = Picture(to_array(image), Space(field(image, "icc-profile-data")), upright(metadata))
        return _completed(picture, meta, image.get("bits-per-sample"), image.get("n-pages"))

    return still((header.width, header.height), decode, lossy=True)


def read_heic(source: Source) -> Contents:
    require_extra("heic", "pillow_heif", kind=InputError)
    import pillow_heif

    meta, heif = _meta_of(source), pillow_heif.open_heif(whole(source), convert_hdr_to_8bit=False)

    def decode() -> Picture:
        metadata = upright(from_blocks(heif.info.get("exif"), heif.info.get("xmp")))
        pixels, space = np.atleast_3d(np.array(heif))[:, : heif.size[0]], Space(heif.info.get("icc_profile") or b"")
        return _completed(Picture(pixels, space, metadata), meta, heif.info["bit_depth"], len(heif))

    return still(heif.size, decode, lossy=True)


def save_avif(draft: Draft, file: BinaryIO) -> None:
    block, notes = exif.fitted(exif_with_resolution(draft.metadata), 60_000)
    tags = exif.tags_in(block)
    if exif.is_pinned(note := exif.maker_note(tags)) or note.startswith(b"Nikon"):  # whose inner directory is lost
        block, notes = exif.block_of(tags := exif.without_maker_note(tags), block), [*notes, exif.MAKER_NOTE_LOST]
    # libvips writes no tag for HDR, so a profile holds its place.
    profile = named_space("srgb").profile if draft.space.hdr else draft.space.profile
    image = (
        draft.image
        if draft.image.bands > 2
        else draft.image.colourspace("rgb16" if draft.image.format == "ushort" else "srgb")
    )
    image = with_blobs(image, exif=block and exif.PREFIX + block, xmp=draft.whole_xmp, icc_profile=profile)
    across, down = draft.metadata.resolution
    data = image.copy(xres=across, yres=down).heifsave_buffer(
        Q=draft.quality or DEFAULT_QUALITY, bitdepth=12 if image.format == "ushort" else 8, compression="av1",
        subsample_mode="off", effort=2, keep="all" if block else "icc:xmp",
    )  # fmt: skip
    kept = exif.tags_in(
        field(pyvips.Image.heifload_buffer(data, unlimited=True), "exif-data").removeprefix(exif.PREFIX)
    )
    lost = (tags.keys() - kept.keys()) | (tags.get(IFD.Exif, {}).keys() - kept.get(IFD.Exif, {}).keys())
    if lost:
        notes.append(f"AVIF's encoder left out its EXIF {', '.join(map(exif.name_of, sorted(lost)))}")
    draft.notes.extend(notes)
    file.write(_tagged(data, *draft.space.hdr) if draft.space.hdr else data)


def _boxes(data: bytes, offset: int = 0) -> Iterator[_Box]:
    start = 0
    while (length := int.from_bytes(data[start : start + 4])) >= 8:
        yield _Box(data[start + 4 : start + 8], offset + start, data[start + 8 : start + length])
        start += length


def _meta_of(source: Source) -> _Box:
    with opened(source) as file:
        if file.read(12)[8:] in _SEQUENCES:
            raise InputError("redetail does not read an animated AVIF or HEIC; save it as animated WebP or PNG")
        start = file.seek(0)
        while len(head := file.read(16)) == 16:
            length = int.from_bytes(head[8:] if head[:4] == b"\0\0\0\1" else head[:4])
            if head[4:8] == b"meta":
                return _Box(b"meta", start, head[8:] + file.read(min(length, _LONGEST_HEAD) - 16))
            start = file.seek(start + max(8, length))
    raise EOFError("its directory is missing")


def _primary_properties(meta: dict[bytes, _Box]) -> list[_Box]:
    """Its thumbnail, alpha and gain map have their own. A grid may leave them to its tiles, which come next."""
    primary, parts = int.from_bytes(meta[b"pitm"].body[4:]), meta[b"iprp"].inner()
    items = [primary, *_referred(meta, b"dimg", primary)[:1]]
    properties, table = list(_boxes(parts[b"ipco"].body)), parts[b"ipma"].body
    id_size, index_size, start, found = 4 if table[0] else 2, 1 + (table[3] & 1), 8, {}
    while start + id_size < len(table):
        item, first = int.from_bytes(table[start : start + id_size]), start + id_size + 1
        start = first + table[first - 1] * index_size
        found[item] = np.frombuffer(table[first:start], f">u{index_size}") % (1 << 8 * index_size - 1)
    return [properties[index - 1] for item in items for index in found.get(item, ()) if index]


def _referred(meta: dict[bytes, _Box], kind: bytes, item: int) -> list[int]:
    references = meta[b"iref"].body if b"iref" in meta else b"\0"
    size = 4 if references[0] else 2
    for box in _boxes(references[4:]):
        if box.kind == kind and int.from_bytes(box.body[:size]) == item:
            return [int(other) for other in np.frombuffer(box.body[size + 2 :], f">u{size}")]
    return []


def _completed(picture: Picture, meta: _Box, bits: int, stills: int) -> Picture:
    boxes, pixels = meta.inner(4), picture.pixels
    properties = _primary_properties(boxes)
    code = next((box.body[4:11] for box in properties if box.kind == b"colr" and box.body[:4] == b"nclx"), None)
    primaries, curve, _, flags = struct.unpack(">3HB", code) if code else (1, 13, _BT_601, _FULL_RANGE)
    is_grey = any(
        box.body[2] & 0x10 if box.kind == b"av1C" else box.kind == b"hvcC" and not box.body[16] & 3
        for box in properties
    )
    if is_grey and pixels.shape[2] > 2:
        pixels = np.ascontiguousarray(pixels[..., ::3])
    deep = widened(pixels >> (16 - bits), bits) if 8 < bits < 16 else pixels  # a mere shift leaves white short of white
    if is_grey and not flags & _FULL_RANGE:
        deep[..., 0] = in_full_range(pixels[..., 0])
    if picture.has_alpha and _referred(boxes, b"prem", int.from_bytes(boxes[b"pitm"].body[4:])):
        deep = unpremultiplied(deep)
    picture = replace(picture, pixels=deep)

    lost = [*(part for part, mark in _OTHER_PARTS.items() if re.search(mark, meta.body))]
    notes = [f"its {part} was left out" for part in dict.fromkeys(lost + xmp.other_parts(picture.metadata.xmp))]
    if stills > 1:
        notes.append(f"it holds {stills} stills, of which only the primary one was restored")
    if space := coded_space(primaries, curve, picture.colour.shape[2], picture.space.profile):
        return replace(picture, space=space).noting(*notes)
    return picture.noting(*notes, "its colour space is not known; the pixel values are kept")


def _tagged(avif: bytes, primaries: int, curve: int) -> bytes:
    """With these numbers in place of its profile. A free box takes up the slack, so the pixels stay where they are."""
    meta = _meta_of(avif)
    outer = meta.inner(4)[b"iprp"]
    inner = outer.inner()[b"ipco"]
    old = next(box for box in _boxes(inner.body, inner.start + 8) if box.kind == b"colr" and box.body[:4] != b"nclx")
    new = struct.pack(">I8s3HB", 19, b"colrnclx", primaries, curve, _BT_601, _FULL_RANGE)
    data, slack, end = bytearray(avif), len(old.body) + 8 - len(new), meta.start + 8 + len(meta.body)
    for box in (meta, outer, inner):
        struct.pack_into(">I", data, box.start, len(box.body) + 8 - slack)
    data[end:end] = struct.pack(">I4s", slack, b"free").ljust(slack, b"\0")
    data[old.start : old.start + len(old.body) + 8] = new
    return bytes(data)
