"""A checkpoint in the authors' layout, which chaiNNer and ComfyUI open through spandrel."""

from dataclasses import asdict
from pathlib import Path

import torch
from safetensors.torch import save
from torch import Tensor

from redetail.errors import require
from redetail.files import atomic
from redetail.networks import Config
from redetail.networks.atd.config import ATDConfig, UNetConfig
from redetail.networks.base import Network
from redetail.ops.attention import relative_positions
from redetail.weights.foreign import infer_config
from redetail.weights.foreign_names import foreign_names
from redetail.weights.format import blank_network

_INDEX = "relative_position_index_SA"
_SHOWN_OTHERWISE = ("ratio", "category_width", "cffn", "channels")  # the shapes decide these, whatever number gave them


def authors_tensors(network: Network, dtype: torch.dtype = torch.float32) -> dict[str, Tensor]:
    require(not network.config.needs_reference, "the authors' layout is ATD's, and this is a reference model")
    obstacle = _obstacle(network)
    require(not obstacle, f"{obstacle}; export it as ONNX instead")
    return _renamed(network, dtype)


def why_not_in_spandrel(config: Config) -> str:
    """What to tell someone who is about to train an ATD that spandrel will not open, or else nothing."""
    if not isinstance(config, ATDConfig | UNetConfig):
        return ""
    config = config.at_scale(config.scale) if config.kind == "atd" else config
    cause = _obstacle(blank_network(config)) or (
        "" if config.generation == "cvpr" else "it is of the journal generation"
    )
    ways = "`redetail export -o model.onnx` gives a file for chaiNNer, and ComfyUI takes it through redetail's node"
    return cause and f"spandrel, which other programs load models with, will not open this network: {cause}. {ways}"


def _obstacle(network: Network) -> str:
    config = network.config
    assert isinstance(config, ATDConfig | UNetConfig)
    if not (config.acmsa and (config.cffn or config.generation == "cvpr")):
        return "the authors' layout has no place for an ablated layer"
    # Readers infer every setting from the tensors, so whatever we would infer wrongly cannot be written.
    inferred = asdict(infer_config(_renamed(network, torch.float32)))
    lost = [
        f"{key} = {value}"
        for key, value in asdict(config).items()
        if inferred[key] != value and key not in _SHOWN_OTHERWISE
    ]
    return f"the authors' layout cannot hold {', '.join(lost)}" if lost else ""


def _renamed(network: Network, dtype: torch.dtype) -> dict[str, Tensor]:
    config, names = network.config, foreign_names(network)
    tensors = {names[key]: tensor.to("cpu", dtype).contiguous() for key, tensor in network.state_dict().items()}
    if isinstance(config, ATDConfig):
        tensors[_INDEX] = relative_positions(config.window)
        if not config.subtract_mean:
            tensors["no_norm"] = torch.zeros(1)
    else:
        for name in [name for name in tensors if name.endswith("relative_position_bias_table")]:
            side = (int(len(tensors[name]) ** 0.5) + 1) // 2
            tensors[f"{name.rpartition('.')[0]}.{_INDEX}"] = relative_positions(side)
    return tensors


def export_authors_layout(network: Network, path: Path, dtype: torch.dtype) -> str:
    tensors = authors_tensors(network, dtype)
    with atomic(path) as draft, draft.open("wb") as file:
        if path.suffix.lower() == ".pth":
            torch.save({"params": tensors}, file)
        else:
            file.write(save(tensors))
    if getattr(network.config, "generation", "") == "cvpr":
        return "written in the authors' layout"
    return "written in the authors' layout; it is of the journal generation, which spandrel 0.4 does not open"
