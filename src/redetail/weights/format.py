"""Our format: safetensors, whose header holds a version, the whole config and the model's card."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from safetensors.torch import save
from torch import Tensor, nn

from redetail.errors import UsageError, first_line, require
from redetail.files import atomic
from redetail.networks import Config, build
from redetail.networks.base import Network
from redetail.weights.card import HEADER_KEY, VERSION, Card


@dataclass(frozen=True)
class Header:
    version: int
    config: Config
    card: Card


@dataclass(frozen=True)
class Checkpoint:
    network: Network
    card: Card
    assumed: str = ""  # what the file does not show, in a sentence


def write_weights(path: Path, network: Network, card: Card, dtype: torch.dtype = torch.float32) -> None:
    tensors = {key: tensor.detach().to("cpu", dtype).contiguous() for key, tensor in network.state_dict().items()}
    header = json.dumps(asdict(Header(VERSION, network.config, card)))
    with atomic(path) as draft:
        draft.write_bytes(save(tensors, {HEADER_KEY: header}))


def write_checked(path: Path, network: nn.Module, card: Card | None = None) -> None:
    """Write a caller's network, unless it was changed so that the file would not open."""
    config = getattr(network, "config", None)
    if not isinstance(config, Config):
        raise UsageError(f"{path}: only an ATD or a DARTS can be saved, as `build_network` and `load` give them")
    plain = blank_network(config)
    task = "reference" if config.needs_reference else "upscale" if config.scale > 1 else "restore"
    try:
        fill(plain, getattr(network, "_orig_mod", network).state_dict())  # `torch.compile` wraps a network
        write_weights(path.expanduser(), plain, card or Card(task))
    except (OSError, UsageError) as error:
        raise UsageError(f"{path}: the network cannot be saved: {first_line(error)}") from error


def blank_network(config: Config) -> Network:
    """A network to be filled, made without disturbing the caller's random numbers."""
    with torch.random.fork_rng(devices=[]):
        return build(config).float()


def fill(network: nn.Module, tensors: Mapping[str, Tensor], names: Mapping[str, str] | None = None) -> None:
    """Load exactly the network's tensors, or name what differs. `names` gives the file's name for each of ours."""
    own = network.state_dict()
    names = names or {key: key for key in own}
    for key, name in names.items():
        require(name in tensors, f"it lacks the tensor {name}")
        found, wanted = tuple(tensors[name].shape), tuple(own[key].shape)
        require(found == wanted, f"its tensor {name} is {found}, where {wanted} is needed")
        require(tensors[name].isfinite().all(), f"its tensor {name} holds numbers that are not finite")
    if unknown := sorted(tensors.keys() - names.values()):
        raise UsageError(f"it has a tensor that the network lacks: {unknown[0]}")
    network.load_state_dict({key: tensors[name] for key, name in names.items()})
