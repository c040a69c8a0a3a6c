"""Training examples from folders and lists of image files."""

from functools import partial
from pathlib import Path

from redetail.errors import UsageError
from redetail.imaging.layouts import Item, targets, twin_folders, with_references
from redetail.imaging.read import read_photo
from redetail.ops.pixels import Pixels
from redetail.train.images import Source
from redetail.train.packed import PACK_SUFFIX, packed_sources
from redetail.train.recipe import Recipe


def find_sources(data: Path, recipe: Recipe, leaving_out: Path) -> list[Source]:
    """`leaving_out` is the run's folder, whose own pictures are no training data."""
    if data.suffix == PACK_SUFFIX:
        return packed_sources(data)
    run = leaving_out.resolve()
    return sources_of(
        [item for item in _items(data, recipe) if item.target.parent.resolve() != run or run == data.resolve()]
    )


def sources_of(items: list[Item]) -> list[Source]:
    return [Source(item.name, _stamp(item), partial(_read, item)) for item in items]


def _items(data: Path, recipe: Recipe) -> list[Item]:
    """Pairs where the data has the kind that the network takes, and else single images."""
    if recipe.network.kind != "darts" and (data / "target").is_dir() and (data / "input").is_dir():
        return twin_folders(data / "target", data / "input")
    items = with_references(data) or targets(data)
    if recipe.network.kind != "darts":
        return [Item(item.name, item.target) for item in items]
    lacking = [item.name for item in items if not item.partners]
    if 0 < len(lacking) < len(items):
        raise UsageError(f"{data}: {lacking[0]} has no reference; give one for every image, or for none")
    return items


def _read(item: Item) -> list[Pixels]:
    return [read_photo(path).colour for path in (item.target, *item.partners)]


def _stamp(item: Item) -> str:
    statuses = (path.stat() for path in (item.target, *item.partners) if path.exists())
    return repr([(status.st_size, status.st_mtime_ns) for status in statuses])
