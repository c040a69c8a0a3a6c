"""Finds the compiled kernels that this processor can run."""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from redetail.errors import first_line


@cache
def cpu_features() -> frozenset[str]:
    return frozenset() if why_missing("portable") else frozenset(compiled("portable").cpu_features())


def instruction_sets() -> list[str]:
    """Those that were built and can run here, the best first. Empty where there are no kernels."""
    runnable = cpu_features() | {"portable"}
    return [name for name in ("avx512", "avx2", "portable") if name in runnable and not why_missing(name)]


def precisions(instruction_set: str) -> list[str]:
    """Those that it has on this processor, the fastest first."""
    features = cpu_features() if instruction_set == "avx512" else frozenset()
    integers = ["int16"] if instruction_set == "avx2" or "vnni" in features else []
    bf16 = ["bf16"] if "bf16" in features else []
    # Intel's AVX-512 bf16 products are slower than its fp32 ones; AMD's are twice as quick.
    return [*bf16, *integers, "fp32"] if "amd" in features else [*integers, "fp32", *bf16]


@cache
def compiled(instruction_set: str) -> ModuleType:
    return import_module(f"{__package__}._{instruction_set}")


@cache
def why_missing(instruction_set: str) -> str:
    """Empty if its kernels load."""
    if find_spec(f"{__package__}._{instruction_set}") is None:
        return "it was not compiled, which takes GCC 12 or Clang when redetail is installed"
    try:
        compiled(instruction_set)
    except ImportError as error:  # as where torch hides libgomp under another name, and the system has none
        return f"its kernels do not load ({first_line(error)})"
    return ""
