"""The network that a run starts from."""

from collections.abc import Callable

import torch.nn.functional as F
from torch import Tensor

from redetail.errors import require
from redetail.networks import build
from redetail.networks.atd.heads import OneStepHead
from redetail.networks.base import Network
from redetail.train.recipe import Recipe
from redetail.weights.locate import locate
from redetail.weights.reading import read_checkpoint


def starting_network(recipe: Recipe, report: Callable[[str], None]) -> Network:
    """A fresh network, with every tensor of `recipe.init` that fits it."""
    network = build(recipe.network)
    if not recipe.init:
        return network
    donor = read_checkpoint(locate(recipe.init)).network
    # A reference model starts from a single-image one by taking it as its base.
    taker = network if donor.config.reference else network.single_image or network
    own = taker.state_dict()
    offered = donor.state_dict() | _head_at_new_scale(donor, taker)
    fitting = {key: value for key, value in offered.items() if key in own and value.shape == own[key].shape}
    require(
        2 * len(fitting) > len(own),
        f"{recipe.init}: only {len(fitting)} of the network's {len(own)} tensors fit it; "
        "leave out [network] to take its architecture too",
    )
    taker.load_state_dict(fitting, strict=False)
    report(f"starting from {recipe.init}: {len(fitting)} of {len(own)} tensors fit")
    return network


def _head_at_new_scale(donor: Network, taker: Network) -> dict[str, Tensor]:
    """A one-step head has a filter for each place within a pixel. Resampled, they serve another scale."""
    old, new = (getattr(network, "head", None) for network in (donor, taker))
    if not (isinstance(old, OneStepHead) and isinstance(new, OneStepHead)) or min(old.factor, new.factor) == 1:
        return {}

    def resampled(filters: Tensor) -> Tensor:
        places = filters.movedim(0, -1).reshape(-1, 1, old.factor, old.factor)
        places = F.interpolate(places, (new.factor, new.factor), mode="bilinear")
        return places.view(*filters.shape[1:], -1).movedim(-1, 0)

    return {f"head.last.{name}": resampled(tensor) for name, tensor in old.last.state_dict().items()}
