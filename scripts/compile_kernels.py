"""Compiles every Triton kernel, forward and backward, at every preset's sizes, for cards that need not be here.

python scripts/compile_kernels.py [PRESET...]
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from types import SimpleNamespace
from typing import Any

import torch
import triton
from triton.backends.compiler import GPUTarget

from redetail.backends.gpu import kernels
from redetail.backends.gpu.backend import fits
from redetail.backends.gpu.layer import run_layer, run_norm
from redetail.networks.atd.layer import Layer
from redetail.networks.presets import PRESETS, build_network
from redetail.tasks import GENERAL_MODEL
from redetail.weights.locate import locate
from redetail.weights.reading import read_checkpoint

CAPABILITIES = 80, 90
CONSUMER_SHARED_MEMORY = 99 * 1024  # for one block, on a GeForce from the RTX 30 series on


def compile_all(names: list[str], capability: int) -> int:
    """Gives the most shared memory that a kernel needs."""
    target, needs = GPUTarget("cuda", capability, 32), {}
    card = SimpleNamespace(get_current_device=lambda: 0, get_current_stream=id, get_current_target=lambda: target)
    triton.runtime.driver.set_active(card)

    def compile_only(kernel: Any, programs: int, *arguments: Any, **constants: Any) -> None:
        compiled = kernel.warmup(*arguments, grid=(programs,), **constants)
        needs[compiled.hash] = compiled.metadata.shared

    kernels.runner = compile_only
    for name in names:
        network = build_network(name) if name in PRESETS else read_checkpoint(locate(name)).network
        for block in (part for part in network.modules() if hasattr(part, "dictionary")):
            _run(block.layers[0], block.dictionary[None])
        print(f"sm_{capability}, up to {name}: {len(needs)} kernels, {max(needs.values()):,} bytes shared", flush=True)
    return max(needs.values())


def _run(layer: Layer, dictionary: torch.Tensor) -> None:
    assert fits(layer)
    x = torch.zeros(1, 16, 16, dictionary.shape[2])
    with torch.no_grad():
        run_norm(layer.norm, x)
        run_layer(layer, x, dictionary, torch.bfloat16)
    run_layer(layer, x, dictionary, torch.bfloat16)[0].sum().backward()


if __name__ == "__main__":
    names = sys.argv[1:] or [GENERAL_MODEL, *(name for name, config in PRESETS.items() if not config.needs_reference)]
    with ProcessPoolExecutor(len(CAPABILITIES), get_context("spawn"), max_tasks_per_child=1) as pool:
        most = max(pool.map(partial(compile_all, names), CAPABILITIES))
    if most > CONSUMER_SHARED_MEMORY:
        sys.exit(f"a kernel needs {most:,} bytes of shared memory, and a consumer card has {CONSUMER_SHARED_MEMORY:,}")
