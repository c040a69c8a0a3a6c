"""Reads TIFF. tifffile says what a file holds, and decodes the layouts that libvips would refuse or misread."""

import logging
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, BinaryIO, cast

import imagecodecs
import numpy as np
import pyvips
from numpy.typing import NDArray
from PIL.ExifTags import Base
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, SAMPLEFORMAT, TIFF, TiffFile, TiffPage

from redetail.errors import InputError
from redetail.imaging import exif
from redetail.imaging.calibration import GEO_TAGS, calibration_in
from redetail.imaging.colour import SRGB
from redetail.imaging.contents import Contents, Source, check_count, opened
from redetail.imaging.decoding import to_picture
from redetail.imaging.directories import Directory, Tiff
from redetail.imaging.metadata import captions_in, from_blocks
from redetail.imaging.picture import Picture, Size, unpremultiplied, widened
from redetail.imaging.vips import BAND_FORMATS, from_array, load, with_blobs

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # it warns of every odd tag

_COLOURS = {"MINISWHITE", "MINISBLACK", "RGB", "PALETTE", "SEPARATED", "YCBCR", "CIELAB"}
_JPEGS = {COMPRESSION.JPEG, COMPRESSION.OJPEG}
_IN_LIBVIPS = {
    "NONE",
    "CCITTRLE",
    "CCITTFAX3",
    "CCITTFAX4",
    "LZW",
    "OJPEG",
    "JPEG",
    "ADOBE_DEFLATE",
    "DEFLATE",
    "PACKBITS",
}
_AS_EXIF = {*exif.ABOUT_THE_PHOTO, Base.Orientation}
_WANTED = {*_AS_EXIF, *exif.DENSITY_TAGS, *GEO_TAGS, Base.XMLPacket, Base.InterColorProfile}
_LEFT_OUT = {37724: "Photoshop layers", 50839: "ImageJ labels and overlays", 50844: "satellite camera model"}
_EXACT = 0x100  # LittleCMS's flag against a coarse table of colours


def read(source: Source) -> Contents:
    with opened(source) as file, TiffFile(file) as tiff:
        sizes = [_checked_size(page) for page in _full_size_pages(tiff)]

    def decode() -> Iterator[Picture]:
        with opened(source) as file, TiffFile(file) as tiff:
            pages = _full_size_pages(tiff)
            first = Tiff.of(file).directory(pages[0].offset, {Base.ImageDescription})
            for page in pages:
                yield _decode(source, page, Tiff.of(file).directory(page.offset, _WANTED), first)

    return Contents(sizes, decode, "pages" if len(sizes) > 1 else "still")


def _full_size_pages(tiff: TiffFile) -> list[TiffPage]:
    check_count(len(tiff.pages))
    pages = [page.aspage() for page in tiff.pages]
    if not pages:
        raise EOFError("its directory is missing")
    if Tiff.of(cast("BinaryIO", tiff.filehandle)).after(pages[-1].offset) >= tiff.filehandle.size:
        raise EOFError("its last pages are missing")
    full_size = [page for page in pages if not page.subfiletype & 0b101]  # neither a reduced copy nor a mask
    if not full_size and pages[0].subifds:
        raise InputError("only its preview can be read, as in a camera's raw file; develop it to TIFF first")
    if pages[0].imagedepth > 1 or (tiff.imagej_metadata or {}).get("images", 1) > len(pages):
        raise InputError("its slices are not stored as pages, which redetail needs; save them as single files")
    return full_size or pages[:1]


def _checked_size(page: TiffPage) -> Size:
    colour = getattr(page.photometric, "name", page.photometric)
    if colour not in _COLOURS or (colour == "SEPARATED" and page.samplesperpixel - len(page.extrasamples) != 4):
        raise InputError(f"its colours are stored as {colour}, which redetail does not read; save it as RGB")
    if page.bitspersample == 1 and page.samplesperpixel > 1:
        raise InputError("it has several channels of 1 bit, which redetail does not read; save it in 8 bits")
    if page.compression not in TIFF.DECOMPRESSORS:
        raise InputError(f"redetail does not read its compression ({page.compression!r}); save it with LZW or ZIP")
    width, height = int(page.imagewidth), int(page.imagelength)
    return (height, width) if page.tags.valueof("Orientation", 1) in (5, 6, 7, 8) else (width, height)


