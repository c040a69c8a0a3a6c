"""Turns a user's device, precision and engine into what runs."""

import torch

from redetail.errors import UsageError, first_line, require
from redetail.ops.engine import Engine
from redetail.ops.native.engine import NativeEngine
from redetail.ops.native.library import cpu_features, instruction_sets

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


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


def choose_engine(device: torch.device, precision: str = "auto", engine: str = "auto") -> Engine:
    require(precision in ("auto", *DTYPES), f"precision must be auto, fp32, bf16 or fp16, not {precision!r}")
    require(engine in ("auto", "torch", "native"), f"engine must be auto, torch or native, not {engine!r}")
    obstacle = _native_obstacle(device, precision)
    require(engine != "native" or not obstacle, f"the native engine cannot run: {obstacle}; use --engine torch")
    if engine == "torch" or obstacle:
        return Engine(DTYPES.get(precision) or _fastest_torch_dtype(device))
    # Intel's AVX-512 bf16 products are no quicker than its fp32 ones; AMD's are twice as quick.
    fastest = torch.bfloat16 if {"avx512", "bf16", "amd"} <= cpu_features() else torch.float32
    return NativeEngine(instruction_sets()[0], DTYPES.get(precision, fastest))


def precision_name(engine: Engine) -> str:
    return next(name for name, dtype in DTYPES.items() if dtype == engine.dtype)


def _native_obstacle(device: torch.device, precision: str) -> str | None:
    if not instruction_sets():
        return "it was not compiled, which takes GCC 12 or Clang when redetail is installed"
    if device.type != "cpu":
        return f"it runs on the CPU, not on {device}"
    if precision == "fp16":
        return "it has no fp16"
    if precision == "bf16" and not {"avx512", "bf16"} <= cpu_features():
        return "this processor has no AVX-512 bf16"
    return None


def _fastest_torch_dtype(device: torch.device) -> torch.dtype:
    if device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0):
        return torch.bfloat16
    return torch.float32
