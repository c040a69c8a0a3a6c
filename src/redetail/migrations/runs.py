"""The state of a training run."""

import json
from typing import TYPE_CHECKING, Any

from redetail.migrations import recipes

if TYPE_CHECKING:
    from redetail.train.recipe import Recipe


def state(stored: dict[str, Any]) -> dict[str, Any]:
    """`began` is the version that started the run, whose rules it keeps."""
    stored = {"began": stored["version"]} | stored
    if stored["version"] < 3:
        for part in stored.keys() & {"optimisers", "its optimisers"}:
            if muon := stored[part].get("Muon"):
                _set_decay_gains(muon, by_shape=stored["began"] == 1)
    if stored["version"] < 4:
        stored["recipe"] = json.dumps(recipes.stored(json.loads(stored["recipe"])))
        parent = stored.get("parent", {})
        card = {"task": "", "recipe": parent.get("history", ""), "lineage": parent.get("lineage", ())}
        stored["parent"] = {"digest": parent.get("digest", ""), "card": card}
        # Its digest took in generated pictures and left out small ones, so the folder's name must do as well.
        stored["data"] = stored.get("data", {}) and stored["data"] | {"known_by_name": "yes"}
    return stored


def recipe_version(began: int) -> int:
    return 1 if began < 4 else 2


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
    recipe = recipe.extended(data={"random_views": stored.data.random_views})
    if stored.losses.adversarial:
        recipe = recipe.extended(losses={"discriminator": "wavelet"})
    before = stored.network
    if before.kind == "atd" and not before.acmsa and recipe.network == stored.extended(network={"cffn": False}).network:
        recipe = recipe.extended(network=before)
    return recipe
