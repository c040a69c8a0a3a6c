"""Writes TIFF. libvips would leave out EXIF and the tags of a map, and give all pages one size."""

from typing import BinaryIO

import imagecodecs
import numpy as np
from isal import isal_zlib
from PIL.ExifTags import Base
from tifffile import COMPRESSION, EXTRASAMPLE, FILETYPE, PHOTOMETRIC, PREDICTOR, SAMPLEFORMAT

from redetail.imaging import exif
from redetail.imaging.contents import Contents
from redetail.imaging.directories import LONG, LONG8, SHORT, UNDEFINED, Directory, Entry, Tiff
from redetail.imaging.draft import Draft

CLASSIC_BYTES = 3_900_000_000  # a larger file is a BigTIFF
_BITS = {"uchar": 8, "ushort": 16, "float": 32}


def save(draft: Draft, file: BinaryIO) -> None:
    pages = Pages(file)
    pages.add(draft)
    pages.finish()


class Pages:
    """The pixels are written as they come, and all the directories at the end."""

    def __init__(self, file: BinaryIO, contents: Contents | None = None) -> None:
        self._file, self._are_many = file, contents is not None
        self._pages: list[tuple[Directory, list[int]]] = []  # with the start of each strip, and the end of the last
        file.write(bytes(16))

    def add(self, draft: Draft) -> None:
        def packed(top: int, bottom: int) -> bytes:
            rows = draft.rows(top, bottom)
            predict = imagecodecs.floatpred_encode if rows.dtype.kind == "f" else imagecodecs.delta_encode
            return isal_zlib.compress(predict(rows, axis=-2), 1)

        bounds = [self._file.tell()]
        for strip in draft.in_bands(packed):
            bounds.append(bounds[-1] + self._file.write(strip))
        tags = _metadata_tags(draft) | _layout_tags(draft)
        self._pages.append((tags | {Base.NewSubfileType: Entry.of(LONG, [FILETYPE.PAGE * self._are_many])}, bounds))

    def finish(self) -> None:
        big = self._file.tell() > CLASSIC_BYTES
        for tags, bounds in self._pages:
            tags[Base.StripOffsets] = Entry.of(LONG8 if big else LONG, bounds[:-1])
            tags[Base.StripByteCounts] = Entry.of(LONG, np.diff(bounds))
        Tiff(self._file, "<", big).finish([tags for tags, _ in self._pages])


def _layout_tags(draft: Draft) -> Directory:
    image, is_float = draft.image, draft.image.format == "float"
    shorts: dict[int, list[int]] = {
        Base.BitsPerSample: [_BITS[image.format]] * image.bands,
        Base.SampleFormat: [SAMPLEFORMAT.IEEEFP if is_float else SAMPLEFORMAT.UINT] * image.bands,
        Base.SamplesPerPixel: [image.bands],
        Base.PhotometricInterpretation: [PHOTOMETRIC.RGB if image.bands > 2 else PHOTOMETRIC.MINISBLACK],
        Base.ExtraSamples: [EXTRASAMPLE.UNASSALPHA] * (image.bands in (2, 4)),
        Base.PlanarConfiguration: [1],
        Base.Compression: [COMPRESSION.ADOBE_DEFLATE],
        Base.Predictor: [PREDICTOR.FLOATINGPOINT if is_float else PREDICTOR.HORIZONTAL],
    }
    longs = {Base.ImageWidth: image.width, Base.ImageLength: image.height, Base.RowsPerStrip: draft.band_height}
    tags: Directory = {tag: Entry.of(SHORT, values) for tag, values in shorts.items() if values}
    return tags | {tag: Entry.of(LONG, [value]) for tag, value in longs.items()}


def _metadata_tags(draft: Draft) -> Directory:
    metadata = draft.metadata
    tags = {tag: entry for tag, entry in exif.tags_in(metadata.exif).items() if tag in exif.ABOUT_THE_PHOTO}
    if exif.is_pinned(exif.maker_note(tags)):
        tags = exif.without_maker_note(tags)
        draft.notes.append(exif.MAKER_NOTE_LOST)
    blobs = {
        Base.XMLPacket: (1, draft.whole_xmp),
        Base.IPTCNAA: (UNDEFINED, metadata.iptc + bytes(-len(metadata.iptc) % 4)),
        Base.InterColorProfile: (UNDEFINED, draft.space.profile),
    }
    tags |= {tag: Entry.of(kind, blob) for tag, (kind, blob) in blobs.items() if blob}
    is_measured = Base.ImageDescription in metadata.calibration  # then a density would be read as its scale
    return tags | ({} if is_measured else exif.resolution_tags(metadata.resolution)) | metadata.calibration
