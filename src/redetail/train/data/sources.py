"""Training examples from folders and lists of image files."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from redetail.errors import UsageError
from redetail.imaging.layouts import Data, Item, find_data
from redetail.imaging.read import read_colour
from redetail.ops.pixels import Pixels
from redetail.train.data.images import Source
from redetail.train.data.packed import PACK_SUFFIX, packed_sources
from redetail.train.recipe import Recipe
from redetail.train.run.folder import belongs_to_a_run


def scale_of_pairs(path: Path) -> int | None:
    return None if path.suffix == PACK_SUFFIX else _found(path, None).scale


def find_sources(path: Path, recipe: Recipe, report: Callable[[str], None]) -> list[Source]:
    """With inputs or references where the data has the kind that the network takes, and else single images."""
    if path.suffix == PACK_SUFFIX:
        return packed_sources(path)
    data = _found(path, recipe.scales[0])
    if recipe.network.needs_reference:
        lacking = [item.name for item in data.items if not item.references]
        if 0 < len(lacking) < len(data.items):
            raise UsageError(f"{path}: {lacking[0]} has no reference; give one for every image, or for none")
    data = data.keeping(inputs=not recipe.network.needs_reference, references=recipe.network.needs_reference)
    report(f"{path}: {data}" + ("" if data.has_inputs else f", with {recipe.data.degradation.kind} damage"))
    return sources_of(data.items)


def sources_of(items: list[Item]) -> list[Source]:
    return [Source(item.name, _stamp(item), partial(_read, item)) for item in items]


def _found(path: Path, scale: int | None) -> Data:
    return find_data(path, scale).without(belongs_to_a_run)


def _read(item: Item) -> list[Pixels]:
    return [read_colour(path) for path in item.paths]


def _stamp(item: Item) -> str:
    statuses = (path.stat() for path in item.paths if path.exists())
    return repr([(status.st_size, status.st_mtime_ns) for status in statuses])