def _decode(source: Source, page: TiffPage, tags: Directory, first_page: Directory) -> Picture:
    image = _image_of(source, page)
    notes = [f"its {what} were left out" for tag, what in _LEFT_OUT.items() if tag in page.tags]
    spare = page.extrasamples[:1] == (EXTRASAMPLE.UNSPECIFIED,)  # such as a scanner's infrared
    if spare or (page.photometric == PHOTOMETRIC.YCBCR and not page.extrasamples):  # to which libvips adds alpha
        image = image[: 3 if page.photometric == PHOTOMETRIC.YCBCR else image.bands - len(page.extrasamples)]
        notes += ["its extra channel, which is not transparency, was left out"] * spare
    if image.bands > (5 if image.interpretation == "cmyk" else 4):
        raise InputError(f"it has {image.bands} channels; save it as grey or RGB, in 8 or 16 bits")

    calibration = calibration_in(tags, first_page)
    about = {tag: entry for tag, entry in tags.items() if tag in _AS_EXIF and tag not in calibration}
    if re.match(rb'{"shape": \[', bytes(about.get(Base.ImageDescription, b""))):  # tifffile's, of the old size
        del about[Base.ImageDescription]
    if exif.is_pinned(exif.maker_note(about)):
        about = exif.without_maker_note(about)
        notes.append(exif.MAKER_NOTE_LOST)
    block = exif.block_of(about, b"II" if page.parent.byteorder == "<" else b"MM") if about else b""
    metadata = from_blocks(block, bytes(tags.get(Base.XMLPacket, b"")))
    metadata = replace(metadata, resolution=exif.resolution_in(tags), iptc=_captions(page), calibration=calibration)
    picture = to_picture(with_blobs(image, icc_profile=bytes(tags.get(Base.InterColorProfile, b""))), metadata)
    if page.photometric == PHOTOMETRIC.CIELAB:
        picture = replace(picture, space=SRGB).noting("converted from Lab to sRGB")
    return picture.noting(*notes)


def _image_of(source: Source, page: TiffPage) -> pyvips.Image:
    # Writers of a single strip often misstate its length.
    if len(page.dataoffsets) > 1 and np.add(page.dataoffsets, page.databytecounts).max() > page.parent.filehandle.size:
        raise EOFError("its pixels run past its end")
    if _suits_libvips(page):
        return load("tiff", source, page=page.index, unlimited=True)  # our own limit takes the place of the loader's
    planes = page.asarray(squeeze=False)[:, 0]
    pixels = _plain_samples(planes[0] if len(planes) == 1 else planes[..., 0].transpose(1, 2, 0), page)
    image = from_array(unpremultiplied(pixels) if page.extrasamples == (EXTRASAMPLE.ASSOCALPHA,) else pixels)
    return image.copy(interpretation="cmyk") if page.photometric == PHOTOMETRIC.SEPARATED else image


def _captions(page: TiffPage) -> bytes:
    """IPTC as it lies in the file. Its tag is often typed as numbers, whose bytes a decoder would swap."""
    for name in ("IPTCNAA", "ImageResources"):
        if tag := page.tags.get(name):
            page.parent.filehandle.seek(tag.valueoffset)
            return captions_in(page.parent.filehandle.read(tag.valuebytecount))
    return b""


