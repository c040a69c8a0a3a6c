"""The ways in which data sets lie on disk, for scoring and for training."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from redetail.errors import UsageError, first_line, require
from redetail.files import read_text
from redetail.imaging.folders import list_images
from redetail.imaging.formats import BY_SUFFIX, OTHER_IMAGE_SUFFIXES

TARGET_FOLDERS = ("target", "hr", "gt")
INPUT_FOLDERS = ("input", "lr", "lq")

_SEPARATORS = ' \t\xa0,;"'
_SUFFIXES = "|".join(map(re.escape, [*BY_SUFFIX, *OTHER_IMAGE_SUFFIXES]))
_NAME = re.compile(rf"[^\t]*?({_SUFFIXES})(?=[{_SEPARATORS}]|$)", re.IGNORECASE)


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
        count = f"{len(self.items)} {'pair' if self.input_folder else 'image'}{'s' * (len(self.items) != 1)}"
        if self.input_folder:
            return f"{count} of {self.input_folder}/ and {self.target_folder}/"
        place = f" in {self.target_folder}/" if self.target_folder else ""
        return f"{count}{place}{', with references' * self.has_references}; the inputs are made from them"


def find_data(path: Path, scale: int | None = None) -> Data:
    """`scale` chooses among inputs that lie in `X2/`, `X3/` and the like."""
    if path.is_file():
        return Data(_listed(path))
    require(path.is_dir(), f"{path}: no such folder; check the path")
    targets, inputs, references = (_subfolder(path, *names) for names in (TARGET_FOLDERS, INPUT_FOLDERS, ["ref"]))
    if references and not targets:  # CUFED calls its targets inputs
        targets, inputs = inputs, None
    items = [Item(file.relative_to(targets or path).as_posix(), file) for file in _images(targets or path)]
    if not targets:
        return Data(_cufed5(items) or items)
    if references:
        twin = _twins(references)
        items = [replace(item, references=(twin(item.name),)) for item in items]
    if not inputs:
        return Data(items, targets.name)
    inputs = _subfolder(inputs, f"x{scale or 4}") or inputs
    twin = _twins(inputs)
    return Data(
        [replace(item, input=twin(item.name)) for item in items], targets.name, inputs.relative_to(path).as_posix()
    )


def _subfolder(folder: Path, *names: str) -> Path | None:
    found = {child.name.lower(): child for child in folder.iterdir() if child.is_dir()}
    return next((found[name] for name in names if name in found), None)


def _twins(folder: Path) -> Callable[[str], Path]:
    """Finds a target's partner: in any format, and perhaps with a scale after its name, as in `0001x4.png`.

    A missing one keeps the target's name, so that reading it says what is wrong.
    """
    exact = {file.relative_to(folder).as_posix(): file for file in _images(folder)}
    stems = {name.rpartition(".")[0]: file for name, file in exact.items()}
    stems = {re.sub(r"[_-]?[xX]\d$", "", stem): file for stem, file in stems.items()} | stems
    return lambda name: exact.get(name) or stems.get(name.rpartition(".")[0], folder / name)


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


def _listed(path: Path) -> list[Item]:
    """Each line is a target, then any references: paths from the list's folder."""
    try:
        lines = read_text(path).replace("\\", "/").splitlines()
        rows = [row for line in lines if (row := _cells(line, path.parent))]
    except (OSError, ValueError) as error:
        raise UsageError(f"{path}: not a folder, nor a list of images: {first_line(error)}") from error
    require(rows, f"{path}: the list is empty")
    return [Item(name, path.parent / name, None, tuple(path.parent / other for other in rest)) for name, *rest in rows]


def _cells(line: str, folder: Path) -> list[str]:
    """A name ends with an image's suffix, so it may hold spaces, commas and `#` with no quoting."""
    names, rest = list[str](), line.strip(_SEPARATORS)
    while rest:
        found = _NAME.match(rest)
        if rest.startswith("#") and not (found and (folder / found[0]).is_file()):
            break
        if not found:
            return [*names, rest]  # reading it will say what is wrong
        names.append(found[0])
        rest = rest[found.end() :].lstrip(_SEPARATORS)
    return names


def _images(folder: Path) -> list[Path]:
    images = list_images(folder).images
    require(images, f"{folder}: it holds no images; check the path")
    return images
