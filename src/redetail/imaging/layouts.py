"""The ways in which data sets lie on disk, for scoring and for training."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from redetail.errors import InputError, require
from redetail.imaging.folders import is_folder, list_images
from redetail.imaging.lists import read_list
from redetail.imaging.read import open_reel

USUAL_SCALE = 4

# Folders such as `HR`, `GTmod12` and `DIV2K_valid_HR`, and beside them `LR`, `LRbicx4` and `DIV2K_valid_LR_bicubic`.
_TARGETS = re.compile(r"(?P<set>.+_)?(?P<word>targets?|hr|hq|gt|original)(mod(?P<multiple>\d+))?(_sub)?", re.IGNORECASE)
_INPUTS = r"(inputs?|lr|lq)[\w-]*"
_BICUBIC = re.compile(r"lr_?bic", re.IGNORECASE)
_SCALE = re.compile(r"x([1-9])(?!\d)", re.IGNORECASE)
# A file's name may end in a mark that tells the halves of a pair apart, as `0001x4.png` and `Canon_001_LR4.png` do.
_MARKED = re.compile(r"(?P<pair>.*?)([_-]((?P<target>hr|gt)|(?P<input>lr|lq)\d?))?([_-]?x\d)?", re.I | re.DOTALL)


@dataclass(frozen=True)
class Item:
    name: str
    target: Path
    input: Path | None = None  # a ready one; without it, an input is made from the target
    references: tuple[Path, ...] = ()

    @property
    def paths(self) -> list[Path]:
        return [self.target, *filter(None, [self.input]), *self.references]


@dataclass(frozen=True)
class Data:
    items: list[Item]
    target_folder: str = ""
    input_folder: str = ""

    @property
    def scale(self) -> int | None:
        """That of ready pairs, by the first one that opens. It is 1 for pairs of one size, and None for no pairs."""
        for item in self.items:
            if item.input:
                with suppress(InputError):
                    return max(1, round(open_reel(item.target).sizes[0][0] / open_reel(item.input).sizes[0][0]))
        return None

    @property
    def has_inputs(self) -> bool:
        return all(item.input for item in self.items)

    @property
    def is_bicubic(self) -> bool:
        """Whether the ready inputs' folders say that they are plain reductions, as the papers' are."""
        return all(item.input and _BICUBIC.search("/".join(item.input.parts[-3:-1])) for item in self.items)

    @property
    def has_references(self) -> bool:
        return all(item.references for item in self.items)

    def keeping(self, inputs: bool = False, references: bool = False) -> "Data":
        """The targets, with only what is asked for beside them."""
        items = [
            replace(item, input=item.input if inputs else None, references=item.references if references else ())
            for item in self.items
        ]
        return Data(items, self.target_folder, self.input_folder if inputs else "")

    def without(self, unwanted: Callable[[Path], bool]) -> "Data":
        return replace(self, items=[item for item in self.items if not unwanted(item.target)])

    def __str__(self) -> str:
        count = f"{len(self.items)} {'pair' if self.has_inputs else 'image'}{'s' * (len(self.items) != 1)}"
        if self.has_inputs:
            return f"{count} of {self.input_folder}/ and {self.target_folder}/" if self.input_folder else count
        place = f" in {self.target_folder}/" if self.target_folder else ""
        return f"{count}{place}{', with references' * self.has_references}; the inputs are made from them"


def find_data(path: Path, scale: int | None = None) -> Data:
    """`scale` chooses among ready inputs whose folders name theirs, such as `X2/` and `LRbicx3/`.

    However deep a set of pairs lies, its inputs are never taken for targets.
    """
    if path.is_file():
        rows = read_list(path)
        return Data(
            [Item(name, path.parent / name, None, tuple(map(path.parent.joinpath, refs))) for name, *refs in rows]
        )
    require(path.is_dir(), f"{path}: no such folder; check the path")
    if sets := list(_sets_in(path, path, scale)):
        return _joined(sets)
    items = _items(path)
    folders = sorted({path / parent for item in items for parent in Path(item.name).parents[:-1]})
    inner = {folder: found for folder in folders if (found := list(_sets_in(folder, path, scale)))}
    sets = [data for found in inner.values() for data in found]
    if rest := [item for item in items if inner.keys().isdisjoint(item.target.parents)]:
        sets.append(Data(_cufed5(rest) or _side_by_side(rest) or rest))
    return _joined(sets)


def _sets_in(folder: Path, root: Path, scale: int | None) -> Iterator[Data]:
    """One set, or in DIV2K's own folder one for training and one for validation."""
    children = _subfolders(folder)
    references = next((child for child in children if child.name.lower() == "ref"), None)
    named = [match for child in children if (match := _TARGETS.fullmatch(child.name))]
    if references and not named and (own := _inputs(children, "")):  # CUFED calls its targets inputs
        yield _read(root, next(iter(own)), None, references)
    for prefix in dict.fromkeys(match["set"] for match in named):
        offered = _inputs(children, prefix or "")
        fitting = [inputs for inputs, own in offered.items() if not (scale and own) or own == scale]
        inputs = min(fitting, key=lambda inputs: offered[inputs] != (scale or USUAL_SCALE), default=None)
        made_at = (inputs and offered[inputs]) or scale or USUAL_SCALE
        targets = min((match for match in named if match["set"] == prefix), key=lambda match: _rank(match, made_at))
        # Any archive may have an `original/` or a `team_HR/`, so those count only beside inputs.
        if (
            offered
            or references
            or (folder == root and not prefix and targets["word"].lower() in ("target", "hr", "gt"))
        ):
            yield _read(root, folder / targets[0], inputs, references)


