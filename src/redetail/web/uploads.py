"""Where uploads are and results are kept."""

import secrets
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from fastapi import UploadFile

from redetail.errors import InputError, RedetailError, first_line
from redetail.files import exclusive
from redetail.imaging.formats import CAMERA_RAW

MOST_PIXELS = 64_000_000  # the page holds a whole result in memory, unlike the command
_PREFIX = "redetail-page-"


class Folder:
    """It is deleted once nothing refers to it. So a job or a download that is under way keeps the files it needs."""

    def __init__(self, workspace: Path) -> None:
        self.path = workspace / new_id()
        self.path.mkdir()
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


@dataclass(frozen=True)
class Upload:
    folder: Folder
    path: Path
    name: str


def new_id() -> str:
    return secrets.token_hex(16)


@contextmanager
def workspace() -> Iterator[Path]:
    """A temporary folder. Those of servers that were killed, and so hold no lock, are cleared first."""
    root = Path(tempfile.gettempdir())
    for left in root.glob(f"{_PREFIX}*.lock"):
        with suppress(InputError, OSError), exclusive(left, InputError("its server still runs")):
            shutil.rmtree(left.with_suffix(""), ignore_errors=True)
    folder = root / f"{_PREFIX}{new_id()}"
    with exclusive(folder.with_suffix(".lock"), InputError(f"{folder}: it is in use"), wait=10):
        folder.mkdir(mode=0o700)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def store(file: UploadFile, name: str, workspace: Path) -> Upload:
    folder, suffix = Folder(workspace), Path(name).suffix.lower()  # only a raw file's matters, which is refused by it
    upload = Upload(folder, folder.path / f"upload{suffix if suffix in CAMERA_RAW else ''}", name)
    with upload.path.open("wb") as stored:
        shutil.copyfileobj(file.file, stored)
    return upload


def in_users_terms(error: Exception, names: dict[Path, str]) -> str:
    """With the user's names for our paths, and no advice that only the command can follow."""
    text = str(error) if isinstance(error, RedetailError) else first_line(error)
    for path, name in names.items():
        text = text.replace(str(path), name)
    return text.replace("--max-pixels raises it", "the redetail command takes larger ones").replace("--format ", "")
