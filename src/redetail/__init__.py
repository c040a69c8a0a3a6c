"""Restore photos with ATD and DARTS.

Names are imported on first use, so that importing the package does not import torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from redetail.errors import InputError, RedetailError, UsageError

if TYPE_CHECKING:
    from redetail.batch.api import restore_file, restore_folder
    from redetail.batch.options import Options
    from redetail.batch.outcome import Outcome
    from redetail.batch.preview import preview
    from redetail.networks.presets import build_network
    from redetail.restore.model import Model, load, save

__version__ = "0.4.0"
__all__ = [
    "InputError",
    "Model",
    "Options",
    "Outcome",
    "RedetailError",
    "UsageError",
    "build_network",
    "load",
    "preview",
    "restore_file",
    "restore_folder",
    "save",
]

_HOMES = {
    "Model": "restore.model",
    "Options": "batch.options",
    "Outcome": "batch.outcome",
    "build_network": "networks.presets",
    "load": "restore.model",
    "preview": "batch.preview",
    "restore_file": "batch.api",
    "restore_folder": "batch.api",
    "save": "restore.model",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'redetail' has no attribute {name!r}")
    return getattr(import_module(f"redetail.{_HOMES[name]}"), name)
