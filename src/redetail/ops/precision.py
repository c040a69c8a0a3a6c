"""Keeps the few steps that need it out of autocast's reach."""

from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor

Result = TypeVar("Result")


def autocasting(x: Tensor) -> bool:
    return not x.is_meta and torch.is_autocast_enabled(x.device.type)


def full_precision(function: Callable[..., Result], *inputs: Tensor) -> Result:
    """`function(*inputs)`, in fp32 even under autocast."""
    if not autocasting(inputs[0]):
        return function(*inputs)
    with torch.autocast(inputs[0].device.type, enabled=False):
        return function(*[x.float() for x in inputs])
