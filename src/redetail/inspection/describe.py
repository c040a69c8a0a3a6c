"""A checkpoint in words."""

from dataclasses import asdict

from redetail.weights.locate import locate
from redetail.weights.reading import read_checkpoint


def describe(model: str, group_size: int | None = None) -> dict[str, object]:
    checkpoint = read_checkpoint(locate(model), group_size)
    card = {
        key: value
        for key, value in (asdict(checkpoint.card) | {"scores": dict(checkpoint.card.scores)}).items()
        if value
    }
    parameters = sum(parameter.numel() for parameter in checkpoint.network.parameters())
    assumed = {"assumed": checkpoint.assumed} if checkpoint.assumed else {}
    return card | assumed | {"parameters": parameters} | asdict(checkpoint.network.config)
