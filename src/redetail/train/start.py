"""The network that a run starts from."""

from collections.abc import Callable

from redetail.errors import require
from redetail.networks import build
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
    fitting = {key: value for key, value in donor.state_dict().items() if key in own and value.shape == own[key].shape}
    require(
        2 * len(fitting) > len(own),
        f"{recipe.init}: only {len(fitting)} of the network's {len(own)} tensors fit it; "
        "leave out [network] to take its architecture too",
    )
    taker.load_state_dict(fitting, strict=False)
    report(f"starting from {recipe.init}: {len(fitting)} of {len(own)} tensors fit")
    return network
