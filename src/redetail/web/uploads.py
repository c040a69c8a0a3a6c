"""Uploads, and the folders that hold them and their results."""

import re
import shutil
import weakref
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from redetail.errors import RedetailError, first_line
from redetail.files import flush

MOST_PIXELS = 64_000_000  # the page holds a whole result in memory, unlike the command


class Folder:
    def __init__(self, path: Path, outer: "Folder | None" = None) -> None:
        self.path, self._outer = path, outer

    def inner(self, name: str) -> "Folder":
        """This one stays for as long as that does."""
        return Folder(self.path / name, self)

    def released(self) -> "Folder":
        """It is deleted once nothing refers to it. So a job or a download that is under way keeps what it needs."""
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)
        return self

    def made(self) -> "Folder":
        self.path.mkdir(parents=True, exist_ok=True)
        return self

    @cached_property
    def bytes(self) -> int:
        """Of its own files. Ask only when they are finished."""
        return sum(path.stat().st_size for path in self.path.glob("[!.]*.*"))


@dataclass(frozen=True)
class Kept:
    """A file in one of our folders, which stays for as long as this does."""

    folder: Folder
    own_name: str
    name: str  # the user's

    @classmethod
    def named(cls, folder: Folder, stem: str, name: str) -> "Kept":
        """It keeps its suffix, since some formats are known only by that."""
        suffix = re.search(r"\.[0-9a-z]{1,5}$", name.lower())
        return cls(folder, stem + (suffix[0] if suffix else ".bin"), name)

    @property
    def path(self) -> Path:
        return self.folder.path / self.own_name

    def beside(self, own_name: str) -> "Kept":
        return Kept(self.folder, own_name, self.name)


def store(source: BinaryIO, name: str, folder: Folder) -> Kept:
    upload = Kept.named(folder.made(), "upload", name)
    with upload.path.open("wb") as stored:
        shutil.copyfileobj(source, stored)
    flush(upload.path)
    return upload


def in_users_terms(said: Exception | str, names: dict[Path, str]) -> str:
    """With the user's names for our paths, and no advice that only the command can follow."""
    text = str(said) if isinstance(said, RedetailError | str) else first_line(said)
    for path, name in names.items():
        text = text.replace(str(path), name)
    return text.replace("--max-pixels raises it", "the redetail command takes larger ones").replace("--format ", "")
