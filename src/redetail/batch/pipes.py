"""`-`, and other pipes, as the input or the output of one picture. Each passes through a temporary file."""

import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from redetail.batch.outcome import Outcome
from redetail.errors import InputError, first_line, require
from redetail.imaging.folders import is_folder, is_pipe
from redetail.imaging.formats import format_of

STANDARD = Path("-")


def is_stream(path: Path | None) -> bool:
    return path is not None and (str(path) in ("-", "/dev/stdin", "/dev/stdout") or is_pipe(path))


def through_pipes(inputs: list[Path], output: Path | None, restore: Callable[[Path, Path], list[Outcome]]) -> Outcome:
    """With no `output`, what comes from a pipe goes to the standard output."""
    require(len(inputs) == 1 and (is_stream(inputs[0]) or not is_folder(inputs[0])), "a pipe carries one picture")
    given, target = inputs[0], output or STANDARD
    require(target != STANDARD or not sys.stdout.isatty(), "a picture cannot be written to a terminal; give -o")
    require(given != STANDARD or not sys.stdin.isatty(), "- reads a picture from a pipe, and there is none")
    with tempfile.TemporaryDirectory(prefix="redetail-") as folder:
        source = _spooled(given, Path(folder, "piped")) if is_stream(given) else given
        (outcome,) = restore(source, Path(folder, "out") if is_stream(target) else target)
        made = outcome.output
        if is_stream(target) and made and outcome.status == "done":
            with made.open("rb") as file, _opened(target, "wb") as stream:
                shutil.copyfileobj(file, stream)
    cause = outcome.cause and outcome.cause.replace(str(source), str(given))
    return replace(outcome, input=given, output=made and (target if is_stream(target) else made), cause=cause)


def _spooled(stream: Path, path: Path) -> Path:
    try:
        with _opened(stream, "rb") as source, path.open("wb") as file:
            shutil.copyfileobj(source, file)
        return path.rename(path.with_suffix(format_of(path).suffixes[0]))
    except InputError:  # reading it will say so again
        return path
    except OSError as error:
        raise InputError(f"{stream}: {first_line(error)}") from error


def _opened(stream: Path, mode: str) -> BinaryIO:
    standard = str(stream) in ("-", "/dev/stdin", "/dev/stdout")
    file = (sys.stdin if mode == "rb" else sys.stdout).fileno() if standard else stream
    return open(file, mode, closefd=not standard)  # type: ignore[return-value]
