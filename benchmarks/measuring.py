"""Each measurement runs in a fresh process, so that peak memory and page faults are its own."""

import multiprocessing
import platform
import re
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import torch

from benchmarks.release_worker import megabytes
from redetail.backends import Backend, choose_backend
from redetail.backends.choice import native_backend
from redetail.backends.native.library import instruction_sets
from redetail.inspection.describe import multiply_adds
from redetail.networks import Config

Result = TypeVar("Result")


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float  # the peak, above what the process held before
    system_share: float  # of processor time; nearly all of it is page faults


def in_fresh_process(function: Callable[..., Result], *arguments: object) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def cost_of(work: Callable[[], object], device: str = "cpu", patience: float = 3.0) -> Cost:
    """The best of as many runs as start within `patience` seconds. Memory is that of the first."""
    on_gpu = device.startswith("cuda")
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    held, before = megabytes("VmRSS"), resource.getrusage(resource.RUSAGE_SELF)
    times: list[float] = []
    while sum(times) < patience:
        started = time.perf_counter()
        work()
        if on_gpu:
            torch.cuda.synchronize()
        if not times:
            peak = torch.cuda.max_memory_allocated() / 1e6 if on_gpu else megabytes("VmHWM") - held
        times.append(time.perf_counter() - started)
    after = resource.getrusage(resource.RUSAGE_SELF)
    system, user = after.ru_stime - before.ru_stime, after.ru_utime - before.ru_utime
    return Cost(min(times), peak, system / (system + user))


def backends_to_compare(device: str) -> list[Backend]:
    """PyTorch's in fp32, what a processor with AVX2 alone would run, and the default engine in fp32 and as it is."""
    avx2 = [native_backend("avx2", "int16")] if device == "cpu" and "avx2" in instruction_sets() else []
    target = torch.device(device)
    return list(
        dict.fromkeys(
            [choose_backend(target, "fp32", "torch"), *avx2, choose_backend(target, "fp32"), choose_backend(target)]
        )
    )


def label(runner: str | Backend) -> str:
    if isinstance(runner, str):
        return f"{runner}, fp32"
    return ", ".join(filter(None, [runner.name, getattr(runner, "instruction_set", ""), runner.precision]))


def operations(config: Config, side: int) -> int:
    return 2 * multiply_adds(config, side, side)


def matrix_rate(dtype: torch.dtype, device: str) -> float:
    """torch's GFLOP/s on a large square product."""
    side = 1536 if device == "cpu" else 8192
    a = torch.randn(side, side, dtype=dtype, device=device)
    return 2 * side**3 / cost_of(lambda: a @ a, device, 1.0).seconds / 1e9


def hardware(device: str) -> str:
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    name = torch.cuda.get_device_name() if device.startswith("cuda") else named[1] if named else platform.machine()
    return f"{name}, {torch.get_num_threads()} threads, torch {torch.__version__}"


def print_header(*names: str) -> None:
    print_row(*names)
    print("|---" * len(names) + "|")


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
