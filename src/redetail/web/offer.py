"""The models that a request may name. It never names a path."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from redetail.batch.options import Options
from redetail.errors import require
from redetail.restore.model import load
from redetail.web.uploads import MOST_PIXELS
from redetail.weights.catalogue import catalogue


class Offer:
    def __init__(self, options: Options, extra_models: Sequence[str]) -> None:
        """`options` are the server's own: its device, engine and so on."""
        self._options = replace(options, max_pixels=MOST_PIXELS)
        self.models = {
            entry.name: {"name": entry.name, "task": entry.card.task, "scale": entry.scale, "about": entry.card.about}
            for entry in catalogue().values()
            if not entry.url
        }
        self._locations = {name: name for name in self.models}
        for location in extra_models:
            extra = load(location, "cpu")
            is_free = self._locations.get(extra.name, location) == location
            name = extra.name if is_free else f"{extra.name} ({len(self.models)})"
            self.models[name] = {"name": name, "task": extra.task, "scale": extra.scale, "about": ""}
            self._locations[name] = location

    def options(self, model: str | None, **settings: Any) -> Options:
        require(not model or model in self._locations, "That model is not on offer; see /api/models.")
        return replace(self._options, model=self._locations.get(model or ""), **settings)
