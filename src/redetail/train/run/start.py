"""The network that a run starts from."""

import hashlib
from collections.abc import Callable
from dataclasses import replace

import torch.nn.functional as F
from torch import Tensor

from redetail.errors import require
from redetail.networks import build
from redetail.networks.atd.heads import OneStepHead
from redetail.networks.base import Network
from redetail.train.recipe import Recipe
from redetail.train.run.lineage import Parent
from redetail.weights.locate import locate
from redetail.weights.reading import read_checkpoint


def starting_network(recipe: Recipe, report: Callable[[str], None]) -> tuple[Network, Parent]:
    """A fresh network, with every tensor of `recipe.init` that fits it."""
    network = build(recipe.network)
    if not recipe.init:
        return network, Parent()
    checkpoint, own = read_checkpoint(path := locate(recipe.init)), network.state_dict()
    donor = checkpoint.network
    if recipe.network.scales != donor.config.scales and recipe.network.scale in donor.config.scales:
        donor = donor.at_scale(recipe.network.scale)
    fitting = _fitting(_resampled_heads(donor, network), own) | _fitting(donor.state_dict(), own)
    require(
        2 * len(fitting) > len(own),
        f"{recipe.init}: only {len(fitting)} of the network's {len(own)} tensors fit it; "
        "leave out [network] to take its architecture too",
    )
    network.load_state_dict(fitting, strict=False)
    report(f"starting from {recipe.init}: {len(fitting)} of {len(own)} tensors fit")
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return network, Parent(digest, replace(checkpoint.card, recipe=checkpoint.card.recipe or path.name))


def _fitting(tensors: dict[str, Tensor], own: dict[str, Tensor]) -> dict[str, Tensor]:
    return {key: value for key, value in tensors.items() if key in own and value.shape == own[key].shape}


def _resampled_heads(donor: Network, taker: Network) -> dict[str, Tensor]:
    """A one-step head has a filter for each place within a pixel. Resampled, they serve another scale."""
    old = getattr(donor, "head", None)
    if not isinstance(old, OneStepHead) or old.factor == 1:
        return {}

    def resampled(filters: Tensor, factor: int) -> Tensor:
        places = filters.movedim(0, -1).reshape(-1, 1, old.factor, old.factor)
        places = F.interpolate(places, (factor, factor), mode="bilinear", antialias=factor == 1)
        return places.view(*filters.shape[1:], -1).movedim(-1, 0)

    return {
        f"{path}.{name}": resampled(tensor, new.factor) if name.startswith("last.") else tensor
        for path, new in taker.named_modules()
        if isinstance(new, OneStepHead)
        for name, tensor in old.state_dict().items()
    }
