"""Puts a finished draft in the user's folder. The rule for what may be replaced is here, and nowhere else:

- An input is never replaced.
- Without `overwrite`, a file gives way only if it is, byte for byte, what redetail wrote from a photo of that name.
- Unless that is proven to be the same photo, the file is kept under a numbered name.
"""

import itertools
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from redetail.batch.origin import is_same_photo, text_digest, was_made_from
from redetail.batch.plan import Job, Plan, identity, kept_name
from redetail.errors import InputError, require
from redetail.files import flush
from redetail.imaging.stamp import Stamp, is_unedited, read_stamp


def commit(draft: Path, path: Path, stamp: Stamp, overwrite: bool) -> list[str]:
    """Gives notes for the user."""
    flush(draft)
    notes = []
    if not overwrite and os.path.lexists(path):
        check_replaceable(path, stamp)  # at the last moment, since a photo can take minutes
        if (old := read_stamp(path)) and not is_same_photo(old, stamp):
            kept = next(name for number in itertools.count(1) if not os.path.lexists(name := kept_name(path, number)))
            path.rename(kept)
            notes.append(f"the earlier result is kept as {kept.name}")
    draft.replace(path)
    return notes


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


def is_up_to_date(path: Path, new: Stamp, old_settings: str | None) -> bool:
    """`old_settings` is what a stamp of version 1 would say. An edit does not count: the work was done."""
    old = read_stamp(path)
    if not old or old.input != new.input:
        return False
    return old.settings == (old_settings if old.version == 1 else new.settings)


def copy_date(source: Path, output: Path, if_unedited: bool = False) -> None:
    wanted, own = source.stat(), output.stat()
    if own.st_mtime_ns != wanted.st_mtime_ns and (not if_unedited or is_unedited(output)):
        os.utime(output, ns=(own.st_atime_ns, wanted.st_mtime_ns))


def protect_inputs(plan: Plan, inputs: Sequence[Path], overwrite: bool) -> list[Job]:
    """Refuse the whole call, before any work, if it would replace an input.

    `overwrite` is no licence for what lies in an input tree. Such a file is an original unless it is its job's result,
    and where only a name says so, it is `doubtful`: the rule without `overwrite` holds for it.
    """
    certain = {*map(identity, inputs), *map(identity, plan.unproven if overwrite else ())}
    residents, jobs = set(map(identity, plan.residents if overwrite else ())), []
    for job in plan.jobs:
        doubtful = []
        for path in job.targets:
            refusal = f"{path}: it may be an original, which is never overwritten; choose another -o or --suffix"
            require((target := identity(path)) not in certain, refusal)
            if target in residents:
                old = read_stamp(path)
                require(old and old.name == text_digest(job.name), refusal)
                if old and not was_made_from(old, job.input):
                    doubtful.append(path)
        jobs.append(replace(job, doubtful=tuple(doubtful)))
    return jobs
