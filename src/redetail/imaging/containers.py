"""What a PNG, WebP, AVIF or HEIC says in chunks that its decoder passes over."""

import re
from pathlib import Path

import pyvips

from redetail.imaging.metadata import blob_fields
from redetail.imaging.photo import Photo

# Colour primaries and transfer curves, as ITU-T H.273 numbers them.
_LIKE_SRGB, _DISPLAY_P3, _HDR_CURVES = (0, 1, 2, 5, 6), 12, (16, 18)


def png_chunks(path: Path) -> dict[bytes, bytes]:
    """Those of an animation, of a colour space, and EXIF, which libvips misses when it follows the pixels."""
    found = {}
    with path.open("rb") as file:
        file.seek(8)
        while len(head := file.read(8)) == 8 and head[4:] != b"IEND":
            length = int.from_bytes(head[:4])
            if head[4:] in (b"acTL", b"cICP", b"gAMA", b"sRGB", b"eXIf"):
                found[head[4:]], length = file.read(min(length, 1 << 24)), 0
            file.seek(length + 4, 1)
    return found


def is_lossless_webp(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(12)
        while (chunk := file.read(8)) and not chunk.startswith((b"VP8 ", b"VP8L")):
            size = int.from_bytes(chunk[4:], "little")
            file.seek(size + size % 2, 1)
    return chunk.startswith(b"VP8L")


def heif_header(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(1 << 16)


def keep_heif_colour(photo: Photo, path: Path) -> None:
    if found := re.search(rb"colrnclx\0(.)\0(.)", heif_header(path), re.DOTALL):
        _keep_coded_colour(photo, ord(found[1]), ord(found[2]))


def keep_png_colour(photo: Photo, path: Path) -> None:
    chunks = png_chunks(path)
    gamma = int.from_bytes(chunks.get(b"gAMA", b"")) / 100_000
    if b"cICP" in chunks:
        _keep_coded_colour(photo, *chunks[b"cICP"][:2])
    elif gamma and abs(gamma - 1 / 2.2) > 0.01 and b"sRGB" not in chunks and "icc-profile-data" not in photo.fields:
        photo.notes.append(f"its gamma of {1 / gamma:.1f} is not carried over; the pixel values are kept")


def _keep_coded_colour(photo: Photo, primaries: int, curve: int) -> None:
    """A colour space that is given by numbers and not by a profile."""
    if "icc-profile-data" in photo.fields or photo.pixels.shape[2] < 3:
        return
    if curve in _HDR_CURVES or primaries not in (*_LIKE_SRGB, _DISPLAY_P3):
        photo.notes.append("its HDR or wide-gamut tag is not carried over; the pixel values are kept")
    elif primaries == _DISPLAY_P3:
        photo.fields |= blob_fields(icc_profile=pyvips.Image.profile_load("p3"))