def _inputs(children: list[Path], prefix: str) -> dict[Path, int | None]:
    """Each folder of inputs, with the scale that its name gives."""
    found = [child for child in children if re.fullmatch(re.escape(prefix) + _INPUTS, child.name, re.IGNORECASE)]
    groups = ([inner for inner in _subfolders(child) if _SCALE.match(inner.name)] or [child] for child in found)
    named = {folder: _SCALE.search(folder.name.removeprefix(prefix)) for group in groups for folder in group}
    return {folder: int(match[1]) if match else None for folder, match in named.items()}


def _rank(targets: re.Match[str], scale: int) -> tuple[bool, bool, int]:
    """Where a set has targets that were cropped to a multiple of the scale, its inputs were made from those."""
    multiple = int(targets["multiple"] or 0)
    return not multiple or multiple % scale != 0, targets["word"].lower() == "original", multiple


def _read(root: Path, targets: Path, inputs: Path | None, references: Path | None) -> Data:
    items = _items(targets)
    if references:
        twin = _twins(references)
        items = [replace(item, references=(twin(item.name),)) for item in items]
    if inputs:
        twin = _twins(inputs)
        items = [replace(item, input=twin(item.name)) for item in items]
    return Data(items, *(folder.relative_to(root).as_posix() for folder in (targets, inputs) if folder))


def _joined(sets: list[Data]) -> Data:
    """The images of several sets are told apart by their folders, and are pairs only if all of them are."""
    if len(sets) == 1:
        return sets[0]
    whole = Data(
        [replace(item, name=Path(data.target_folder, item.name).as_posix()) for data in sets for item in data.items]
    )
    return whole.keeping(inputs=whole.has_inputs, references=whole.has_references)


def _twins(folder: Path) -> Callable[[str], Path]:
    """Finds a target's partner, in any format. A missing one keeps the target's name, so that reading it says so."""
    exact = {item.name: item.target for item in _items(folder)}
    stems = {_marked(name)["pair"]: file for name, file in exact.items()}
    stems |= {_marked(name)[0]: file for name, file in exact.items()}
    return lambda name: (
        exact.get(name) or stems.get(_marked(name)[0]) or stems.get(_marked(name)["pair"], folder / name)
    )


def _side_by_side(items: list[Item]) -> list[Item] | None:
    """Pairs in one folder, such as `a_HR.png` and `a_LR.png`."""
    marks = [(_marked(item.name), item) for item in items]
    inputs = {mark["pair"]: item.target for mark, item in marks if mark["input"]}
    pairs = [replace(item, input=inputs.get(mark["pair"])) for mark, item in marks if mark["target"]]
    return pairs if 2 * len(pairs) == len(items) and all(item.input for item in pairs) else None


def _marked(name: str) -> re.Match[str]:
    match = _MARKED.fullmatch(name.rpartition(".")[0])
    assert match  # every part of the mark is optional
    return match


def _cufed5(items: list[Item]) -> list[Item] | None:
    """NNN_0 is a target, and NNN_1 to NNN_5 are its references, the most alike first."""
    groups: dict[str, list[Item]] = {}
    for item in items:
        if not (named := re.fullmatch(r"(\d+)_[0-5]\.\w+", item.name)):
            return None
        groups.setdefault(named[1], []).append(item)
    if any(len(group) != 6 for group in groups.values()):
        return None
    return [replace(target, references=tuple(item.target for item in rest)) for target, *rest in groups.values()]


def _items(folder: Path) -> list[Item]:
    images = list_images(folder).images
    require(images, f"{folder}: it holds no images; check the path")
    return [Item(file.relative_to(folder).as_posix(), file) for file in images]


def _subfolders(folder: Path) -> list[Path]:
    return sorted(filter(is_folder, folder.iterdir()))
