"""What became of one file."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

Status = Literal["done", "skipped", "failed", "planned", "ignored", "copied"]


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """`status` is "skipped" if the output was there already, comes from another name of the file or is not wanted,
    "planned" in a dry run, and "ignored" for a file that is not an image, is one of redetail's outputs, or lies among
    them. With `copy_others`, what would be passed over is "copied"."""

    input: Path
    status: Status
    output: Path | None = None
    model: str | None = None
    cause: str | None = None  # of a failure
    notes: tuple[str, ...] = ()
    matched: float | None = None  # the share of the picture that found a match in sharper references
    helped: float | None = None  # the share that references of any kind changed
    helped_by: tuple[tuple[str, float], ...] = ()  # each reference's name and share
    pictures: int = 0  # the frames or pages that were restored
    data: bytes | None = field(default=None, repr=False)  # the result, if bytes or a stream were given and no output
