"""PNG. libvips decodes it. It is encoded here, in bands on several threads, which is several times as fast."""

import struct
import zlib
from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import BinaryIO

import numpy as np
from isal import isal_zlib

from redetail.imaging.colour import SRGB, SRGB_POINTS, Space, coded_space, space_from
from redetail.imaging.contents import Contents, Source, opened, still
from redetail.imaging.decoding import to_picture
from redetail.imaging.draft import Draft
from redetail.imaging.metadata import as_resource, captions_in, from_blocks, upright_size
from redetail.imaging.picture import Metadata, Picture, Pixels, in_full_range
from redetail.imaging.vips import load

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_TEXTS, _COLOURS = (b"tEXt", b"zTXt", b"iTXt"), (b"cICP", b"cHRM", b"gAMA", b"sRGB")
_XMP = b"XML:com.adobe.xmp"
# The texts that hold other metadata. ImageMagick, GIMP and exiv2 write "raw profiles", in hexadecimal.
_BLOCKS = {_XMP: "xmp"} | {
    b"Raw profile type " + kind: name
    for name, kinds in {"exif": b"exif APP1", "xmp": b"xmp", "iptc": b"iptc 8bim", "profile": b"icc icm"}.items()
    for kind in kinds.split()
}
_LONGEST_TEXT = 1 << 26
_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}  # for each number of channels
_PAETH, _CACHED = 4, 1 << 17  # a filter; the bytes that are filtered at once


def chunks_in(source: Source, kinds: Container[bytes]) -> Iterator[tuple[bytes, bytes]]:
    with opened(source) as file:
        size = file.seek(0, 2)
        file.seek(len(SIGNATURE))
        while len(head := file.read(8)) == 8 and head[4:] != b"IEND":
            length, start = int.from_bytes(head[:4]), file.tell()
            if head[4:] in kinds:
                yield head[4:], file.read(min(length, size - start))
            file.seek(start + length + 4)


def chunk(kind: bytes, data: bytes = b"") -> bytes:
    return len(data).to_bytes(4) + kind + data + isal_zlib.crc32(data, isal_zlib.crc32(kind)).to_bytes(4)


def read(source: Source) -> Contents:
    header = load("png", source, unlimited=True)  # our own limit on pixels takes the place of its limit on chunks
    found = list(chunks_in(source, (*_TEXTS, *_COLOURS, b"eXIf", b"pHYs")))
    chunks, (metadata, profile) = dict(found), _metadata_in(found)
    if chunks.get(b"pHYs", b"")[8:] == b"\1":  # in metres
        metadata = replace(metadata, resolution=(header.xres, header.yres))

    def decode() -> Picture:
        picture = to_picture(load("png", source, unlimited=True), metadata)
        return _with_colour(replace(picture, space=Space(picture.space.profile or profile)), chunks)

    return still(upright_size(header.width, header.height, metadata), decode)


def save(draft: Draft, file: BinaryIO) -> None:
    file.write(head_of(draft))
    file.writelines(chunk(b"IDAT", piece) for piece in deflated(draft))
    file.write(chunk(b"IEND"))


def head_of(draft: Draft) -> bytes:
    image, metadata, space = draft.image, draft.metadata, draft.space
    depth = 16 if image.format == "ushort" else 8
    captions = as_resource(metadata.iptc)
    chunks = [
        b"IHDR" + struct.pack(">2I2B3x", image.width, image.height, depth, _COLOUR_TYPES[image.bands]),
        b"cICP" + bytes([*space.hdr, 0, 1]) if space.hdr else b"",
        space.profile and b"iCCPicc\0\0" + zlib.compress(space.profile),
        b"pHYs" + struct.pack(">2IB", *(min(2**31 - 1, round(each * 1000)) for each in metadata.resolution), 1),
        metadata.exif and b"eXIf" + metadata.exif,
        metadata.xmp and b"iTXt" + _XMP + bytes(5) + draft.whole_xmp,
        metadata.iptc and b"tEXtRaw profile type iptc\0\niptc\n%8d\n%b\n" % (len(captions), captions.hex().encode()),
        *metadata.texts,
    ]
    return SIGNATURE + b"".join(chunk(each[:4], each[4:]) for each in chunks if each)


