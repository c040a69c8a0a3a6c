"""Puts a finished draft in the user's folder. The rule for what may be replaced is here, and nowhere else:

- An input is never replaced.
- Without `overwrite`, a file is replaced only if it is, byte for byte, what redetail wrote from that same photo.
"""

import os
from collections.abc import Sequence
from pathlib import Path

from redetail.batch.origin import file_digest, is_same_photo, place_digest, text_digest
from redetail.batch.plan import Job, identity
from redetail.errors import InputError, require
from redetail.files import flush
from redetail.imaging.stamp import Stamp, is_unedited, read_stamp


def commit(draft: Path, path: Path, stamp: Stamp, overwrite: bool) -> None:
    flush(draft)
    if not overwrite:
        check_replaceable(path, stamp)  # at the last moment, since a photo can take minutes
    draft.replace(path)


def check_replaceable(path: Path, new: Stamp) -> str | None:
    """Raise if `path` must be left alone. If it is there and may be replaced, say why it is redone."""
    if not os.path.lexists(path):
        return None
    old = read_stamp(path)
    if not old:
        obstacle = "is there already, and redetail did not make it, or it has been changed since"
    elif old.version == 1 and old.name == new.name:
        obstacle = "is from an earlier release, which cannot show that it is unedited"
    elif not is_same_photo(old, new):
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


def protect_inputs(jobs: Sequence[Job], inputs: Sequence[Path], residents: Sequence[Path], overwrite: bool) -> None:
    """Refuse the whole call, before any work, if it would replace an input.

    `residents` lie in the output folder where that is part of an input tree, so each is an original unless it shows
    that it is its job's result. Without `overwrite`, `check_replaceable` keeps them anyway.
    """
    certain, doubtful = set(map(identity, inputs)), set(map(identity, residents if overwrite else ()))
    for job in jobs:
        for path in job.targets:
            target = identity(path)
            require(
                target not in certain and (target not in doubtful or _is_result_of(job, path)),
                f"{path}: it is an original, which is never overwritten; choose another -o or --suffix",
            )


def _is_result_of(job: Job, path: Path) -> bool:
    old = read_stamp(path)
    if not old or old.name != text_digest(job.name):
        return False
    return old.place == place_digest(job.input, job.output) or old.input == file_digest(job.input)
