"""A set of images in one small file, to take to another machine: a zip of 4:4:4 JPEGs."""

import zipfile
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from redetail.errors import InputError, UsageError, first_line, require
from redetail.files import atomic
from redetail.imaging.jpeg import decode_jpeg, encode_jpeg
from redetail.ops.pixels import Pixels, to_pixels, to_tensor
from redetail.train.data.images import Source

PACK_SUFFIX = ".zip"
_LABEL = b"redetail pack 1"


def write_pack(path: Path, sources: Iterable[Source], quality: int) -> list[str]:
    """Returns the problems of the images that were left out."""
    problems = []
    with atomic(path) as draft, zipfile.ZipFile(draft, "w") as pack:
        pack.comment = _LABEL
        for source in sources:
            try:
                pixels = to_pixels(to_tensor(source.read()[0]))
                pack.writestr(zipfile.ZipInfo(f"{source.name}.jpg"), encode_jpeg(pixels, quality, full_chroma=True))
            except InputError as error:
                problems.append(str(error))
    return problems


def packed_sources(path: Path) -> list[Source]:
    """Images keep their names, so the same ones are held out as from the folder."""
    try:
        pack = zipfile.ZipFile(path)
    except (OSError, zipfile.BadZipFile) as error:
        raise UsageError(f"{path}: {first_line(error)}; make it with `redetail pack`") from error
    require(
        pack.comment == _LABEL, f"{path}: this version of `redetail pack` did not make it; unzip it and give the folder"
    )
    return [
        Source(entry.filename.removesuffix(".jpg"), str(entry.CRC), partial(_read, pack, entry))
        for entry in pack.infolist()
    ]


def _read(pack: zipfile.ZipFile, entry: zipfile.ZipInfo) -> list[Pixels]:
    try:
        return [decode_jpeg(pack.read(entry))]
    except (OSError, zipfile.BadZipFile) as error:
        raise InputError(f"{entry.filename}: {first_line(error)}") from error
