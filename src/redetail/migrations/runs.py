"""The state of a training run."""

import json
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from redetail.migrations.networks import network

if TYPE_CHECKING:
    from redetail.train.recipe import Recipe


def state(stored: dict[str, Any]) -> dict[str, Any]:
    """`began` is the version that started the run, whose rules it keeps."""
    stored = {"began": stored["version"]} | stored
    if stored["version"] < 3:
        recipe = json.loads(stored["recipe"])
        stored["recipe"] = json.dumps(recipe | {"network": network(recipe["network"])})
        for part in stored.keys() & {"optimisers", "its optimisers"}:
            if muon := stored[part].get("Muon"):
                _set_decay_gains(muon, by_shape=stored["began"] == 1)
    return stored


def _set_decay_gains(muon: dict[str, Any], by_shape: bool) -> None:
    """In version 1 the weight decay took the factor that a matrix's shape gives its step."""
    for group in muon["param_groups"]:
        known = muon["state"].get(group["params"][0])
        _, rows, columns = known["momentum"].shape if known and by_shape else (0, 1, 1)
        group["decay_gain"] = max(1, rows / columns) ** 0.5


def recipe_for(began: int, recipe: "Recipe", stored: "Recipe") -> "Recipe":
    """What `recipe` meant when the run began.

    Version 1 had one kind of discriminator and no random views, and `ablation-ns0` kept the category-aware FFN.
    """
    if began > 1:
        return recipe
    recipe = replace(recipe, random_views=stored.random_views)
    if stored.adversarial:
        recipe = replace(recipe, discriminator="wavelet")
    before = stored.network
    if before.kind == "atd" and not before.acmsa and recipe.network == replace(before, cffn=False):
        recipe = replace(recipe, network=before)
    return recipe
