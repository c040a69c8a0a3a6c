"""The two functions that the commands of all tasks call."""

import io
import os
import zlib
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from redetail.batch.cluster import run_on_ray
from redetail.batch.local import run_locally
from redetail.batch.options import Options, PathLike
from redetail.batch.outcome import Outcome
from redetail.batch.pipeline import Pipeline
from redetail.batch.pipes import STANDARD, End, is_stream, through_pipes
from redetail.errors import InputError, require
from redetail.imaging.folders import is_folder


def restore_file(
    input: PathLike | bytes | BinaryIO,
    output: PathLike | BinaryIO | None = None,
    options: Options | None = None,
    *,
    on_progress: Callable[[float], None] | None = None,
) -> Outcome:
    """Restore one photo into `output`, which is a file, a folder or a binary stream, or else beside the photo.

    The photo is a path, its bytes or a binary stream. Without an `output`, the result of those last two is the
    outcome's `data`. Either path may be "-", for the standard input or output. Raises `InputError` if that fails,
    and `UsageError` if the call is wrong.
    """
    source = io.BytesIO(input) if isinstance(input, bytes | bytearray | memoryview) else _end(input, "input", "read")
    target = None if output is None else _end(output, "output", "write")
    if isinstance(source, Path) and isinstance(target, Path | None):
        require(not is_folder(source), f"{source}: it is a folder; use restore_folder")
        (outcome,) = restore_folder(source, target, options, on_progress=on_progress)
    else:
        pipeline, result = Pipeline(options or Options()), io.BytesIO()
        outcome = through_pipes(pipeline, source, target or result, False, _counter(1, on_progress))
        outcome = outcome if target else replace(outcome, output=None, data=result.getvalue())
    if outcome.cause:
        raise InputError(outcome.cause)
    return outcome


def restore_folder(
    inputs: PathLike | Sequence[PathLike],
    output: PathLike | None = None,
    options: Options | None = None,
    *,
    dry_run: bool = False,
    shard: tuple[int, int] = (0, 1),
    ray: str | None = None,
    workers: int | None = None,
    on_progress: Callable[[float], None] | None = None,
    on_picture: Callable[[int, int | None], None] | None = None,
    on_outcome: Callable[[Outcome], None] | None = None,
) -> list[Outcome]:
    """Restore a tree, or a list of trees and photos, and say what became of each file.

    A file that fails does not stop the others. Calling again goes on where the last call stopped.

    Args:
        output: The folder that mirrors the tree. Without one, outputs go beside their inputs.
        shard: (I, N) does only the I-th of N parts of the work, counting from 0.
        ray: The address of a Ray cluster to work on, or "auto" for the one that runs here.
        workers: How many Ray workers to use.
        on_progress: Hears the finished share of the work, from 0 to 1.
        on_picture: Hears which frame or page is begun, from 1, and how many its file has. A pipe's count is None.
        on_outcome: Hears of each file as it is settled.
    """
    paths = [Path(inputs)] if isinstance(inputs, str | os.PathLike) else [Path(path) for path in inputs]
    index, count = shard
    options, target = options or Options(), None if output is None else Path(output)
    require(paths, "no input was given; name a photo or a folder")
    require(0 <= index < count, f"shard I/N needs I from 0 to N - 1, not {index}/{count}")
    require(workers is None or (ray and workers > 0), "workers must be above 0, and needs --ray")
    if any(map(is_stream, [*paths, target])):
        require(count == 1 and not ray, "a pipe cannot be shared out; leave out --shard and --ray")
        require(len(paths) == 1, "a pipe carries one picture, or a stream of them; give one input")
        advance = _counter(1, on_progress)
        outcome = through_pipes(Pipeline(options), paths[0], target or STANDARD, dry_run, advance, on_picture)
        if on_outcome:
            on_outcome(outcome)
        return [outcome]
    require(not ray or isinstance(options.model, str | os.PathLike | None), "Ray needs a model's name or path")
    pipeline = Pipeline(options)
    jobs, settled = pipeline.plan(paths, target)
    # By name and not by position, so that shards agree even if files come and go between their starts.
    jobs = [job for job in jobs if zlib.crc32(os.fsencode(job.name)) % count == index]
    outcomes, advance = [], _counter(len(jobs), on_progress)
    if ray and jobs and not dry_run:
        results = run_on_ray(options, jobs, ray, workers, advance)
    else:
        results = run_locally(pipeline, jobs, dry_run, advance, on_picture)
    with closing(results):
        for outcome in chain(settled if index == 0 else (), results):
            outcomes.append(outcome)
            if on_outcome:
                on_outcome(outcome)
    return outcomes


def _counter(count: int, on_progress: Callable[[float], None] | None) -> Callable[[float], None]:
    """Adds up the finished shares of `count` files."""
    done = 0.0

    def advance(files: float) -> None:
        nonlocal done
        done += files
        if on_progress:
            on_progress(min(1.0, done / count))

    return advance


def _end(given: PathLike | BinaryIO, name: str, method: str) -> End:
    if isinstance(given, str | os.PathLike):
        return Path(given)
    is_binary = hasattr(given, method) and not isinstance(given, io.TextIOBase)
    require(is_binary, f"the {name} must be a path or a binary stream, not {type(given).__name__}")
    return given
