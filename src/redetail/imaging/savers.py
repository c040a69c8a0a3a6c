"""How each format is saved, with what libvips would lose or garble of its metadata."""

import mmap
import os
import struct
import zlib
from dataclasses import dataclass, field
from pathlib import Path

import pyvips
from PIL import Image

from redetail.imaging.exif import MAKER_NOTE_LOST, append_metadata, is_pinned, maker_note, updated_in_place
from redetail.imaging.metadata import captions_in
from redetail.imaging.vips import to_array

DEFAULT_QUALITY = 95
_LONGEST_XMP, _LONGEST_EXIF = 60_000, 65_527  # in a JPEG's segment
_CLASSIC_TIFF_BYTES = 3_900_000_000
_PNG_HEADER = 33  # bytes, up to the end of IHDR


@dataclass
class Draft:
    """A finished image, and what is to be saved with it."""

    path: Path
    image: pyvips.Image
    quality: int | None  # WebP is lossless unless this is given
    dpi: float | None  # if the user set one
    strip: bool
    has_metadata: bool
    exif: bytes = b""
    xmp: bytes = b""
    short_xmp: bytes = b""  # without a JPEG's extension
    iptc: bytes = b""
    stamp: bytes = b""
    notes: list[str] = field(default_factory=list)

    def save(
        self, saver: str, *, xmp: bytes = b"", iptc: bytes = b"", own_exif: bool = False, **options: object
    ) -> None:
        image = self.image.copy()
        for name, blob in {"xmp-data": xmp, "iptc-data": iptc}.items():
            if blob:
                image.set_type(pyvips.GValue.blob_type, name, blob)
        keep = "xmp:iptc:icc:other" if own_exif else "all" if self.has_metadata else "icc"
        getattr(image, saver)(os.fsencode(self.path), keep=keep, **options)

    def exif_with_note(self) -> bytes:
        """libvips rewrites EXIF, which garbles a maker note. So a block that has one is put in by hand."""
        return (
            updated_in_place(self.exif, (self.image.width, self.image.height), self.dpi)
            if maker_note(self.exif)
            else b""
        )

    def drop_maker_note(self) -> None:
        self.image.remove("exif-ifd2-MakerNote")
        self.notes.append(MAKER_NOTE_LOST)

    def insert(self, offset: int, data: bytes) -> None:
        with self.path.open("r+b") as file:
            length = file.seek(0, 2)
            file.write(data)  # makes room
            file.flush()
            with mmap.mmap(file.fileno(), 0) as whole:
                whole.move(offset + len(data), offset, length - offset)
                whole[offset : offset + len(data)] = data


def save_jpeg(draft: Draft) -> None:
    xmp = next(packet for packet in (draft.xmp, draft.short_xmp, b"") if len(packet) <= _LONGEST_XMP)
    if xmp != draft.xmp:
        draft.notes.append(f"its {'extended ' if xmp else ''}XMP is too long for JPEG, and was left out")
    if len(exif := draft.exif_with_note()) > _LONGEST_EXIF:
        exif = b""
        draft.drop_maker_note()
    draft.has_metadata |= not draft.strip  # or the resolution would go too
    iptc, quality = captions_in(draft.iptc, bare=False), draft.quality or DEFAULT_QUALITY
    draft.save("jpegsave", xmp=xmp, iptc=iptc, own_exif=bool(exif), Q=quality, subsample_mode="off")
    if exif:
        draft.insert(2, b"\xff\xe1" + struct.pack(">H", len(exif) + 8) + b"Exif\0\0" + exif)


def save_png(draft: Draft) -> None:
    exif = draft.exif_with_note()
    draft.save("pngsave", own_exif=bool(exif), compression=3, filter="paeth")
    # libvips would put XMP into a zTXt chunk, which is Latin-1.
    chunks = exif and b"eXIf" + exif, draft.xmp and b"iTXtXML:com.adobe.xmp" + bytes(5) + draft.xmp
    if data := b"".join(
        (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) for chunk in chunks if chunk
    ):
        draft.insert(_PNG_HEADER, data)


def save_tiff(draft: Draft) -> None:
    image, captions = draft.image, captions_in(draft.iptc, bare=True)
    big = (
        image.width * image.height * image.bands * {"uchar": 1, "ushort": 2}.get(image.format, 4) > _CLASSIC_TIFF_BYTES
    )
    predictor = "float" if image.format == "float" else "horizontal"
    draft.save("tiffsave", xmp=draft.xmp, compression="deflate", level=1, predictor=predictor, bigtiff=big)
    if is_pinned(maker_note(draft.exif)):
        draft.notes.append(MAKER_NOTE_LOST)
    if (draft.exif or captions) and big:
        draft.notes.append("a TIFF this large is written without its EXIF and IPTC")
    elif draft.exif or captions:
        with draft.path.open("r+b") as file:
            append_metadata(file, draft.exif, captions, (image.width, image.height))


def save_webp(draft: Draft) -> None:
    quality = draft.quality or DEFAULT_QUALITY
    draft.save("webpsave", xmp=draft.xmp, Q=quality, lossless=draft.quality is None, smart_subsample=True, effort=2)
    if exif := draft.exif_with_note():
        data, start = draft.path.read_bytes(), 12
        while start < len(data) and data[start : start + 4] != b"EXIF":
            start = _after_chunk(data, start)
        chunk = b"EXIF" + struct.pack("<I", len(exif)) + exif + bytes(len(exif) % 2)
        body = data[8:start] + chunk + data[_after_chunk(data, start) :]
        draft.path.write_bytes(b"RIFF" + struct.pack("<I", len(body)) + body)


def _after_chunk(riff: bytes, start: int) -> int:
    length = int.from_bytes(riff[start + 4 : start + 8], "little")
    return start + 8 + length + length % 2


def save_avif(draft: Draft) -> None:
    if is_pinned(note := maker_note(draft.exif)) or note.startswith(b"Nikon"):  # whose inner directory is lost
        draft.drop_maker_note()
    depth, quality = 12 if draft.image.format == "ushort" else 8, draft.quality or DEFAULT_QUALITY
    draft.save("heifsave", xmp=draft.xmp, Q=quality, compression="av1", subsample_mode="off", bitdepth=depth, effort=2)


def save_bmp(draft: Draft) -> None:
    image = draft.image
    pixels = to_array(image).squeeze(2) if image.bands == 1 else to_array(image)
    Image.fromarray(pixels).save(draft.path, "BMP", dpi=(image.xres * 25.4, image.yres * 25.4))


def save_ppm(draft: Draft) -> None:
    image = draft.image
    peak, stored = (65535, ">u2") if image.format == "ushort" else (255, "u1")
    if draft.dpi:
        draft.notes.append("PPM has no place for a density")
    with draft.path.open("wb") as file:
        file.write(
            b"P%d\n# %b\n%d %d\n%d\n" % (6 if image.bands == 3 else 5, draft.stamp, image.width, image.height, peak)
        )
        for top in range(0, image.height, 256):
            file.write(to_array(image.crop(0, top, image.width, min(256, image.height - top))).astype(stored).tobytes())
