"""Opens any checkpoint file. No code from a file is ever run."""

import pickle
import warnings
from dataclasses import replace
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open

from redetail.errors import UsageError, first_line
from redetail.weights.card import HEADER_KEY
from redetail.weights.foreign import import_checkpoint
from redetail.weights.format import Checkpoint, blank_network, fill, parse_header

_DAMAGED = "it is cut short, damaged or not a checkpoint; download or copy it again"


def read_checkpoint(path: Path, group_size: int | None = None) -> Checkpoint:
    """`group_size` replaces n_s, the one setting that the authors' layout does not show."""
    try:
        with path.open("rb") as file:
            is_safetensors = file.read(9)[8:] == b"{"  # a length, then a JSON header
        if is_safetensors:
            return _read_safetensors(path, group_size)
        return import_checkpoint(unpickle(path), group_size)
    except (OSError, UsageError) as error:
        raise UsageError(f"{path}: {first_line(error)}") from error


def unpickle(path: Path) -> object:
    try:
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
            return torch.load(file, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged pickle fails in any way at all
        if isinstance(error, pickle.UnpicklingError) and "GLOBAL" in str(error):
            raise UsageError(
                "it holds code or objects besides tensors, so it is refused; use a plain state dict"
            ) from error
        raise UsageError(_DAMAGED) from error


def _read_safetensors(path: Path, group_size: int | None) -> Checkpoint:
    try:
        with safe_open(path, "pt") as file:
            text = (file.metadata() or {}).get(HEADER_KEY)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 - not iterable
    except SafetensorError as error:
        raise UsageError(_DAMAGED) from error
    if text is None:
        return import_checkpoint(tensors, group_size)
    header = parse_header(text)
    config = header.config
    if group_size is not None:
        if config.kind == "darts":
            raise UsageError("a reference model takes no group size")
        config = replace(config, group_size=group_size)
    network = blank_network(config)
    fill(network, tensors)
    return Checkpoint(network, header.card)
