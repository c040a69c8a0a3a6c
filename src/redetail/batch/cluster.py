"""Runs jobs on a Ray cluster whose hosts share storage. Ray does the scheduling, and redoes a lost worker's job."""

import logging
import os
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from redetail.batch.options import Options
from redetail.batch.outcome import Outcome
from redetail.batch.pipeline import Pipeline
from redetail.batch.plan import Job
from redetail.errors import InputError, UsageError, first_line, require, require_extra

RETRIES = 3


class Worker:
    def __init__(self, options: Options, folder: Path) -> None:
        os.chdir(folder)  # so that relative paths mean what they meant to the caller
        self._pipeline = Pipeline(options)

    def restore(self, job: Job) -> Outcome:
        return self._pipeline.run(job)


def size_workers(hosts: Sequence[Mapping[str, float]], use_gpus: bool, most: int) -> tuple[int, int, int]:
    """How many workers there are, and the cores and GPUs of each. A worker cannot span hosts."""
    gpus = int(use_gpus and any(host.get("GPU", 0) >= 1 and host.get("CPU", 0) >= 1 for host in hosts))

    def room(cores: int) -> int:
        return sum(int(min(host.get("CPU", 0) // cores, host.get("GPU", 0) if gpus else most)) for host in hosts)

    count = min(most, room(1))
    require(count, "the Ray cluster has no host with a core to give; start one with --num-cpus above 0")
    largest = int(max(host.get("CPU", 0) for host in hosts))
    return count, max(cores for cores in range(1, largest + 1) if room(cores) >= count), gpus


def run_on_ray(
    options: Options, jobs: Sequence[Job], address: str, workers: int | None, advance: Callable[[float], None]
) -> Generator[Outcome, None, None]:
    """By default there is a worker for each GPU, or else for each core."""
    require_extra("ray", "ray")
    require(address != "local", "--ray takes a running cluster's address, or auto; start one with `ray start --head`")
    import ray
    from ray.exceptions import RayError
    from ray.util import ActorPool

    try:
        ray.init(address, logging_level=logging.ERROR, ignore_reinit_error=True)
    except (ConnectionError, ValueError) as error:
        raise UsageError(
            f"no Ray cluster at {address!r} ({first_line(error)}); start one with `ray start --head`"
        ) from error
    try:
        hosts = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        count, cores, gpus = size_workers(hosts, options.device != "cpu", min(workers or len(jobs), len(jobs)))
        actor = ray.remote(Worker).options(max_restarts=-1, max_task_retries=RETRIES, num_cpus=cores, num_gpus=gpus)
        pool = ActorPool(
            [actor.remote(replace(options, device="auto" if gpus else "cpu"), Path.cwd()) for _ in range(count)]
        )
        for outcome in pool.map_unordered(lambda worker, job: worker.restore.remote(job), list(jobs)):
            advance(1)
            yield outcome
    except RayError as error:
        raise InputError(f"Ray's workers keep failing ({first_line(error)}); run the same command to go on") from error
    finally:
        ray.shutdown()
