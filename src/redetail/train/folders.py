"""Training examples from folders and lists of image files."""

from functools import partial
from pathlib import Path

from redetail.imaging.layouts import Item, plain_images, twin_folders, with_references
from redetail.imaging.read import read_photo
from redetail.ops.pixels import Pixels
from redetail.schema import require
from redetail.train.images import Source
from redetail.train.packed import PACK_SUFFIX, packed_sources
from redetail.train.recipe import Recipe


def find_sources(data: Path, recipe: Recipe, leaving_out: Path) -> list[Source]:
    """`leaving_out` is the run's folder, whose own pictures are no training data."""
    if data.suffix == PACK_SUFFIX:
        require(not recipe.paired, f"{data}: a pack holds single images, and this recipe needs ready pairs")
        return packed_sources(data)
    run = leaving_out.resolve()
    return sources_of(
        [item for item in _items(data, recipe) if item.target.parent.resolve() != run or run == data.resolve()]
    )


def sources_of(items: list[Item]) -> list[Source]:
    return [Source(item.name, _stamp(item), partial(_read, item)) for item in items]


def _items(data: Path, recipe: Recipe) -> list[Item]:
    if not recipe.paired:
        return plain_images(data)
    if recipe.network.kind != "darts":
        return twin_folders(data / "target", data / "input")
    items = with_references(data) or []
    remedy = "give a list of pairs or CUFED's input/ and ref/, or set paired = false to make pairs up"
    require(items and all(item.partners for item in items), f"{data}: not every image has a reference; {remedy}")
    return items


def _read(item: Item) -> list[Pixels]:
    return [read_photo(path).colour for path in (item.target, *item.partners)]


def _stamp(item: Item) -> str:
    statuses = (path.stat() for path in (item.target, *item.partners) if path.exists())
    return repr([(status.st_size, status.st_mtime_ns) for status in statuses])
