"""Writing a file so that its name never holds a part of it, and so that two writers never meet."""

import logging
import os
import stat
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Literal

import filelock

from redetail.errors import InputError, RedetailError, require

if sys.platform != "win32":
    import fcntl

LONGEST_WAIT = 3600  # seconds, for another writer of the same file
QUIET_WAIT = 1.0  # seconds; a longer wait is logged
LEASE = 10.0  # seconds


@contextmanager
def exclusive(lock_file: Path, refusal: RedetailError, wait: float = 0, notice: str = "") -> Iterator[None]:
    """Hold a lock that dies with its process. Raises `refusal` if another still has it after `wait` seconds."""
    lock_file.parent.mkdir(parents=True, exist_ok=True)
    take: Callable[[ExitStack], bool]
    if sys.platform == "win32":
        take = partial(_take, filelock.FileLock(lock_file, thread_local=False))
    elif _has_locks(lock_file.parent):
        take = partial(_take_flock, lock_file)
    else:
        take, wait = partial(_take, _lease(lock_file)), wait + 1.5 * LEASE
    with ExitStack() as held:
        started = time.monotonic()
        while not take(held):
            if (waited := time.monotonic() - started) >= wait:
                raise refusal
            if notice and waited > QUIET_WAIT:
                logging.getLogger("redetail").warning(notice)
                notice = ""
            time.sleep(0.02)
        yield


def _take(lock: filelock.BaseFileLock, held: ExitStack) -> bool:
    with suppress(filelock.Timeout):
        lock.acquire(0)
        held.callback(lock.release)
    return lock.is_locked


def _take_flock(lock_file: Path, held: ExitStack) -> bool:
    """Unlike filelock, this can take over the file that another user's killed run has left."""
    with ExitStack() as attempt, suppress(BlockingIOError, FileNotFoundError):
        try:
            descriptor = os.open(lock_file, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        except PermissionError:
            descriptor = os.open(lock_file, os.O_RDONLY | os.O_NOFOLLOW)
        attempt.callback(os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.path.samestat(status := os.fstat(descriptor), lock_file.stat()):  # or else its last holder deleted it
            if status.st_nlink == 1:
                with suppress(OSError):
                    os.fchmod(descriptor, 0o666)  # whatever the umask; over NFS, a lock needs leave to write
            attempt.callback(discard, lock_file)  # while it is held, so that it cannot be the next holder's
            held.push(attempt.pop_all())
            return True
    return False


def _lease(lock_file: Path) -> filelock.BaseFileLock:
    """Its holder keeps renewing it, so one that stays unchanged for a while is a dead host's."""
    with suppress(OSError):  # a marker of another kind is never renewed; the margin is for clocks that differ
        if time.time() - lock_file.stat().st_mtime > 30 * LEASE:
            lock_file.unlink()
    return filelock.SoftFileLease(lock_file, lease_duration=LEASE, thread_local=False)


def _has_locks(folder: Path) -> bool:
    """Some network shares have none."""
    with tempfile.TemporaryFile(prefix=".redetail-", dir=folder) as probe:
        try:
            fcntl.flock(probe.fileno(), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return False
    return True


def scratch_of(path: Path, kind: Literal["part", "raw", "lock"]) -> Path:
    """A short name, so that it fits. Only the lock is shared by all users, who may not delete each other's files."""
    user = "" if kind == "lock" or sys.platform == "win32" else f".{os.getuid()}"
    return path.with_name(f".redetail-{sha256(os.fsencode(path.name)).hexdigest()[:16]}{user}.{kind}")


@contextmanager
def drafting(path: Path, wait: float = LONGEST_WAIT) -> Iterator[Path]:
    """Yield `path`'s draft, once no other writer has it. Its scratch files are cleared away afterwards."""
    lock = scratch_of(path, "lock")
    was_claimed = os.path.lexists(lock)
    refusal = InputError(f"{path}: another run is writing it; try again when that has ended")
    with exclusive(lock, refusal, wait, f"{path}: waiting for another run that is writing it"):
        for left in path.parent.glob(f"{lock.stem}.*") if was_claimed else ():  # by a writer that was killed
            if left.suffix in (".part", ".raw"):
                discard(left)
        try:
            yield scratch_of(path, "part")
        finally:
            discard(scratch_of(path, "part"))
            discard(scratch_of(path, "raw"))


def clear_leftovers(path: Path) -> None:
    """Of a writer that was killed."""
    with suppress(OSError, InputError):
        if scratch_of(path, "lock").exists():
            with drafting(path, wait=0):
                pass


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a draft to write, which takes `path`'s place if the block ends well."""
    with drafting(path) as draft:
        yield draft
        flush(draft)
        draft.replace(path)


def is_write_protected(path: Path) -> bool:
    """By its mode, since renaming a draft over a file needs no leave to write to it."""
    return path.is_file() and not path.stat().st_mode & stat.S_IWUSR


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
