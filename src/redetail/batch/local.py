"""Runs jobs in this process. The next file is decoded and the last one encoded while this one is computed."""

from collections.abc import Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from redetail.batch.outcome import Outcome
from redetail.batch.pipeline import Pipeline
from redetail.batch.plan import Job
from redetail.batch.spooling import Advance, OnPicture, Spooled


def run_locally(
    pipeline: Pipeline, jobs: Sequence[Job], dry_run: bool, advance: Advance, on_picture: OnPicture
) -> Generator[Outcome, None, None]:
    writing: list[tuple[Spooled | Outcome, Future[Outcome]]] = []
    with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(1) as writer:
        reading = [reader.submit(pipeline.read, job, dry_run) for job in jobs[:1]]
        try:
            for index in range(len(jobs)):
                reading += [reader.submit(pipeline.read, job, dry_run) for job in jobs[index + 1 : index + 2]]
                work = pipeline.restore(reading.pop(0).result(), advance, on_picture)
                writing.append((work, writer.submit(pipeline.write, work)))
                if isinstance(work, Outcome):
                    advance(1)
                while len(writing) > (index + 1 < len(jobs)):
                    yield writing[0][1].result()
                    writing.pop(0)
        finally:  # after Ctrl-C, do not wait for a large file to be encoded
            for work, _ in writing:
                if isinstance(work, Spooled):
                    work.cancel()
