"""Turns a user's device, precision and engine into what runs."""

import os
import warnings
from collections.abc import Callable
from importlib.util import find_spec

import torch
import torch.nn.functional as F

from redetail.backends.base import DTYPES, Backend
from redetail.backends.gpu.backend import TritonBackend, kernel_devices
from redetail.backends.gpu.trial import Trial
from redetail.backends.native.backend import NativeBackend
from redetail.backends.native.library import instruction_sets, precisions, why_missing
from redetail.backends.pytorch import TorchBackend
from redetail.errors import UsageError, first_line, require

ENGINES = ("auto", "torch", "native", "triton")
GPU_BYTES_A_PIXEL = 40_000  # a generous allowance, so that batches leave most of the memory free
MOST_BATCH_PIXELS = 1 << 20
FIRST_WHOLE_MPS = "2.10"  # the torch whose MPS has every operation that `tests/backends/test_devices.py` lists
_AMD_WITH_BF16 = ("gfx908", "gfx90a", "gfx94", "gfx95", "gfx11", "gfx12")  # CDNA, and RDNA from 3 on

# OpenMP's threads do not survive a fork, and a child that calls on them waits for ever. One thread needs none.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


def choose_device(
    name: str = "auto", precision: str = "auto", engine: str = "auto", note: Callable[[str], None] = warnings.warn
) -> torch.device:
    """`auto` takes a GPU that works, unless the precision or the engine is the CPU's alone."""
    if name != "auto":
        return _working(name, "; try --device cpu")
    gpu = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else None
    if gpu and not cpu_only(precision, engine):
        try:
            require(gpu != "mps" or torch.__version__ >= FIRST_WHOLE_MPS, f"Apple's GPU needs torch {FIRST_WHOLE_MPS}")
            return _working(gpu)
        except UsageError as error:
            note(f"{error}, so the CPU was used")
    return torch.device("cpu")


def cpu_only(precision: str, engine: str) -> bool:
    return engine == "native" or precision == "int16"


def _working(name: str, remedy: str = "") -> torch.device:
    """Tried with real work: a card that this torch has no code for can still make a tensor of zeros."""
    try:
        x = torch.ones(1, 2, 4, 4, dtype=torch.float32, device=name)
        (F.conv2d(x, x) @ x[..., :1, :]).softmax(-1).sum().item()
        return x.device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise UsageError(f"cannot use the device {name!r}: {first_line(error).split('. ')[0]}{remedy}") from error


def choose_backend(device: torch.device, precision: str = "auto", engine: str = "auto") -> Backend:
    known = precision in ("auto", "int16", *DTYPES)
    require(known, f"precision must be auto, fp32, int16, bf16 or fp16, not {precision!r}")
    require(engine in ENGINES, f"engine must be auto, torch, native or triton, not {engine!r}")
    if engine == "triton":
        require(device.type in kernel_devices(), f"the Triton engine runs on a CUDA device, not on {device}")
        require(find_spec("triton"), "the Triton engine needs the package triton; install it, or use --engine torch")
    obstacle = f"{engine} was asked for" if engine in ("torch", "triton") else _native_obstacle(device, precision)
    if obstacle:
        require(precision != "int16", f"int16 needs the native engine, but {obstacle}")
        require(engine != "native", f"the native engine cannot run: {obstacle}; use --engine torch")
        dtype, batch_pixels = DTYPES.get(precision) or _fastest_torch_dtype(device), _batch_pixels(device)
        if engine == "triton" or (engine == "auto" and device.type == "cuda" and dtype != torch.float32):
            return TritonBackend(dtype, batch_pixels, Trial() if engine == "auto" else None)
        return TorchBackend(dtype, batch_pixels)
    instruction_set = instruction_sets()[0]
    return native_backend(instruction_set, precisions(instruction_set)[0] if precision == "auto" else precision)


def native_backend(instruction_set: str, precision: str) -> NativeBackend:
    dtype = DTYPES.get(precision, torch.float32)
    return NativeBackend(dtype, instruction_set=instruction_set, integers=precision == "int16")


def _native_obstacle(device: torch.device, precision: str) -> str | None:
    if device.type != "cpu":
        return f"it runs on the CPU, not on {device}"
    if not instruction_sets():
        return why_missing("portable")
    if precision not in ("auto", *precisions(instruction_sets()[0])):
        return "it has no fp16" if precision == "fp16" else f"it has no {precision} on this processor"
    return None


def _fastest_torch_dtype(device: torch.device) -> torch.dtype:
    if device.type != "cuda":
        return torch.float32
    card = torch.cuda.get_device_properties(device)
    has_bf16 = card.gcnArchName.startswith(_AMD_WITH_BF16) if torch.version.hip else card.major >= 8
    return torch.bfloat16 if has_bf16 else torch.float32


def _batch_pixels(device: torch.device) -> int:
    if device.type != "cuda":
        return 0
    return min(MOST_BATCH_PIXELS, int(torch.cuda.get_device_properties(device).total_memory) // GPU_BYTES_A_PIXEL)
