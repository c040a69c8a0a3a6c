"""Finds the compiled kernels that this processor can run."""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType


@cache
def cpu_features() -> frozenset[str]:
    return frozenset(kernels("portable").cpu_features()) if _is_built("portable") else frozenset()


def instruction_sets() -> list[str]:
    """Those that were built and can run here, the best first. Empty where nothing was compiled."""
    runnable = cpu_features() | {"portable"}
    return [name for name in ("avx512", "avx2", "portable") if name in runnable and _is_built(name)]


def precisions(instruction_set: str) -> list[str]:
    """Those that it has on this processor, the fastest first."""
    features = cpu_features() if instruction_set == "avx512" else frozenset()
    integers = ["int16"] if instruction_set == "avx2" or "vnni" in features else []
    bf16 = ["bf16"] if "bf16" in features else []
    # Intel's AVX-512 bf16 products are slower than its fp32 ones; AMD's are twice as quick.
    return [*bf16, *integers, "fp32"] if "amd" in features else [*integers, "fp32", *bf16]


@cache
def kernels(instruction_set: str) -> ModuleType:
    return import_module(f"{__package__}._{instruction_set}")


def _is_built(instruction_set: str) -> bool:
    return find_spec(f"{__package__}._{instruction_set}") is not None
