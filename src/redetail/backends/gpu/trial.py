"""Decides whether the kernels may run on a card that they have never seen."""

import threading
from collections.abc import Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor

from redetail.backends import check
from redetail.backends.base import Backend
from redetail.backends.pytorch import TorchBackend
from redetail.errors import first_line
from redetail.networks.atd.layer import Layer

# Compiling the kernels takes seconds, so PyTorch's engine works until about as long has gone by. Work is counted in
# the numbers of the maps that layers are given, and not in time, so that a command always gives the same result.
WORK_BEFORE_COMPILING = 4_000_000_000
LEAST_WORK = 1 << 21  # of one call, which on a small map is all launches
TIMED_SIDE = 256


def fault_of(layer: Layer, kernels: Backend, gradients: bool = False) -> str | None:
    """Why the kernels should not run layers like this one, if there is a reason."""
    try:
        error = _with_gradients(layer, kernels) if gradients else check.disagreement(layer, kernels)
        if not error <= check.tolerance(kernels):
            return f"the Triton kernels are off by {error:.1%} on this card"
        own, other = (check.seconds(layer, engine, TIMED_SIDE) for engine in (kernels, TorchBackend(kernels.dtype)))
    except ModuleNotFoundError as missing:
        return f"{missing.name} is not installed"
    except Exception as failure:  # a compiler, a linker and a driver each have errors of their own
        return f"the Triton kernels failed on this card ({first_line(failure)})"
    return "the Triton kernels are slower on this card" if own > other else None


def _with_gradients(layer: Layer, kernels: Backend) -> float:
    with torch.compiler.set_stance("force_eager"):  # the small map's size would be compiled for nothing
        return check.disagreement(layer, kernels, gradients=True)


class Trial:
    """Each size of layer is checked once. After one fault, PyTorch's engine runs them all."""

    def __init__(self) -> None:
        self._notes: list[str] = []
        self._work, self._failed, self._lock = 0, False, threading.Lock()
        self._passed: set[Hashable] = set()

    @property
    def is_passed(self) -> bool:
        return bool(self._passed) and not self._failed

    def admits(self, layer: Any, x: Tensor, kernels: Backend, learns: bool) -> bool:
        shapes = (part.weight.shape for part in (layer.qkv, layer.tdca.query, layer.ffn.depthwise))
        groups = layer.acmsa.attention
        kind = *shapes, layer.swmsa.position_bias.shape, groups.entries, groups.size, kernels.dtype, learns
        with self._lock:
            self._work += max(x.numel(), LEAST_WORK)
            due = (learns or self._work > WORK_BEFORE_COMPILING) and not self._failed and kind not in self._passed
            if due and not (x.is_cuda and torch.cuda.is_current_stream_capturing()):
                with ThreadPoolExecutor(1) as thread:  # clear of the caller's autocast, checkpoint and inference mode
                    fault = thread.submit(fault_of, layer, kernels, learns).result()
                if fault:
                    self._failed = True
                    self._notes.append(f"{fault}, so the PyTorch engine was used; see `redetail doctor`")
                else:
                    self._passed.add(kind)
            return kind in self._passed and not self._failed

    def take_notes(self) -> list[str]:
        notes, self._notes = self._notes, []
        return notes

    def __reduce__(self) -> tuple[Any, ...]:
        return Trial, ()  # a copy may be going to another card
