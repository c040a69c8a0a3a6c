"""Opens any checkpoint file. No code from a file is ever run."""

import pickle
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open

from redetail.errors import UsageError, first_line, require
from redetail.networks.darts.config import BlockSettings
from redetail.schema import parse
from redetail.weights.card import HEADER_KEY, header_values
from redetail.weights.foreign import import_checkpoint, is_atd
from redetail.weights.format import Checkpoint, Header, blank_network, fill
from redetail.weights.other_architectures import open_with_spandrel

_DAMAGED = "it is cut short, damaged or not a checkpoint; download or copy it again"
_ONNX = "it is an ONNX file, which redetail writes but does not run; use the checkpoint that it was exported from"


def read_checkpoint(path: Path, group_size: int | None = None, any_architecture: bool = False) -> Checkpoint:
    """`group_size` replaces n_s, the one setting that the authors' layout does not show."""
    try:
        with path.open("rb") as file:
            start = file.read(9)
        is_safetensors = start[8:] == b"{"  # a length, then a JSON header
        # An ONNX file starts with the field that holds its version.
        require(is_safetensors or not start.startswith(b"\x08"), _ONNX)
        stored, header = _read_safetensors(path) if is_safetensors else (unpickle(path), None)
        if header is not None:
            return _our_checkpoint(parse(Header, header_values(header)), stored, group_size)
        _refuse_our_other_files(stored)
        if any_architecture and isinstance(stored, dict) and not is_atd(stored):
            return open_with_spandrel(stored)
        return import_checkpoint(stored, group_size)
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


def _read_safetensors(path: Path) -> tuple[Any, str | None]:
    try:
        with safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 - not iterable
            return tensors, (file.metadata() or {}).get(HEADER_KEY)
    except SafetensorError as error:
        raise UsageError(_DAMAGED) from error


def _our_checkpoint(header: Header, tensors: Any, group_size: int | None) -> Checkpoint:
    config = header.config
    if group_size is not None:
        if isinstance(config, BlockSettings):
            raise UsageError("a reference model takes no group size")
        config = replace(config, group_size=group_size)
    network = blank_network(config)
    fill(network, tensors)
    return Checkpoint(network, header.card)


def _refuse_our_other_files(stored: object) -> None:
    names = list(map(str, stored)) if isinstance(stored, dict) else []
    require("optimisers" not in names, "it is the state of a training run; use the model.safetensors beside it")
    require(
        not any(name.endswith("swmsa.position_bias") for name in names),
        "it is a bare state dict of a redetail network, without its settings; use the file that training wrote, "
        "or put it into a loaded model with model.network.load_state_dict",
    )
