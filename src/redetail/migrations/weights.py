"""The header of a weights file, and the names of the models that are no longer bundled."""

from typing import Any

from redetail.migrations.networks import network

SUCCESSORS = {
    **{f"atd-tiny-{kind}-x{scale}": "atd-general" for kind in ("photo", "real") for scale in (2, 3, 4)},
    "darts-tiny-x4": "darts-tiny",
}


def header(values: dict[str, Any]) -> dict[str, Any]:
    for version, step in ((1, _with_guards), (2, _with_companions)):
        if values["version"] <= version:
            values = step(values)
    return values


def _with_guards(values: dict[str, Any]) -> dict[str, Any]:
    """In version 1 a card named no guards. Whatever redetail had trained got two, and JPEG repair a third."""
    card = values["card"]
    guards = ["exposure", "surroundings"] if card.get("recipe") else []
    if card.get("task") == "dejpeg":
        guards.append("jpeg-bounds")
    return values | {"config": network(values["config"]), "card": card | {"guards": guards}}


def _with_companions(values: dict[str, Any]) -> dict[str, Any]:
    """In version 2 the clean models enlarged the general one's alpha. Its copies and fine-tunes share its lineage."""
    card = values["card"]
    is_general = any(leg["name"] == "atd-general" for leg in card.get("lineage", ()))
    alpha = [f"atd-tiny-x{scale}" for scale in (2, 3, 4) if is_general]
    return values | {"card": card | {"companions": {"alpha": alpha}}}
