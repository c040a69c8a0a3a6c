"""Recipes, in files, runs and cards. In version 1 all settings but the network's stood in one flat table."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from redetail.migrations.networks import network
from redetail.migrations.weights import SUCCESSORS

_MOVED = {
    "data": "degradation batch patch scales exclude holdout drawings facades graphics emphasis candidates darkened "
    "defocused recoloured softened grey untouched mixup views random_views",
    "optimiser": "optimiser rate vector_rate betas weight_decay warmup schedule milestones clip average",
    "losses": "loss tone smoothness contrast vgg resnet adversarial discriminator discriminator_width",
}
_PARTS = {key: part for part, keys in _MOVED.items() for key in keys.split()}
_RENAMED = {
    "optimiser": "kind", "rate": "lr", "vector_rate": "vector_lr", "average": "ema", "loss": "pixel",
    "vgg": "vgg_weights", "resnet": "resnet_weights",
}  # fmt: skip
_RESHAPED = "growth", "perceptual", "perceptual_form", "sharpened"


def is_flat(values: dict[str, Any]) -> bool:
    return any(_is_flat(key, value) for key, value in values.items())


def earlier_recipe(name: str) -> dict[str, Any] | None:
    """What a built-in name meant in version 1, if it has gone or changed since, as a file of that version."""
    recipes: dict[str, dict[str, Any]] = json.loads(Path(__file__).with_name("earlier_recipes.json").read_bytes())
    return recipes.get(name)


def stored(values: dict[str, Any]) -> dict[str, Any]:
    """A whole recipe, as a run or a card holds it."""
    blank = {"network": {"kind": ""}, "losses": {"resnet": 0, "vgg": 0, "vgg_form": "darts"}}
    return changes(values, blank) if is_flat(values) else values


def changes(
    values: dict[str, Any], base: dict[str, Any], report: Callable[[str], None] = lambda _: None
) -> dict[str, Any]:
    """A table of version 1 as one of today. It changes `base`, which is in today's form."""
    moved = {key: value for key, value in values.items() if not _is_flat(key, value)}
    for key, value in values.items():
        if key in _PARTS and _is_flat(key, value):
            _put(moved, _PARTS[key], {_RENAMED.get(key, key): value})
    if values.keys() & {"perceptual", "perceptual_form"}:
        _put(moved, "losses", _feature_losses(values, base["losses"]))
    if "growth" in values:
        moved["stages"] = _stages(values["growth"])
    if "network" in values:
        moved["network"] = network(values["network"], base["network"]["kind"])
    if values.get("sharpened"):
        report("sharpened is no longer a setting, so the targets stay as they are")
    return with_successor(moved)


def with_successor(values: dict[str, Any]) -> dict[str, Any]:
    init = values.get("init")
    return values | {"init": SUCCESSORS[init]} if isinstance(init, str) and init in SUCCESSORS else values


def _is_flat(key: str, value: object) -> bool:
    return not isinstance(value, dict) if key == "optimiser" else key in _PARTS or key in _RESHAPED


def _put(values: dict[str, Any], part: str, settings: dict[str, Any]) -> None:
    if isinstance(table := values.get(part, {}), dict):  # anything else is refused by its name
        values[part] = settings | table


def _feature_losses(values: dict[str, Any], base: dict[str, Any]) -> dict[str, Any]:
    weight = values.get("perceptual", base["resnet"] or base["vgg"])
    form = values.get("perceptual_form", "resnet" if base["resnet"] else base["vgg_form"])
    return {"resnet": weight, "vgg": 0} if form == "resnet" else {"resnet": 0, "vgg": weight, "vgg_form": form}


def _stages(growth: Any) -> Any:
    try:
        ordered = sorted(growth, key=lambda stage: stage["start"])
        return [{"start": at["start"], "data": {key: at[key] for key in at if key != "start"}} for at in ordered]
    except (TypeError, KeyError):
        return growth  # and is refused as stages
