"""The two functions that the commands of all tasks call."""

import os
import zlib
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from itertools import chain
from pathlib import Path

from redetail.batch.cluster import run_on_ray
from redetail.batch.local import run_locally
from redetail.batch.options import Options, PathLike
from redetail.batch.outcome import Outcome
from redetail.batch.pipeline import Pipeline
from redetail.batch.pipes import is_stream, through_pipes
from redetail.errors import InputError, require
from redetail.imaging.folders import is_folder


def restore_file(
    input: PathLike,
    output: PathLike | None = None,
    options: Options | None = None,
    *,
    on_progress: Callable[[float], None] | None = None,
) -> Outcome:
    """Restore one photo into `output`, which is a file or a folder, or else beside the photo.

    Either may be "-", for the standard input or output. Raises `InputError` if that fails, and `UsageError` if the
    call is wrong.
    """
    require(not is_folder(Path(input)), f"{input}: it is a folder; use restore_folder")
    (outcome,) = restore_folder(input, output, options, on_progress=on_progress)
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
        on_outcome: Hears of each file as it is settled.
    """
    paths = [Path(inputs)] if isinstance(inputs, str | os.PathLike) else [Path(path) for path in inputs]
    index, count = shard
    require(paths, "no input was given; name a photo or a folder")
    require(0 <= index < count, f"shard I/N needs I from 0 to N - 1, not {index}/{count}")
    require(workers is None or (ray and workers > 0), "workers must be above 0, and needs --ray")
    target = None if output is None else Path(output)
    if any(map(is_stream, [*paths, target])):
        require(count == 1 and not ray, "a pipe cannot be shared out; leave out --shard and --ray")
        outcome = through_pipes(
            paths, target, partial(restore_folder, options=options, dry_run=dry_run, on_progress=on_progress)
        )
        if on_outcome:
            on_outcome(outcome)
        return [outcome]
    pipeline = Pipeline(options := options or Options())
    jobs, settled = pipeline.plan(paths, target)
    # By name and not by position, so that shards agree even if files come and go between their starts.
    jobs = [job for job in jobs if zlib.crc32(os.fsencode(job.name)) % count == index]
    outcomes, done = [], 0.0

    def advance(files: float) -> None:
        nonlocal done
        done += files
        if on_progress:
            on_progress(min(1.0, done / len(jobs)))

    if ray and jobs and not dry_run:
        results = run_on_ray(options, jobs, ray, workers, advance)
    else:
        results = run_locally(pipeline, jobs, dry_run, advance)
    with closing(results):
        for outcome in chain(settled if index == 0 else (), results):
            outcomes.append(outcome)
            if on_outcome:
                on_outcome(outcome)
    return outcomes
