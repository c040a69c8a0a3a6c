"""What a stamp records of an input and its settings, and what that proves."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from redetail.batch.choose import Choice
from redetail.batch.options import Options, sizing_of
from redetail.errors import InputError
from redetail.imaging.draft import DEFAULT_QUALITY
from redetail.imaging.metadata import exif_text
from redetail.imaging.picture import Picture, Size
from redetail.imaging.read import Reel, read_picture
from redetail.imaging.stamp import VERSION, Stamp, read_stamp
from redetail.migrations.stamps import Call, settings_texts
from redetail.prints import WEIGHTS as DUST_WEIGHTS
from redetail.weights.catalogue import BUNDLED

_AS_GIVEN = "fast", "group_size", "precision", "tile", "wrap", "unfade", "match_map", "dust_map", "strip"


@dataclass(frozen=True)
class Origin:
    """All that shapes a result, besides its input. Files are known by their digests."""

    call: Call
    weights: Sequence[str]  # the model's first
    references: Sequence[str]
    files: Mapping[str, str]  # any others, by what they are for
    settings: Mapping[str, object]

    @classmethod
    def of(cls, options: Options, scale: int, weights: Sequence[str], references: Sequence[Path]) -> "Origin":
        sizing, model = sizing_of(options), Choice.of(options).location if options.model else None
        files = {"dust": (options.dust or options.mask) and DUST_WEIGHTS, "mask": options.mask}
        return cls(
            Call(options.task, model, bool(sizing.factor or sizing.has_box)),
            weights,
            [file_digest(path) if path.is_file() else "" for path in references],
            {name: file_digest(Path(path)) for name, path in files.items() if path},
            {name: getattr(options, name) for name in _AS_GIVEN}
            | {
                "scale": scale,
                "strength": None if options.strength == 1 else float(options.strength),
                "alpha_is_data": options.alpha == "data",
                "no_guards": not options.guards,
                "dpi": sizing.dpi and float(sizing.dpi),
            },
        )

    def of_file(self, reel: Reel, format: str, sizes: Sequence[Size], quality: int | None) -> "Origin":
        """With what follows from one input."""
        sidecars = {"sidecar": text_digest(" ".join(map(file_digest, reel.sidecars)))} if reel.sidecars else {}
        size = sizes[0] if len(sizes) == 1 else sizes
        settings = {"format": format, "size": size, "quality": quality or (DEFAULT_QUALITY if reel.lossy else None)}
        call = self.call._replace(lossy=reel.lossy)
        return replace(self, call=call, files={**self.files, **sidecars}, settings={**self.settings, **settings})

    def stamp(self, name: str, input: Path) -> Stamp:
        """All that is known before the photo is decoded."""
        references = text_digest(" ".join(sorted(self.references))) if self.references else None
        needs = tuple(filter(None, [*self.weights, references, *self.files.values()]))
        settings = text_digest(json.dumps(self._given(), sort_keys=True))
        return Stamp(text_digest(name), file_digest(input), settings, needs=needs)

    def is_up_to_date(self, path: Path, new: Stamp) -> bool:
        """An edit does not count: the work was done."""
        old = read_stamp(path)
        if not old or old.input != new.input:
            return False
        if old.version == VERSION:
            return old.settings == new.settings
        return old.settings in map(text_digest, settings_texts(old.version, self._given(), self.call))

    def _given(self) -> dict[str, object]:
        """Without what is unset, so that adding a setting to redetail does not outdate every output."""
        values = {"weights": self.weights, "references": self.references, **self.files, **self.settings}
        return {name: value for name, value in values.items() if value is not None and value is not False}


def text_digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def in_place_of(path: Path, stamp: Stamp, task: str) -> Stamp:
    """After several tasks, it still names the first original."""
    if (old := read_stamp(path)) and old.in_place:
        return replace(stamp, input=old.input, in_place=(*old.in_place, task))
    return replace(stamp, in_place=(task,))


def can_be_made_again(old: Stamp | None, new: Stamp) -> bool:
    """From the new one's input, its other files and the bundled weights. Earlier versions do not say what they need."""
    if not old or old.version < VERSION or old.in_place:
        return False
    return old.input == new.input and set(old.needs) <= {*new.needs, *_bundled_weights()}


@cache
def _bundled_weights() -> frozenset[str]:
    return frozenset(map(file_digest, [*BUNDLED.glob("*.safetensors"), DUST_WEIGHTS]))


def shot_of(photo: Picture) -> str:
    """A digest of its camera and time of capture, or nothing."""
    tags = "ifd2-DateTimeOriginal", "ifd2-SubSecTimeOriginal", "ifd0-Model", "ifd2-BodySerialNumber"
    time, *rest = exif_text(photo.metadata, *tags)
    # A time on the hour is an unset clock's, or was typed in for a whole roll of scans.
    return text_digest(repr((time, rest))) if re.search(r"\d:(?!00:00)\d\d:\d\d$", time) else ""


def was_made_from(stamp: Stamp, source: Path, digest: Callable[[Path], str] = file_digest) -> bool:
    """Whether an output's stamp proves that. A name alone proves nothing."""
    if (own := read_stamp(source)) and own.in_place and own.input == stamp.input:  # the source has been replaced since
        return True
    try:
        return stamp.input == digest(source) or bool(stamp.shot and stamp.shot == shot_of(read_picture(source)))
    except (OSError, InputError):  # its own job will say so
        return False
