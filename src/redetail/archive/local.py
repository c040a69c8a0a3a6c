"""Runs jobs in this process. The next file is decoded and the last one encoded while this one is computed."""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from redetail.archive.outcome import Outcome
from redetail.archive.plan import Job
from redetail.archive.restorer import Restorer, Work


def run_locally(
    restorer: Restorer, jobs: Sequence[Job], dry_run: bool, advance: Callable[[float], None]
) -> Generator[Outcome, None, None]:
    """`advance` hears of each finished share of a file."""
    writing: list[tuple[Work, Future[Outcome]]] = []
    with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(1) as writer:
        reading = [reader.submit(restorer.read, job, dry_run) for job in jobs[:1]]
        try:
            for index in range(len(jobs)):
                reading += [reader.submit(restorer.read, job, dry_run) for job in jobs[index + 1 : index + 2]]
                work = restorer.compute(reading.pop(0).result(), advance)
                if not work.outputs:
                    advance(1)
                writing.append((work, writer.submit(restorer.write, work)))
                while len(writing) > (index + 1 < len(jobs)):
                    yield writing[0][1].result()
                    writing.pop(0)
        finally:  # after Ctrl-C, do not wait for a large file to be encoded
            for work, _ in writing:
                for output in work.outputs:
                    output.cancel()
