"""What a PNG, WebP, AVIF or HEIC says in chunks that its decoder passes over."""

import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyvips

from redetail.errors import InputError
from redetail.imaging.metadata import blob_fields, follow_exif, made_profile
from redetail.imaging.photo import Fields, Photo, widened

# Colour primaries and transfer curves, as ITU-T H.273 numbers them.
_LIKE_SRGB, _DISPLAY_P3, _HDR_CURVES = (0, 1, 2, 5, 6), 12, (16, 18)
_SRGB_CHROMATICITIES = 0.3127, 0.329, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06  # of white, red, green and blue
_LONGEST_CHUNK = 1 << 24
_START_OF_SCAN = 0xDA
# PNG's texts that hold metadata. ImageMagick, GIMP and exiv2 write "raw profiles", in hexadecimal.
_TEXTS = {b"XML:com.adobe.xmp": "xmp"} | {
    b"Raw profile type " + kind: name
    for name, kinds in {"exif": b"exif APP1", "xmp": b"xmp", "iptc": b"iptc 8bim", "icc_profile": b"icc icm"}.items()
    for kind in kinds.split()
}


def png_chunks(path: Path, *kinds: bytes) -> Iterator[tuple[bytes, bytes]]:
    with path.open("rb") as file:
        file.seek(8)
        while len(head := file.read(8)) == 8 and head[4:] != b"IEND":
            end = file.tell() + int.from_bytes(head[:4]) + 4
            if head[4:] in kinds:
                yield head[4:], file.read(min(int.from_bytes(head[:4]), _LONGEST_CHUNK))
            file.seek(end)


def png_fields(path: Path) -> Fields:
    """The metadata that libvips misses when it follows the pixels or is kept as text."""
    blobs = {}
    for kind, data in png_chunks(path, b"eXIf", b"tEXt", b"zTXt", b"iTXt"):
        keyword, _, text = data.partition(b"\0")
        if kind == b"eXIf":
            blobs["exif"] = data
        elif keyword in _TEXTS:
            with suppress(ValueError, zlib.error):  # like any damaged text, it does not spoil the picture
                packed = kind == b"zTXt" or (kind == b"iTXt" and text[:1] == b"\1")
                text = text[1:] if kind == b"zTXt" else text[2:].split(b"\0", 2)[-1] if kind == b"iTXt" else text
                text = zlib.decompressobj().decompress(text, _LONGEST_CHUNK) if packed else text
                if keyword.startswith(b"Raw"):  # a name, a length, and the digits
                    text = bytes.fromhex(b"".join(text.split()[2:]).decode())
                blobs.setdefault(_TEXTS[keyword], text)
    return blob_fields(**blobs)


def jpeg_xmp(path: Path) -> tuple[bytes, bytes]:
    """Its packet, and the extension that is spread over further segments."""
    packet, pieces = b"", {}
    with path.open("rb") as file:
        file.seek(2)
        while len(head := file.read(4)) == 4 and head[0] == 0xFF and head[1] != _START_OF_SCAN:
            name, _, body = file.read(max(0, int.from_bytes(head[2:]) - 2)).partition(b"\0")
            if name == b"http://ns.adobe.com/xap/1.0/":
                packet = packet or body
            elif name == b"http://ns.adobe.com/xmp/extension/":  # a digest, the whole length, this piece's offset
                pieces[body[36:40]] = body[40:]
    return packet, b"".join(pieces[offset] for offset in sorted(pieces))


def is_lossless_webp(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(12)
        while (chunk := file.read(8)) and not chunk.startswith((b"VP8 ", b"VP8L")):
            size = int.from_bytes(chunk[4:], "little")
            file.seek(size + size % 2, 1)
    return chunk.startswith(b"VP8L")


def check_heif_is_still(path: Path) -> None:
    if _heif_header(path)[8:12] in (b"avis", b"msf1", b"hevc", b"hevx"):
        raise InputError("it is animated, and only stills are restored; split it into files")


def complete_heif(photo: Photo, path: Path, bits: int, stills: int) -> None:
    """What both decoders of HEIF leave undone."""
    if 8 < bits < 16:  # they only shift, which leaves white short of white
        photo.pixels = widened(photo.pixels >> (16 - bits), bits)
    if stills > 1:
        photo.notes.append(f"it holds {stills} stills, of which only the primary one was restored")
    if found := re.search(rb"colrnclx\0(.)\0(.)", _heif_header(path), re.DOTALL):
        _keep_coded_colour(photo, ord(found[1]), ord(found[2]))
    follow_exif(photo)


def keep_png_colour(photo: Photo, path: Path) -> None:
    chunks = dict(png_chunks(path, b"cICP", b"cHRM", b"gAMA", b"sRGB"))
    if b"cICP" in chunks:
        return _keep_coded_colour(photo, *chunks[b"cICP"][:2])
    if b"sRGB" in chunks or "icc-profile-data" in photo.fields:
        return
    gamma = 100_000 / (int.from_bytes(chunks.get(b"gAMA", b"")) or 45_455)
    points = np.frombuffer(chunks[b"cHRM"], ">u4") / 100_000 if len(chunks.get(b"cHRM", b"")) == 32 else np.zeros(8)
    if photo.pixels.shape[2] > 2 and points.all() and not np.allclose(points, _SRGB_CHROMATICITIES, atol=0.005):
        photo.fields |= made_profile("rgb", whitepoint=points[:2].tolist(), primaries=points[2:].tolist(), gamma=gamma)
    elif abs(gamma - 2.2) > 0.05:
        photo.notes.append(f"its gamma of {gamma:.1f} is not carried over; the pixel values are kept")


def _heif_header(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(1 << 16)


def _keep_coded_colour(photo: Photo, primaries: int, curve: int) -> None:
    """A colour space that is given by numbers and not by a profile."""
    if "icc-profile-data" in photo.fields or photo.pixels.shape[2] < 3:
        return
    if curve in _HDR_CURVES or primaries not in (*_LIKE_SRGB, _DISPLAY_P3):
        photo.notes.append("its HDR or wide-gamut tag is not carried over; the pixel values are kept")
    elif primaries == _DISPLAY_P3:
        photo.fields |= blob_fields(icc_profile=pyvips.Image.profile_load("p3"))
