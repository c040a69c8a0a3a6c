"""Triton kernels, each beside the function that launches it.

They take contiguous tensors whose last axis is padded with zeros to a multiple of `ALIGNMENT`, so that every load is 16
bytes wide. A picture's size is never a constant of a kernel, so each is compiled once for a model.
"""

from collections.abc import Callable
from typing import Any

import torch

ALIGNMENT = 8


def aligned(width: int) -> int:
    return width + -width % ALIGNMENT


def block_for(width: int) -> int:
    """A block's sides are powers of two, and 16 at least in a product."""
    return max(16, 1 << (width - 1).bit_length())


def _run(kernel: Any, programs: int, *arguments: Any, **constants: Any) -> None:
    with torch.cuda.device_of(arguments[0]):
        kernel[programs,](*arguments, **constants)


# Replaced by what counts launches, or compiles them for a card that is not there.
runner: Callable[..., None] = _run


def launch(kernel: Any, programs: int, *arguments: Any, **constants: Any) -> None:
    runner(kernel, programs, *arguments, **constants)