def _suits_libvips(page: TiffPage) -> bool:
    """It paints a tile black where it cannot read it, and takes some kinds of samples for plain RGB or grey."""
    if getattr(page.compression, "name", "") not in _IN_LIBVIPS:
        return False
    if page.photometric == PHOTOMETRIC.YCBCR and page.compression != COMPRESSION.JPEG:
        return page.subsampling != (1, 1) or page.compression == COMPRESSION.OJPEG
    if page.is_tiled or page.sampleformat != SAMPLEFORMAT.UINT or page.photometric == PHOTOMETRIC.CIELAB:
        return False
    if page.samplesperpixel == 1:
        return page.bitspersample in (1, 2, 4, 8, 16)
    return page.bitspersample in (8, 16) and page.planarconfig == PLANARCONFIG.CONTIG


def _plain_samples(pixels: NDArray[Any], page: TiffPage) -> NDArray[Any]:
    pixels = pixels.view(np.uint8) if pixels.dtype == bool else pixels
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        palette = (page.colormap >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8).T
        return np.dstack([palette[pixels[..., 0]], pixels[..., 1:].astype(np.uint8)])
    if page.photometric == PHOTOMETRIC.CIELAB and pixels.dtype.kind != "f" and pixels.itemsize <= 2:
        return _rgb_of_lab(pixels.view(f"u{pixels.itemsize}"))
    if pixels.dtype.kind == "f":
        pixels = pixels.astype(np.float32, copy=False)
    elif pixels.dtype.kind == "u" and isinstance(bits := page.bitspersample, int) and bits < 16 and bits != 8:
        pixels = widened(pixels, bits)
    if pixels.dtype.name not in BAND_FORMATS:
        raise InputError(f"its values are {pixels.dtype}; save it in 8 or 16 bits without a sign, or as floats")
    peak = 1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        pixels[..., 0] = peak - pixels[..., 0]
    is_converted = page.compression in _JPEGS and page.planarconfig != PLANARCONFIG.SEPARATE
    if page.photometric == PHOTOMETRIC.YCBCR and not is_converted:
        pixels[..., :3] = _rgb_of_ycbcr(pixels[..., :3], page, peak)
    return pixels


def _rgb_of_lab(pixels: NDArray[Any]) -> NDArray[Any]:
    """As 16-bit sRGB. Its white is D50, and a and b are signed."""
    deep = pixels if pixels.itemsize == 2 else pixels * np.uint16(257)
    lab = deep[..., :3].copy()
    lab[..., 1:] = (pixels[..., 1:3].view(f"i{pixels.itemsize}") / 256 ** (pixels.itemsize - 1) + 128).clip(
        0, 255
    ) * 257
    profiles = imagecodecs.cms_profile("lab4"), imagecodecs.cms_profile("srgb")
    rgb = imagecodecs.cms_transform(lab, *profiles, colorspace="lab", outcolorspace="rgb", planar=False, flags=_EXACT)
    return np.dstack([rgb, deep[..., 3:]])


def _rgb_of_ycbcr(pixels: NDArray[Any], page: TiffPage, peak: int) -> NDArray[Any]:
    """As section 21 of TIFF 6.0 has it."""

    def fractions(tag: str, default: list[float]) -> NDArray[np.float32]:
        stored = page.tags.valueof(tag)
        return np.array(np.divide(stored[::2], stored[1::2]) if stored else default, np.float32)

    middle = (peak + 1) / 2
    red, green, blue = fractions("YCbCrCoefficients", [0.299, 0.587, 0.114])
    black, white = fractions("ReferenceBlackWhite", [0, peak, middle, peak, middle, peak]).reshape(3, 2).T
    if white.max() < 256 <= peak:  # some writers give 8-bit levels at any depth
        black, white = black * 256, white * 257
    spans = np.array([peak, middle - 1, middle - 1], np.float32)
    y, cb, cr = ((pixels - black) / (white - black) * spans).transpose(2, 0, 1)
    r, b = y + cr * (2 - 2 * red), y + cb * (2 - 2 * blue)
    return np.dstack([r, (y - red * r - blue * b) / green, b]).round().clip(0, peak)
