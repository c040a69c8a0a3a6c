"""Training images, decoded once into files that are mapped as needed, so a data set may be larger than memory."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import lru_cache
from pathlib import Path

import numpy as np

from redetail.errors import InputError, require
from redetail.files import atomic
from redetail.ops.pixels import Pixels
from redetail.train.recipe import Recipe


@dataclass(frozen=True)
class Source:
    """One example, not decoded yet. `read` gives the target, then its ready input or its references."""

    name: str
    stamp: str  # changes when the files do
    read: Callable[[], list[Pixels]]


@dataclass(frozen=True)
class Example:
    name: str
    files: tuple[Path, ...]
    area: int

    def images(self) -> list[Pixels]:
        return [_mapped(file) for file in self.files]


@dataclass(frozen=True)
class Examples:
    training: list[Example]
    held_out: list[Example]
    problems: list[str]


def prepare(sources: Iterable[Source], recipe: Recipe, cache: Path, report: Callable[[str], None]) -> Examples:
    """Decode and check every source. Each one that cannot be used is reported and left out."""
    usable, problems = [], []
    for source in sources:
        if any(fnmatch(source.name, pattern) for pattern in recipe.exclude):
            continue
        try:
            example = cached(source, cache)
            _check_sizes(example, recipe)
            usable.append(example)
        except InputError as error:
            problems.append(str(error))
            report(f"left out {error}")
    require(usable, "the data holds no image that can be used for training")
    # An order that does not depend on the other images, so that adding some does not reshuffle the held-out ones.
    usable.sort(key=lambda example: _digest(example.name))
    held = min(recipe.holdout, max(len(usable) // 5, min(1, len(usable) - 1)))
    return Examples(usable[held:], usable[:held], problems)


def cached(source: Source, cache: Path) -> Example:
    folder = cache / _digest(source.name + source.stamp)
    if not (folder / "0.npy").exists():
        for index, pixels in reversed(list(enumerate(source.read()))):  # the first is written last, and marks the end
            with atomic(folder / f"{index}.npy") as draft, draft.open("wb") as file:
                np.save(file, pixels)
    files = tuple(sorted(folder.glob("*.npy"), key=lambda file: int(file.stem)))
    height, width, _ = _mapped(files[0]).shape
    return Example(source.name, files, height * width)


def _check_sizes(example: Example, recipe: Recipe) -> None:
    target, *others = example.images()
    (height, width, _), scale = target.shape, recipe.network.scale
    least = scale * max(stage.patch for stage in recipe.stages)
    if min(height, width) < least:
        raise InputError(f"{example.name}: at {width}×{height} it is too small for patches of {least}×{least}")
    if others and recipe.network.kind != "darts" and others[0].shape[:2] != (height // scale, width // scale):
        found = f"{others[0].shape[1]}×{others[0].shape[0]}"
        raise InputError(
            f"{example.name}: its input is {found}, where ×{scale} needs {width // scale}×{height // scale}"
        )


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:24]


@lru_cache(maxsize=200)  # each map holds a file open, and macOS allows 256
def _mapped(file: Path) -> Pixels:
    return np.asarray(np.load(file, mmap_mode="r"))
