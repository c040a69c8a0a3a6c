"""Reuses the memory of intermediate results. Fresh memory costs a page fault for every few tokens."""

import math
import threading
import weakref

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_CACHE_LINE = 64


class Buffers:
    def __init__(self) -> None:
        self._idle: dict[int, list[NDArray[np.float32]]] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Buffers, ()

    def take(self, *shape: int) -> Tensor:
        """An uninitialised tensor, whose memory comes back when nothing refers to it any more."""
        count = math.prod(shape)
        with self._lock:
            size = min(
                (size for size, idle in self._idle.items() if idle and count <= size <= 3 * count), default=count
            )
            idle = self._idle.setdefault(size, [])
            block = idle.pop() if idle else self._allocate(count)
        view = block[:count].reshape(shape)
        weakref.finalize(view, idle.append, block)
        return torch.from_numpy(view)

    def release(self) -> None:
        with self._lock:
            for idle in self._idle.values():
                idle.clear()
            self._idle.clear()

    def _allocate(self, count: int) -> NDArray[np.float32]:
        for size, idle in self._idle.items():
            if 0.75 * count < size < count:  # the new block will do their work
                idle.clear()
        # NumPy, unlike torch, asks the system for huge pages.
        memory = np.empty(count + _CACHE_LINE // 4, np.float32)
        return memory[-memory.ctypes.data % _CACHE_LINE // 4 :][:count]
