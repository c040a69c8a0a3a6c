"""Writing a file so that its name never holds a part of it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path


def draft_of(path: Path) -> Path:
    """A fixed name, so that the next attempt replaces what a killed one left, and a short one, so that it fits."""
    return path.with_name(f".redetail-{sha256(os.fsencode(path.name)).hexdigest()[:16]}.part")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a draft to write, which takes `path`'s place if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = draft_of(path)
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
