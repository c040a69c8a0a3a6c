"""`-`, other pipes, bytes and streams, as the input or the output. Each picture passes through a temporary file."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, Literal

from redetail.batch.outcome import Outcome
from redetail.batch.pipeline import Pipeline
from redetail.batch.plan import Job
from redetail.batch.scene import Scene
from redetail.batch.spooling import Advance, OnPicture, Spooled
from redetail.errors import InputError, first_line, require
from redetail.files import discard
from redetail.imaging.folders import is_folder, is_pipe
from redetail.imaging.formats import format_of
from redetail.imaging.streams import split_stream
from redetail.imaging.write import naming_write_failures

End = Path | BinaryIO

STANDARD = Path("-")
_STANDARD_NAMES = ("-", "/dev/stdin", "/dev/stdout")


def is_stream(end: End | None) -> bool:
    return str(end) in _STANDARD_NAMES or is_pipe(end) if isinstance(end, Path) else end is not None


def through_pipes(
    pipeline: Pipeline, source: End, target: End, dry_run: bool, advance: Advance, on_picture: OnPicture = None
) -> Outcome:
    """One outcome for all the pictures. The first that fails ends the stream, since a gap would shift the rest."""
    require(not (isinstance(source, Path) and is_folder(source)), "a pipe carries one picture, or a stream of them")
    require(target != STANDARD or not sys.stdout.isatty(), "a picture cannot be written to a terminal; give -o")
    require(source != STANDARD or not sys.stdin.isatty(), "- reads a picture from a pipe, and there is none")
    with tempfile.TemporaryDirectory(prefix="redetail-") as folder, ExitStack() as opened:
        run = _Run(pipeline, source, target, Path(folder), opened)
        try:
            outcome = run.restore_all(dry_run, advance, on_picture)
        except InputError as error:
            return Outcome(input=_name(source), status="failed", cause=str(error))
    return replace(outcome, input=_name(source), output=_name(target) if is_stream(target) else outcome.output)


@dataclass
class _Run:
    pipeline: Pipeline
    source: End
    target: End
    folder: Path
    opened: ExitStack

    def restore_all(self, dry_run: bool, advance: Advance, on_picture: OnPicture) -> Outcome:
        """A result is sent without waiting for the next picture, so a caller may wait for one before it gives more."""
        output = self.folder / "out" if is_stream(self.target) else _name(self.target)
        scene, sending = Scene() if is_stream(self.source) else None, None
        with ThreadPoolExecutor(1) as writer:
            for number, path in enumerate(self._files(), 1):
                (job,), _ = self.pipeline.plan([path], output)
                job = replace(job, is_piped=is_stream(self.target))
                require(not (job.is_piped and job.targets[1:]), "a pipe carries no map; give -o a file or a folder")
                if number > 1 and job.output == output:
                    raise InputError(f"{output}: it holds only the stream's first picture; give -o - or a folder")
                if number > 1 and on_picture:
                    on_picture(number, None)
                decoded = self.pipeline.read(job, dry_run)
                work = self.pipeline.restore(decoded, advance, on_picture if number == 1 else None, scene)
                before, sending = sending, writer.submit(self._send, job, work, sending, number)
                if isinstance(work, Outcome) and work.cause:
                    break
                if before:
                    before.result()
        assert sending  # even an empty stream gives one file
        return sending.result()

    def _files(self) -> Iterator[Path]:
        if not is_stream(self.source):
            yield _name(self.source)
            return
        try:
            for number, data in enumerate(split_stream(self._open(self.source, "rb")), 1):
                path = self.folder / ("piped" if number == 1 else f"piped_{number:06}")
                path.write_bytes(data)
                with suppress(InputError):  # reading it will say so again
                    path = path.rename(path.with_suffix(format_of(path, path.name).suffixes[0]))
                yield path
        except (OSError, InputError) as error:
            raise InputError(f"{_name(self.source)}: {first_line(error)}") from error

    def _send(self, job: Job, work: Spooled | Outcome, before: "Future[Outcome] | None", number: int) -> Outcome:
        """The outcome of the stream so far."""
        outcome = self.pipeline.write(work)
        earlier = before.result() if before else replace(outcome, notes=(), pictures=0)
        if cause := outcome.cause:
            cause = cause.replace(str(job.input), f"{_name(self.source)}{f', picture {number}' * (number > 1)}")
            raise InputError(
                cause.replace(str(job.output), str(_name(self.target))) if is_stream(self.target) else cause
            )
        if is_stream(self.target) and outcome.status != "planned":
            made = outcome.output or job.input  # what `skip_larger` leaves out goes through as it is
            with naming_write_failures(_name(self.target)), made.open("rb") as file:
                shutil.copyfileobj(file, self._sink)
                self._sink.flush()
        for path in (job.input, job.output):
            if path.is_relative_to(self.folder):
                discard(path)
        notes = tuple(dict.fromkeys([*earlier.notes, *outcome.notes]))
        leading = earlier if earlier.status == "done" else outcome
        return replace(leading, notes=notes, pictures=earlier.pictures + outcome.pictures)

    @cached_property
    def _sink(self) -> BinaryIO:
        return self._open(self.target, "wb")

    def _open(self, end: End, mode: Literal["rb", "wb"]) -> BinaryIO:
        """A caller's own stream is left open."""
        if not isinstance(end, Path):
            return end
        is_standard = str(end) in _STANDARD_NAMES
        file = (sys.stdin if mode == "rb" else sys.stdout).fileno() if is_standard else end
        return self.opened.enter_context(open(file, mode, closefd=not is_standard))


def _name(end: End) -> Path:
    return end if isinstance(end, Path) else STANDARD
