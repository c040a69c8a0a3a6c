"""Our format: safetensors, whose header holds a version, the whole config and the model's card."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from safetensors.torch import save
from torch import Tensor, nn

from redetail.errors import UsageError, require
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