def deflated(draft: Draft) -> Iterator[bytes]:
    """One zlib stream. Each band is deflated by itself and ends on a whole byte, so the pieces can be joined."""

    def band(top: int, bottom: int) -> tuple[Pixels, bytes]:
        rows = draft.rows(max(0, top - 1), bottom)
        filtered = _filtered(rows if top else np.concatenate([np.zeros_like(rows[:1]), rows]))
        packer = isal_zlib.compressobj(1, wbits=-15)
        is_last = bottom == draft.image.height
        return filtered, packer.compress(filtered) + packer.flush(zlib.Z_FINISH if is_last else zlib.Z_SYNC_FLUSH)

    waiting, checksum = b"\x78\x01", 1
    for index, (filtered, piece) in enumerate(draft.in_bands(band)):
        if index:
            yield waiting
        waiting, checksum = piece if index else waiting + piece, isal_zlib.adler32(filtered, checksum)
    yield waiting + checksum.to_bytes(4)


def _filtered(pixels: Pixels) -> Pixels:
    """Each row but the first, less Paeth's prediction of it, behind the number of that filter."""
    step = pixels.shape[2] * pixels.itemsize
    rows = pixels.astype(pixels.dtype.newbyteorder(">"), copy=False).view(np.uint8).reshape(len(pixels), -1)
    result = np.empty((len(rows) - 1, rows.shape[1] + 1), np.uint8)
    result[:, 0], result[:, 1 : 1 + step] = _PAETH, rows[1:, :step] - rows[:-1, :step]
    count = max(1, _CACHED // rows.shape[1])
    for top in range(0, len(result), count):
        part = rows[top : top + count + 1]
        left, above = part[1:, :-step], part[:-1, step:]
        # The same choice as the standard's, in a form that never leaves 8 bits.
        low, high = np.minimum(left, above), np.maximum(left, above)
        corner = np.minimum(np.maximum(part[:-1, :-step], low), high)
        up, down = high - corner, corner - low
        corner += up * (down <= up // 2).view(np.uint8)
        corner -= down * (up <= down // 2).view(np.uint8)
        np.subtract(part[1:, step:], corner, out=result[top : top + count, 1 + step :])
    return result


def _metadata_in(chunks: list[tuple[bytes, bytes]]) -> tuple[Metadata, bytes]:
    """With a profile, if one is kept as text. Other texts stay as they are, byte for byte."""
    blocks, texts = {"exif": block} if (block := dict(chunks).get(b"eXIf")) else {}, []
    for kind, data in chunks:
        keyword, _, text = data.partition(b"\0")
        if kind in _TEXTS and keyword in _BLOCKS:
            with suppress(ValueError, zlib.error):  # like any damaged text, it does not spoil the picture
                packed = kind == b"zTXt" or (kind == b"iTXt" and text[:1] == b"\1")
                text = text[1:] if kind == b"zTXt" else text[2:].split(b"\0", 2)[-1] if kind == b"iTXt" else text
                text = zlib.decompressobj().decompress(text, _LONGEST_TEXT) if packed else text
                if keyword != _XMP:  # a name, a length, and the digits
                    text = bytes.fromhex(b"".join(text.split()[2:]).decode())
                blocks.setdefault(_BLOCKS[keyword], text)
        elif kind in _TEXTS and keyword != b"redetail":
            texts.append(kind + data)
    metadata = from_blocks(blocks.get("exif"), blocks.get("xmp"))
    return replace(metadata, iptc=captions_in(blocks.get("iptc", b"")), texts=tuple(texts)), blocks.get("profile", b"")


def _with_colour(picture: Picture, chunks: dict[bytes, bytes]) -> Picture:
    channels = picture.colour.shape[2]
    if len(code := chunks.get(b"cICP", b"")) == 4:
        if not code[3]:
            picture.colour[:] = in_full_range(picture.colour)
        if space := coded_space(code[0], code[1], channels, picture.space.profile):
            return replace(picture, space=space)
        return picture.noting("its colour space is not known; the pixel values are kept")
    if b"sRGB" in chunks or picture.space != SRGB:
        return picture
    gamma = 100_000 / (int.from_bytes(chunks.get(b"gAMA", b"")[:4]) or 45_455)
    points = np.frombuffer(chunks[b"cHRM"], ">u4") / 100_000 if len(chunks.get(b"cHRM", b"")) == 32 else np.zeros(8)
    has_points = channels == 3 and points.all() and not np.allclose(points, SRGB_POINTS, atol=0.005)
    if not has_points and (abs(gamma - 2.2) <= 0.05 or not 0.1 < gamma < 10):
        return picture
    own = tuple(points.tolist()) if has_points else SRGB_POINTS if channels == 3 else None
    return replace(picture, space=space_from(own, gamma))
