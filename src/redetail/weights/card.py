"""What a model is for, and where it came from."""

import json
from dataclasses import dataclass
from typing import Any, Literal

from redetail.errors import UsageError, require
from redetail.migrations import weights as migrations
from redetail.tasks import GENERAL_MODEL, REFERENCE_MODEL

HEADER_KEY = "redetail"
VERSION = 3

Guard = Literal["exposure", "focus", "surroundings", "jpeg-bounds"]  # see `restore/guards`


@dataclass(frozen=True)
class Leg:
    """One training run in a model's history."""

    name: str  # of its recipe
    steps: int
    parent: str = ""  # the SHA-256 of the file that it started from
    commit: str = ""  # of redetail, or its version where that is not known
    data: str = ""  # a digest of the training pictures
    recipe: str = ""  # every setting, as JSON


@dataclass(frozen=True)
class Companions:
    """The models that work beside this one. They are bundled ones, so that no card can start a download."""

    alpha: tuple[str, ...] = ()  # the first that has the scale enlarges alpha; if none has, the model itself does
    references: str = REFERENCE_MODEL  # adds a sharper photo's detail to an enlargement
    enlarger: str = GENERAL_MODEL  # of a reference model that has no enlarger of its own


@dataclass(frozen=True)
class Card:
    task: str  # one of `TASKS`, or "reference"
    about: str = ""
    data: str = ""
    licence: str = ""
    recipe: str = ""  # its history, in words
    scores: tuple[tuple[str, float], ...] = ()  # what was scored, and the PSNR in dB
    guards: tuple[Guard, ...] = ()  # the steps around the network
    lineage: tuple[Leg, ...] = ()  # the earliest first
    companions: Companions = Companions()


def header_values(text: str) -> dict[str, Any]:
    """A file's version, config and card, in today's form."""
    try:
        values = json.loads(text)
        version, current = values["version"], migrations.header(values)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UsageError("its header is damaged; download or copy it again") from error
    require(version <= VERSION, f"its format is version {version}, and this redetail reads {VERSION}; upgrade it")
    return current
