"""Turns a user's device, precision and engine into what runs."""

import os

import torch

from redetail.backends.base import DTYPES, Backend
from redetail.backends.native.backend import NativeBackend
from redetail.backends.native.library import instruction_sets, precisions
from redetail.backends.pytorch import TorchBackend
from redetail.errors import UsageError, first_line, require

GPU_BYTES_A_PIXEL = 40_000  # a generous allowance, so that batches leave most of the memory free
MOST_BATCH_PIXELS = 1 << 20

# OpenMP's threads do not survive a fork, and a child that calls on them waits for ever. One thread needs none.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


def choose_device(name: str = "auto") -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        probe = torch.zeros(1, device=name)
        probe.item()
        return probe.device
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = first_line(error).split(". ")[0]
        raise UsageError(f"cannot use the device {name!r}: {cause}; try --device cpu") from error


def choose_backend(device: torch.device, precision: str = "auto", engine: str = "auto") -> Backend:
    known = precision in ("auto", "int16", *DTYPES)
    require(known, f"precision must be auto, fp32, int16, bf16 or fp16, not {precision!r}")
    require(engine in ("auto", "torch", "native"), f"engine must be auto, torch or native, not {engine!r}")
    obstacle = _native_obstacle(device, precision)
    if engine == "torch" or obstacle:
        require(precision != "int16", f"int16 needs the native engine, but {obstacle or 'torch was asked for'}")
        require(engine != "native", f"the native engine cannot run: {obstacle}; use --engine torch")
        return TorchBackend(DTYPES.get(precision) or _fastest_torch_dtype(device), _batch_pixels(device))
    instruction_set = instruction_sets()[0]
    return native_backend(instruction_set, precisions(instruction_set)[0] if precision == "auto" else precision)


def native_backend(instruction_set: str, precision: str) -> NativeBackend:
    dtype = DTYPES.get(precision, torch.float32)
    return NativeBackend(dtype, instruction_set=instruction_set, integers=precision == "int16")


def _native_obstacle(device: torch.device, precision: str) -> str | None:
    if not instruction_sets():
        return "it was not compiled, which takes GCC 12 or Clang when redetail is installed"
    if device.type != "cpu":
        return f"it runs on the CPU, not on {device}"
    if precision not in ("auto", *precisions(instruction_sets()[0])):
        return "it has no fp16" if precision == "fp16" else f"it has no {precision} on this processor"
    return None


def _fastest_torch_dtype(device: torch.device) -> torch.dtype:
    if device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0):
        return torch.bfloat16
    return torch.float32


def _batch_pixels(device: torch.device) -> int:
    if device.type != "cuda":
        return 0
    return min(MOST_BATCH_PIXELS, int(torch.cuda.get_device_properties(device).total_memory) // GPU_BYTES_A_PIXEL)
