"""Training images, decoded once into files that are mapped as needed, so a data set may be larger than memory."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from functools import lru_cache
from pathlib import Path

import numpy as np

from redetail.errors import InputError, require
from redetail.files import atomic
from redetail.ops.pixels import Pixels, check_pair
from redetail.train.recipe import Recipe

SMALLEST_INPUT = 8  # pixels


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
    ready_scale: int = 0  # of its ready input, if it has one

    def images(self, scale: int = 0) -> list[Pixels]:
        """A ready input serves only its own scale."""
        is_unfit = scale and self.ready_scale and scale != self.ready_scale
        return [_mapped(file) for file in self.files[: 1 if is_unfit else None]]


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

    def usable(group: Iterable[Source]) -> list[Example]:
        examples = []
        for source in group:
            if any(fnmatch(source.name, pattern) for pattern in recipe.data.exclude):
                continue
            try:
                examples.append(_checked(cached(source, cache), recipe))
            except InputError as error:
                problems.append(str(error))
                report(f"left out {error}")
        # An order that does not depend on the other images, so that adding some does not reshuffle the held-out ones.
        return sorted(examples, key=lambda example: _digest(example.name))

    training = usable(sources)
    require(training, "the data holds no image that can be used for training")
    if validation:
        held_out = usable(validation)
        require(held_out, "the validation folder holds no image that can be used")
        return Examples(training, held_out, problems)
    held = min(recipe.data.holdout, max(len(training) // 5, min(1, len(training) - 1)))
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


def _checked(example: Example, recipe: Recipe) -> Example:
    target, *others = example.images()
    height, width, _ = target.shape
    if recipe.network.needs_reference:  # their views are cut to the size of a patch
        least = recipe.network.scale * max(stage.data.patch for stage in recipe.by_stage)
    else:
        least = max(recipe.scales) * SMALLEST_INPUT
    if min(height, width) < least:
        raise InputError(f"{example.name}: at {width}×{height} it is too small; {least}×{least} is the least")
    if not others or recipe.network.needs_reference:
        return example
    scale = min(recipe.scales, key=lambda scale: abs(scale - height / len(others[0])))
    check_pair(example.name, others[0].shape[:2], (height, width), scale)
    return replace(example, ready_scale=scale)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:24]


@lru_cache(maxsize=200)  # each map holds a file open, and macOS allows 256
def _mapped(file: Path) -> Pixels:
    return np.asarray(np.load(file, mmap_mode="r"))
