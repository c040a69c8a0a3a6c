"""What became of one file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """`status` is "skipped" if the output was there already or comes from another name of the file, "planned" in a
    dry run, and "ignored" for a file that is not an image, is one of redetail's outputs, or lies among them."""

    input: Path
    status: Literal["done", "skipped", "failed", "planned", "ignored"]
    output: Path | None = None
    model: str | None = None
    cause: str | None = None  # of a failure
    notes: tuple[str, ...] = ()
    matched: float | None = None  # the share of the picture that found a match in sharper references
    helped: float | None = None  # the share that references of any kind changed
    helped_by: tuple[tuple[str, float], ...] = ()  # each reference's name and share
