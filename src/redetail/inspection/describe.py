"""A checkpoint in words."""

from dataclasses import asdict, replace

import torch
from torch.utils.flop_counter import FlopCounterMode

from redetail.networks import Config, build
from redetail.weights.locate import locate
from redetail.weights.reading import read_checkpoint


def describe(model: str, group_size: int | None, size: tuple[int, int], in_full: bool) -> dict[str, object]:
    checkpoint = read_checkpoint(locate(model), group_size)
    stored: dict[str, object] = asdict(checkpoint.card) | {"scores": dict(checkpoint.card.scores)}
    card = {key: value for key, value in stored.items() if value}
    if not in_full and "lineage" in card:  # a whole recipe is too long for a table
        card["lineage"] = [asdict(replace(leg, recipe="see --json")) for leg in checkpoint.card.lineage]
    config = checkpoint.network.config
    # As the paper's Table III counts them: multiply-adds, for an output of this size.
    cost = (
        multiply_adds(config, *(-(-side // config.scale) for side in size[::-1]))
        if not config.needs_reference
        else None
    )
    costs = {"G multiply-adds for {}×{}".format(*size): round(cost / 1e9, 1)} if cost else {}
    parameters = sum(parameter.numel() for parameter in checkpoint.network.parameters())
    assumed = {"assumed": checkpoint.assumed} if checkpoint.assumed else {}
    return card | assumed | {"parameters": parameters} | costs | asdict(config)


def multiply_adds(config: Config, height: int, width: int) -> int:
    """Those of the plain network's products on an input of that size, counted without running them."""
    with torch.device("meta"), torch.no_grad(), FlopCounterMode(display=False) as counter:
        build(config).requires_grad_(False)(torch.empty(1, config.channels, height, width))
    return int(counter.get_total_flops()) // 2
