"""The header of a weights file."""

from typing import Any

from redetail.migrations.networks import network


def header(values: dict[str, Any]) -> dict[str, Any]:
    """In version 1 a card named no guards. Whatever redetail had trained got two, and JPEG repair a third."""
    if values["version"] > 1:
        return values
    card = values["card"]
    guards = ["exposure", "surroundings"] if card.get("recipe") else []
    if card.get("task") == "dejpeg":
        guards.append("jpeg-bounds")
    return values | {"config": network(values["config"]), "card": card | {"guards": guards}}
