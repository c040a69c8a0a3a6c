"""The old names of `redetail.backends`, until their last callers have switched."""

from importlib import import_module
from types import SimpleNamespace
from typing import Any

import torch

_backends = import_module("redetail.backends")
choose_device = _backends.choose_device


def choose_engine(device: torch.device, precision: str = "auto", engine: str = "auto") -> Any:
    backend = _backends.choose_backend(device, precision, engine)
    return SimpleNamespace(backend=backend, name=backend.name, dtype=backend.dtype, recompute=False)


def precision_name(engine: Any) -> str:
    return engine.backend.precision
