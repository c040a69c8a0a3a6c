"""TIFF. tifffile says what a file holds, and decodes the layouts that libvips would refuse or misread."""

import logging
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pyvips
from numpy.typing import NDArray
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG, SAMPLEFORMAT, TIFF, TiffFile, TiffPage, imwrite

from redetail.errors import InputError
from redetail.imaging.exif import MAKER_NOTE_LOST, exif_of_tiff
from redetail.imaging.metadata import PHOTOSHOP, blob_fields
from redetail.imaging.photo import SCREEN_RESOLUTION, Header, Photo, widened
from redetail.imaging.vips import source
from redetail.imaging.vips_reader import to_photo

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
_CARRIED_TAGS = "Orientation", "XMP", "InterColorProfile"


def open_tiff(path: Path) -> Header:
    with TiffFile(path) as tiff:
        pages = _full_size_pages(tiff)
        page, frames = pages[0], sum(page.imagedepth for page in pages)
        turned = page.tags.valueof("Orientation", 1) > 4
    colour = getattr(page.photometric, "name", page.photometric)
    if colour not in _COLOURS or (colour == "SEPARATED" and page.samplesperpixel - len(page.extrasamples) != 4):
        raise InputError(f"its colours are stored as {colour}, which redetail does not read; save it as RGB")
    if page.bitspersample == 1 and page.samplesperpixel > 1:
        raise InputError("it has several channels of 1 bit, which redetail does not read; save it in 8 bits")
    if page.compression not in TIFF.DECOMPRESSORS:
        raise InputError(f"redetail does not read its compression ({page.compression!r}); save it with LZW or ZIP")
    width, height = (page.imagelength, page.imagewidth) if turned else (page.imagewidth, page.imagelength)
    return Header(width, height, frames, False, lambda: _decode(path))


def _full_size_pages(tiff: TiffFile) -> list[TiffPage]:
    pages = [page.aspage() for page in tiff.pages]
    if not pages:
        raise EOFError("its directory is missing")
    full_size = [page for page in pages if not page.subfiletype & 0b101]  # neither a reduced copy nor a mask
    if not full_size and pages[0].subifds:
        raise InputError("only its preview can be read, as in a camera's raw file; develop it to TIFF first")
    return full_size or pages[:1]


def _decode(path: Path) -> Photo:
    with TiffFile(path) as tiff:
        page = _full_size_pages(tiff)[0]
        captions = _captions(page)
        # Writers of a single strip often misstate its length.
        if len(page.dataoffsets) > 1 and np.add(page.dataoffsets, page.databytecounts).max() > tiff.filehandle.size:
            raise EOFError("its pixels run past its end")
        # Our own limit on pixels takes the place of the loader's.
        options = {"fail_on": "error", "access": "sequential", "unlimited": True}
        if _suits_libvips(page):
            image = pyvips.Image.tiffload_source(source(path), page=page.index, **options)
        else:
            image = pyvips.Image.tiffload_buffer(_plain_copy(page), **options)
    spare = page.extrasamples[:1] == (0,)  # marked as not being alpha, such as a scanner's infrared
    if spare or (page.photometric == PHOTOMETRIC.YCBCR and not page.extrasamples):  # to which libvips adds alpha
        image = image[: 3 if page.photometric == PHOTOMETRIC.YCBCR else image.bands - len(page.extrasamples)]
    photo = to_photo(image)
    if "XResolution" not in page.tags:
        photo.resolution = SCREEN_RESOLUTION
    exif, lost_maker_note = exif_of_tiff(path)
    photo.fields |= blob_fields(exif=exif, iptc=captions)
    if spare:
        photo.notes.append("its extra channel, which is not transparency, was left out")
    if lost_maker_note:
        photo.notes.append(MAKER_NOTE_LOST)
    return photo


def _captions(page: TiffPage) -> bytes:
    """IPTC as it lies in the file. Its tag is often typed as numbers, whose bytes a decoder would swap."""
    for name, prefix in {"IPTCNAA": b"", "ImageResources": PHOTOSHOP}.items():
        if tag := page.tags.get(name):
            page.parent.filehandle.seek(tag.valueoffset)
            return prefix + page.parent.filehandle.read(tag.valuebytecount)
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


def _plain_copy(page: TiffPage) -> bytes:
    """The page in uncompressed strips of whole bytes, so that libvips alone turns and interprets TIFFs."""
    planes = page.asarray(squeeze=False)[:, 0]
    pixels = planes[0] if len(planes) == 1 else planes[..., 0].transpose(1, 2, 0)
    pixels, colour = _plain_samples(pixels, page)
    file, tags = BytesIO(), page.tags
    imwrite(
        file,
        pixels.squeeze(2) if pixels.shape[2] == 1 else pixels,
        photometric=colour,
        planarconfig="contig" if pixels.shape[2] > 1 else None,
        extrasamples=page.extrasamples or None,
        resolution=page.resolution,
        resolutionunit=page.resolutionunit,
        byteorder=page.parent.byteorder,
        metadata=None,
        extratags=[tags[name].astuple() for name in _CARRIED_TAGS if name in tags],
    )
    return file.getvalue()


def _plain_samples(pixels: NDArray[Any], page: TiffPage) -> tuple[NDArray[Any], int]:
    pixels = pixels.view(np.uint8) if pixels.dtype == bool else pixels
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        palette = (page.colormap >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8).T
        return np.dstack([palette[pixels[..., 0]], pixels[..., 1:].astype(np.uint8)]), PHOTOMETRIC.RGB
    if page.photometric == PHOTOMETRIC.CIELAB and page.bitspersample == 8:  # a and b are signed, so they only shift
        return pixels.view(np.uint8) * np.array([257, 256, 256, 257], np.uint16)[: pixels.shape[2]], page.photometric
    if pixels.dtype.kind == "f":
        pixels = pixels.astype(np.float32, copy=False)
    elif pixels.dtype.kind == "u" and isinstance(bits := page.bitspersample, int) and bits < 16 and bits != 8:
        pixels = widened(pixels, bits)
    peak = 1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        pixels[..., 0] = peak - pixels[..., 0]
        return pixels, PHOTOMETRIC.MINISBLACK
    if page.photometric == PHOTOMETRIC.YCBCR:
        if page.compression not in _JPEGS or page.planarconfig == PLANARCONFIG.SEPARATE:  # or it is converted already
            pixels[..., :3] = _rgb_of_ycbcr(pixels[..., :3], page, peak)
        return pixels, PHOTOMETRIC.RGB
    return pixels, page.photometric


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
