"""Puts a finished draft in the user's folder. The rule for what may be replaced is here, and nowhere else:

- A write-protected file is never replaced, and an input only in place, once it is backed up.
- Without `overwrite`, a file gives way only if it is, byte for byte, what redetail wrote from a photo of that name.
- Unless this input, with what is at hand, gives that file again, it is kept under a numbered name.
"""

import itertools
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from redetail.batch.origin import can_be_made_again, file_digest, text_digest, was_made_from
from redetail.batch.plan import Job, Plan, identity, numbered
from redetail.errors import InputError, require
from redetail.files import clear_leftovers, drafting, flush, is_write_protected
from redetail.imaging.stamp import Stamp, is_unedited, read_stamp


def result(draft: Path, path: Path, stamp: Stamp, overwrite: bool) -> list[str]:
    """Gives notes for the user."""
    flush(draft)
    notes = []
    check_unprotected(path)  # at the last moment, since a photo can take minutes
    if not overwrite and os.path.lexists(path):
        check_replaceable(path, stamp)
        if not can_be_made_again(read_stamp(path), stamp):
            kept = path.replace(_free_name(path, "earlier", path))
            notes.append(f"the earlier result is kept as {kept.name}")
    draft.replace(path)
    return notes


def in_place(draft: Path, path: Path, backup: Path) -> list[str]:
    """The first original keeps its name in the backup folder."""
    check_unprotected(path)
    if os.path.lexists(backup) and not are_alike(backup, path):
        backup = _free_name(backup, "later", path)
    _copy(path, backup)
    flush(draft)
    with suppress(OSError):
        shutil.copymode(path, draft)
    draft.replace(path)
    return [f"the original is in {backup}"]


def copy(source: Path, path: Path, overwrite: bool, dry_run: bool) -> bool:
    """Whether there was anything to do. A copy has no stamp to show that it is unedited."""
    if are_alike(source, path):
        if not dry_run:
            clear_leftovers(path)
        return False
    check_unprotected(path)
    if not overwrite and os.path.lexists(path):
        raise InputError(f"{path}: it is there already, and differs from {source}; delete it, or pass --overwrite")
    if not dry_run:
        _copy(source, path)
    return True


def check_unprotected(path: Path) -> None:
    if is_write_protected(path):
        raise InputError(f"{path}: it is write-protected, so it is never replaced; unlock it, or write elsewhere")


def check_replaceable(path: Path, new: Stamp) -> str:
    """Raise if the file at `path` must be left alone, and else say why it is redone."""
    old = read_stamp(path)
    if not old:
        obstacle = "is there already, and redetail did not make it, or it has been changed since"
    elif old.version == 1 and old.name == new.name:
        obstacle = "is from an earlier release, which cannot show that it is unedited"
    elif old.input != new.input and (old.name != new.name or (old.shot and new.shot and old.shot != new.shot)):
        obstacle = "was made from another file" + (" of that name" if old.name == new.name else "")
    elif not is_unedited(path):
        obstacle = "has been edited since redetail wrote it"
    else:
        return f"redone, since {'the model or settings differ' if old.input == new.input else 'the input has changed'}"
    raise InputError(f"{path}: it {obstacle}; choose another -o, or pass --overwrite")


def copy_date(source: Path, output: Path, if_unedited: bool = False) -> None:
    wanted, own = source.stat(), output.stat()
    if own.st_mtime_ns != wanted.st_mtime_ns and (not if_unedited or is_unedited(output)):
        os.utime(output, ns=(own.st_atime_ns, wanted.st_mtime_ns))


def protect_inputs(plan: Plan, others: Sequence[Path], overwrite: bool) -> list[Job]:
    """Refuse the whole call, before any work, if it would replace a job's input or one of the `others` that it reads.

    `overwrite` is no licence for what lies in an input tree. Such a file is an original unless it is its job's result,
    and where only a name says so, it is `doubtful`: the rule without `overwrite` holds for it.
    """
    inputs = [*(job.input for job in plan.jobs if not job.backup), *others, *(plan.unproven if overwrite else ())]
    certain, residents, jobs = set(map(identity, inputs)), set(map(identity, plan.residents if overwrite else ())), []
    for job in plan.jobs:
        doubtful = []
        for path in job.targets:
            refusal = f"{path}: it may be an original, which is never overwritten; choose another -o or --suffix"
            require((target := identity(path)) not in certain, refusal)
            if target in residents:
                old = read_stamp(path)
                require(job.copies or (old and old.name == text_digest(job.name)), refusal)
                if job.copies or (old and not was_made_from(old, job.input)):
                    doubtful.append(path)
        jobs.append(replace(job, doubtful=tuple(doubtful)))
    return jobs


def _copy(source: Path, path: Path) -> None:
    with drafting(path) as draft:
        shutil.copyfile(source, draft)
        flush(draft)
        with suppress(OSError):  # some disks keep no modes
            shutil.copystat(source, draft)
        draft.replace(path)


def _free_name(path: Path, word: str, content: Path) -> Path:
    """The first numbered one that is free, or that holds the same bytes as `content` already."""
    names = (numbered(path, word, number) for number in itertools.count(1))
    return next(name for name in names if not os.path.lexists(name) or are_alike(name, content))


def are_alike(path: Path, other: Path) -> bool:
    return path.is_file() and other.is_file() and file_digest(path) == file_digest(other)
