"""What a stamp records of an input and its settings, and whether two stamps speak of the same photo."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from redetail.imaging.folders import real_path
from redetail.imaging.metadata import exif_text
from redetail.imaging.photo import Photo
from redetail.imaging.stamp import Stamp

Settings = Mapping[str, object]  # whatever changes a result

_LOOK_SIDE = 16
_FEWEST_FEATURES = 32
_LEAST_AGREEMENT = 0.8  # unrelated pictures have a half


def text_digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def given(settings: Settings) -> Settings:
    """Without those that are unset, so that adding a setting to redetail does not outdate every output."""
    return {name: value for name, value in settings.items() if value is not None and value is not False}


def place_digest(input: Path, output: Path) -> str:
    """The way down from the last folder that the two share, so that it survives moving them together."""
    own, other = real_path(input.parent).parts, real_path(output.parent).parts
    return text_digest("/".join(part for depth, part in enumerate(own, 1) if own[:depth] != other[:depth]))


def stamp_for(name: str, input: Path, output: Path, settings: Settings) -> Stamp:
    """All that is known before the photo is decoded."""
    settings_digest = text_digest(json.dumps(given(settings), sort_keys=True))
    return Stamp(text_digest(name), file_digest(input), settings_digest, place_digest(input, output))


def with_likeness(stamp: Stamp, photo: Photo, strip: bool) -> Stamp:
    """`strip` leaves out the shot, since a time can be found again from its digest."""
    return replace(stamp, shot="" if strip else _shot(photo), look=_look(photo))


def is_same_photo(old: Stamp, new: Stamp) -> bool:
    """The same bytes, or the same file retouched. A path alone proves nothing: each memory card has the last one's."""
    if old.input == new.input:
        return True
    if (old.name, old.place) != (new.name, new.place):
        return False
    return old.shot == new.shot if old.shot and new.shot else _look_alike(old.look, new.look)


def _shot(photo: Photo) -> str:
    tags = "ifd2-DateTimeOriginal", "ifd2-SubSecTimeOriginal", "ifd0-Model", "ifd2-BodySerialNumber"
    time, *rest = exif_text(photo.fields, *tags)
    # A time on the hour is an unset clock's, or was typed in for a whole roll of scans.
    return text_digest(repr((time, rest))) if re.search(r"\d:(?!00:00)\d\d:\d\d$", time) else ""


def _look(photo: Photo) -> str:
    """Where a small grey copy bends up and where down. Tone curves keep that; margins and gradients have none."""
    step = max(1, min(photo.pixels.shape[:2]) // 256)
    grey = Image.fromarray(photo.colour[::step, ::step].mean(2, dtype=np.float32))
    small = np.array(grey.resize((_LOOK_SIDE + 1, _LOOK_SIDE + 1), Image.Resampling.BOX))
    bend, least = np.diff(np.diff(small, axis=0), axis=1), np.ptp(small) / 255
    return np.packbits([bend > least, bend < -least]).tobytes().hex()


def _look_alike(old: str, new: str) -> bool:
    first, second = int(old or "0", 16), int(new or "0", 16)
    features = (first.bit_count() + second.bit_count()) / 2
    return features >= _FEWEST_FEATURES and (first & second).bit_count() >= _LEAST_AGREEMENT * features
