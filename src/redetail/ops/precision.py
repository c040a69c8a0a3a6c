"""Keeps the few steps that need it out of autocast's reach."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch
from torch import Tensor

Result = TypeVar("Result")

_CHANGING_DEFAULT = threading.Lock()
_defaults_before: list[torch.dtype] = []  # one for each call that is inside `fp32_by_default`, in any thread


def autocasting(x: Tensor) -> bool:
    return not x.is_meta and torch.is_autocast_enabled(x.device.type)


def full_precision(function: Callable[..., Result], *inputs: Tensor) -> Result:
    """`function(*inputs)`, in fp32 even under autocast."""
    if not autocasting(inputs[0]):
        return function(*inputs)
    with torch.autocast(inputs[0].device.type, enabled=False):
        return function(*[x.float() for x in inputs])


@contextmanager
def fp32_by_default() -> Iterator[None]:
    """A caller may have made float64 torch's default, and pictures are worked on in fp32."""
    with _CHANGING_DEFAULT:
        _defaults_before.append(torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
    try:
        yield
    finally:
        with _CHANGING_DEFAULT:
            torch.set_default_dtype(_defaults_before.pop())  # the last to leave pops the caller's own
