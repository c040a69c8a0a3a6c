"""Reuses the memory of intermediate results. Fresh memory costs a page fault for every few tokens."""

import math
import mmap
import threading
import weakref
from contextlib import suppress

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_CACHE_LINE = 64
_LARGE = 1 << 22


class Buffers:
    def __init__(self) -> None:
        self._idle: dict[int, list[NDArray[np.uint8]]] = {}
        self._lock = threading.Lock()
        self.training = self.kept = False

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Buffers, ()

    def take(self, *shape: int, dtype: torch.dtype = torch.float32, briefly: bool = False) -> Tensor:
        """An uninitialised tensor of fp32 or bf16, whose memory comes back when nothing refers to it any more.

        One that is needed only `briefly` may borrow a block that is far too large.
        """
        needed = math.prod(shape) * dtype.itemsize
        with self._lock:
            most = math.inf if briefly else 2 * needed
            fitting = (size for size, idle in self._idle.items() if idle and needed <= size <= most)
            idle = self._idle.setdefault(min(fitting, default=needed), [])
            block = idle.pop() if idle else self._allocate(needed)
        view = block[:needed].view(np.float32 if dtype == torch.float32 else np.int16).reshape(shape)
        weakref.finalize(view, idle.append, block)
        return torch.from_numpy(view) if dtype == torch.float32 else torch.from_numpy(view).view(dtype)

    def release(self) -> None:
        with self._lock:
            for idle in self._idle.values():
                idle.clear()
            self._idle.clear()
            self.training = False

    def _allocate(self, needed: int) -> NDArray[np.uint8]:
        for size, idle in self._idle.items():
            # Inference has moved on to other sizes. Training comes back to them, unless the new block can serve.
            if not self.training or 0.75 * needed < size < needed:
                idle.clear()
        if needed >= _LARGE and hasattr(mmap, "MADV_HUGEPAGE"):
            return _own_pages(needed)
        memory = np.empty(needed + _CACHE_LINE, np.uint8)
        return memory[-memory.ctypes.data % _CACHE_LINE :][:needed]


def _own_pages(size: int) -> NDArray[np.uint8]:
    """Straight from the system, since malloc would keep such a block after it is freed."""
    try:
        pages = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    except OSError as error:
        raise MemoryError from error
    with suppress(OSError):  # a kernel without huge pages
        pages.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(pages, np.uint8)
