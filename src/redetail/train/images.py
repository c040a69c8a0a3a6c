"""Training images, decoded once into files that are mapped as needed, so a data set may be larger than memory."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import lru_cache
from pathlib import Path

import numpy as np

from redetail.errors import InputError, require
from redetail.files import atomic
from redetail.ops.pixels import Pixels, check_pair
from redetail.train.recipe import Recipe

SMALLEST_VALIDATION = 8  # pixels of the input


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


def prepare_examples(
    sources: Iterable[Source], validation: Sequence[Source], recipe: Recipe, cache: Path, report: Callable[[str], None]
) -> Examples:
    """Decode and check every source. Each one that cannot be used is reported and left out."""
    problems = []

    def usable(group: Iterable[Source], least_side: int) -> list[Example]:
        examples = []
        for source in group:
            if any(fnmatch(source.name, pattern) for pattern in recipe.exclude):
                continue
            try:
                examples.append(_checked(cached(source, cache), least_side, recipe))
            except InputError as error:
                problems.append(str(error))
                report(f"left out {error}")
        # An order that does not depend on the other images, so that adding some does not reshuffle the held-out ones.
        return sorted(examples, key=lambda example: _digest(example.name))

    training = usable(sources, max(recipe.network.scales) * max(stage.patch for stage in recipe.stages))
    require(training, "the data holds no image that can be used for training")
    if validation:
        held_out = usable(validation, recipe.network.scale * SMALLEST_VALIDATION)
        require(held_out, "the validation folder holds no image that can be used")
        return Examples(training, held_out, problems)
    held = min(recipe.holdout, max(len(training) // 5, min(1, len(training) - 1)))
    return Examples(training[held:], training[:held], problems)


def fingerprint(examples: list[Example]) -> str:
    """Changes with the pictures, but not when they are copied to another machine."""
    digest = hashlib.sha256()
    for example in examples:
        for image in example.images():
            digest.update(image[:: len(image) // 8 + 1].tobytes())
    return digest.hexdigest()


def cached(source: Source, cache: Path) -> Example:
    folder = cache / _digest(source.name + source.stamp)
    if not (folder / "0.npy").exists():
        for index, pixels in reversed(list(enumerate(source.read()))):  # the first is written last, and marks the end
            with atomic(folder / f"{index}.npy") as draft, draft.open("wb") as file:
                np.save(file, pixels)
    files = tuple(sorted(folder.glob("*.npy"), key=lambda file: int(file.stem)))
    height, width, _ = _mapped(files[0]).shape
    return Example(source.name, files, height * width)


def _checked(example: Example, least: int, recipe: Recipe) -> Example:
    target, *others = example.images()
    height, width, _ = target.shape
    if min(height, width) < least:
        raise InputError(f"{example.name}: at {width}×{height} it is too small for patches of {least}×{least}")
    if others and not recipe.network.needs_reference:
        check_pair(example.name, others[0].shape[:2], (height, width), recipe.network.scale)
    return example


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:24]


@lru_cache(maxsize=200)  # each map holds a file open, and macOS allows 256
def _mapped(file: Path) -> Pixels:
    return np.asarray(np.load(file, mmap_mode="r"))
