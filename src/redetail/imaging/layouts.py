"""The ways in which data sets lie on disk, for scoring and for training."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

from redetail.errors import UsageError, first_line, require
from redetail.imaging.folders import list_images


@dataclass(frozen=True)
class Item:
    name: str
    target: Path
    partners: tuple[Path, ...] = ()  # its ready input, or its references


def plain_images(folder: Path) -> list[Item]:
    return [Item(path.relative_to(folder).as_posix(), path) for path in _images(folder)]


def targets(folder: Path) -> list[Item]:
    """Sets often keep their clean images in a subfolder, beside spoilt copies."""
    return plain_images(next((folder / name for name in ("HR", "target") if (folder / name).is_dir()), folder))


def twin_folders(clean: Path, partners: Path) -> list[Item]:
    """Files of one name, in any formats. A missing partner keeps its name, so that reading it says what is wrong."""
    found = {path.relative_to(partners).with_suffix(""): path for path in _images(partners)}
    return [
        Item(item.name, item.target, (found.get(Path(item.name).with_suffix(""), partners / item.name),))
        for item in plain_images(clean)
    ]


def with_references(path: Path) -> list[Item] | None:
    """A list file, `target/` or CUFED's `input/` beside `ref/`, or CUFED5's naming. None for any other folder."""
    if path.is_file():
        return _listed(path)
    for name in ("target", "input"):
        if (path / name).is_dir() and (path / "ref").is_dir():
            return twin_folders(path / name, path / "ref")
    return _cufed5(plain_images(path))


def _cufed5(items: list[Item]) -> list[Item] | None:
    """NNN_0 is a target, and NNN_1 to NNN_5 are its references, the most alike first."""
    groups: dict[str, list[Item]] = {}
    for item in items:
        if not (named := re.fullmatch(r"(\d+)_[0-5]\.\w+", item.name)):
            return None
        groups.setdefault(named[1], []).append(item)
    if any(len(group) != 6 for group in groups.values()):
        return None
    return [Item(target.name, target.target, tuple(item.target for item in rest)) for target, *rest in groups.values()]


def _listed(path: Path) -> list[Item]:
    """Each line is a target, then any references: paths from the list's folder, split by tabs or else by spaces."""
    try:
        lines = path.read_text(encoding="utf-8-sig").replace("\\", "/").splitlines()
        rows = [_cells(line.strip()) for line in lines if line.strip()[:1] not in ("", "#")]
    except (OSError, ValueError, csv.Error) as error:
        raise UsageError(f"{path}: not a folder, nor a UTF-8 list of images ({first_line(error)})") from error
    require(rows, f"{path}: the list is empty")
    return [Item(target, path.parent / target, tuple(path.parent / name for name in rest)) for target, *rest in rows]


def _cells(line: str) -> list[str]:
    cells = next(csv.reader([line], delimiter="\t" if "\t" in line else " ", skipinitialspace=True))
    return [cell.strip() for cell in cells if cell.strip()]


def _images(folder: Path) -> list[Path]:
    require(folder.is_dir(), f"{folder}: no such folder; check the path")
    images = list_images(folder).images
    require(images, f"{folder}: it holds no images; check the path")
    return images
