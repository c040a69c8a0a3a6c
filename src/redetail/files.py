"""Writing a file so that its name never holds a part of it, and so that two writers never meet."""

import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import Literal

import filelock

from redetail.errors import InputError, RedetailError, require

LONGEST_WAIT = 3600  # seconds, for another writer of the same file
LEASE = 10.0  # seconds


@contextmanager
def exclusive(lock_file: Path, refusal: RedetailError, wait: float = 0) -> Iterator[None]:
    """Hold a lock that dies with its process. Raises `refusal` if another still has it after `wait` seconds."""
    lock_file.parent.mkdir(parents=True, exist_ok=True)
    is_lease = not _has_locks(lock_file.parent)
    lock: filelock.BaseFileLock
    if is_lease:  # its holder keeps renewing it, so one that stays unchanged for a while is a dead host's
        lock, wait = filelock.SoftFileLease(lock_file, lease_duration=LEASE, thread_local=False), wait + 1.5 * LEASE
        with suppress(OSError):  # a marker of another kind is never renewed; the margin is for clocks that differ
            if time.time() - lock_file.stat().st_mtime > 30 * LEASE:
                lock_file.unlink()
    else:
        lock = filelock.FileLock(lock_file, thread_local=False)
    try:
        lock.acquire(wait)
    except filelock.Timeout as error:
        raise refusal from error
    try:
        yield
    finally:
        if not is_lease:
            discard(lock_file)  # while it is held, so that it cannot be the next holder's
        lock.release()


def _has_locks(folder: Path) -> bool:
    """Some network shares have none."""
    if sys.platform == "win32":
        return True
    import fcntl

    with tempfile.TemporaryFile(prefix=".redetail-", dir=folder) as probe:
        try:
            fcntl.flock(probe.fileno(), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return False
    return True


def scratch_of(path: Path, kind: Literal["part", "raw", "lock"]) -> Path:
    """A fixed name, so that the next attempt replaces what a killed one left, and a short one, so that it fits."""
    return path.with_name(f".redetail-{sha256(os.fsencode(path.name)).hexdigest()[:16]}.{kind}")


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """Yield `path`'s draft, once no other writer has it. Its scratch files are cleared away afterwards."""
    refusal = InputError(f"{path}: another run is writing it; try again when that has ended")
    with exclusive(scratch_of(path, "lock"), refusal, LONGEST_WAIT):
        try:
            yield scratch_of(path, "part")
        finally:
            discard(scratch_of(path, "part"))
            discard(scratch_of(path, "raw"))


def clear_leftovers(path: Path) -> None:
    """Of a writer that was killed."""
    with suppress(OSError):
        if scratch_of(path, "lock").exists():
            with drafting(path):
                pass


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a draft to write, which takes `path`'s place if the block ends well."""
    with drafting(path) as draft:
        yield draft
        flush(draft)
        draft.replace(path)


def flush(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def discard(scratch: Path) -> None:
    """Windows will not delete a file that is open, as by a virus scanner, and that is no reason to fail."""
    with suppress(OSError):
        scratch.unlink()


def read_text(path: Path) -> str:
    """Of a file that a user has typed."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    require("\0" not in text, "it is not UTF-8 text; save it as UTF-8")
    return text
