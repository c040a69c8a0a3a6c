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

from redetail.ops.choice import choose_engine, precision_name

Result = TypeVar("Result")


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float  # the peak, above what the process held before
    system_share: float  # of processor time; nearly all of it is page faults


def in_fresh_process(function: Callable[..., Result], *arguments: object) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def cost_of(work: Callable[[], object], device: str = "cpu", patience: float = 6.0) -> Cost:
    """The best of as many runs as start within `patience` seconds. Memory is that of the first."""
    on_gpu = device.startswith("cuda")
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    held, before = _status_megabytes("VmRSS"), resource.getrusage(resource.RUSAGE_SELF)
    times: list[float] = []
    while sum(times) < patience:
        started = time.perf_counter()
        work()
        if on_gpu:
            torch.cuda.synchronize()
        if not times:
            peak = torch.cuda.max_memory_allocated() / 1e6 if on_gpu else _status_megabytes("VmHWM") - held
        times.append(time.perf_counter() - started)
    after = resource.getrusage(resource.RUSAGE_SELF)
    system, user = after.ru_stime - before.ru_stime, after.ru_utime - before.ru_utime
    return Cost(min(times), peak, system / (system + user))


def engines_to_compare(device: str) -> list[tuple[str, str]]:
    """Names and precisions: PyTorch's in fp32, the default one in fp32, and the default, without repeats."""
    default = choose_engine(torch.device(device))
    return list(dict.fromkeys([("torch", "fp32"), (default.name, "fp32"), (default.name, precision_name(default))]))


def matrix_rate(dtype: torch.dtype, device: str) -> float:
    """torch's GFLOP/s on a large square product."""
    side = 1536 if device == "cpu" else 8192
    a = torch.randn(side, side, dtype=dtype, device=device)
    return 2 * side**3 / cost_of(lambda: a @ a, device, 1.0).seconds / 1e9


def hardware(device: str) -> str:
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    name = torch.cuda.get_device_name() if device.startswith("cuda") else named[1] if named else platform.machine()
    return f"{name}, {torch.get_num_threads()} threads, torch {torch.__version__}"


def _status_megabytes(field: str) -> float:
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) * 1024 / 1e6
