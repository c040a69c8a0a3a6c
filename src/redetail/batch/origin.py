"""What a stamp records of an input and its settings, and whether two stamps speak of the same photo."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from redetail.errors import InputError
from redetail.imaging.metadata import exif_text
from redetail.imaging.photo import Photo
from redetail.imaging.read import read_photo
from redetail.imaging.stamp import Stamp

Settings = Mapping[str, object]  # whatever changes a result


def text_digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def given(settings: Settings) -> Settings:
    """Without those that are unset, so that adding a setting to redetail does not outdate every output."""
    return {name: value for name, value in settings.items() if value is not None and value is not False}


def stamp_for(name: str, input: Path, output: Path, settings: Settings) -> Stamp:
    """All that is known before the photo is decoded."""
    settings_digest = text_digest(json.dumps(given(settings), sort_keys=True))
    return Stamp(text_digest(name), file_digest(input), settings_digest)


def is_same_photo(old: Stamp, new: Stamp) -> bool:
    """Proven: the same bytes, or the same shot in the same place. Each memory card has the last one's paths."""
    return old.input == new.input or bool(old.shot and (old.name, old.shot) == (new.name, new.shot))


def shot_of(photo: Photo) -> str:
    """A digest of its camera and time of capture, or nothing."""
    tags = "ifd2-DateTimeOriginal", "ifd2-SubSecTimeOriginal", "ifd0-Model", "ifd2-BodySerialNumber"
    time, *rest = exif_text(photo.fields, *tags)
    # A time on the hour is an unset clock's, or was typed in for a whole roll of scans.
    return text_digest(repr((time, rest))) if re.search(r"\d:(?!00:00)\d\d:\d\d$", time) else ""


def was_made_from(stamp: Stamp, source: Path, digest: Callable[[Path], str] = file_digest) -> bool:
    """Whether an output's stamp proves that. A name alone proves nothing."""
    try:
        return stamp.input == digest(source) or bool(stamp.shot and stamp.shot == shot_of(read_photo(source)))
    except (OSError, InputError):  # its own job will say so
        return False
