"""What a request may ask for. It never names a path."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from redetail.batch.options import Options
from redetail.errors import require
from redetail.imaging.formats import BY_SUFFIX, OTHER_IMAGE_SUFFIXES, WRITTEN
from redetail.restore.model import load
from redetail.tasks import TASKS
from redetail.web.uploads import MOST_PIXELS
from redetail.weights.catalogue import catalogue


class Menus:
    def __init__(self, options: Options, extra_models: Sequence[str]) -> None:
        """`options` are the server's own: its device, engine and so on."""
        self._options = replace(options, max_pixels=MOST_PIXELS)
        self.options = lru_cache(256)(self._options_with)  # every answer to the page checks each photo's
        self.models = {
            entry.name: _described(entry.name, entry.card.task, entry.scale, entry.scales, entry.card.about)
            for entry in catalogue().values()
            if not entry.url
        }
        self._locations = {name: name for name in self.models}
        for location in extra_models:
            extra = load(location, "cpu")
            scales = sorted(extra.scales)
            is_free = self._locations.get(extra.name, location) == location
            name = extra.name if is_free else f"{extra.name} ({len(self.models)})"
            self.models[name] = _described(name, extra.task, extra.scale, scales, "")
            self._locations[name] = location

    def _options_with(self, model: str | None, **settings: Any) -> Options:
        require(not model or model in self._locations, "That model is not on offer; see /api/models.")
        return replace(self._options, model=self._locations.get(model or ""), **settings)

    def for_page(self) -> dict[str, Any]:
        tasks = [
            {
                "id": task.name, "label": task.label, "enlarges": task.enlarges, "hasFast": bool(task.fast_model),
                "takesReferences": task.takes_references, "mendsPrints": task.mends_prints,
            }
            for task in TASKS.values()
        ]  # fmt: skip
        return {
            "tasks": tasks,
            "models": list(self.models.values()),
            "formats": [{"id": name, "label": format.name} for name, format in WRITTEN.items() if format.in_menus],
            "suffixes": list(BY_SUFFIX),
            "otherImages": sorted(OTHER_IMAGE_SUFFIXES),
        }


def _described(name: str, task: str, scale: int, scales: list[int], about: str) -> dict[str, Any]:
    return {"name": name, "task": task, "scale": scale, "scales": scales, "about": about}
