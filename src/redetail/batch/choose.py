"""Which model a call gets, and which weights work beside it."""

import os
from dataclasses import dataclass
from pathlib import Path

from redetail.batch.options import Options
from redetail.errors import require
from redetail.tasks import TASKS
from redetail.weights.card import Card
from redetail.weights.catalogue import alpha_companion, catalogue


@dataclass(frozen=True)
class Choice:
    location: str  # empty for a model that the caller has loaded
    scale: int  # the one that is wanted; a model that lacks it keeps its own

    @classmethod
    def of(cls, options: Options) -> "Choice":
        task = TASKS[options.task]
        sufficient = next((scale for scale in (2, 3) if scale >= (options.outscale or 4)), 4)
        scale = options.scale or (sufficient if task.enlarges else 1)
        model = options.model or (options.fast and task.fast_model) or task.model
        if not isinstance(model, str | os.PathLike):
            return cls("", scale)
        if not options.model and task.enlarges:
            remedy = "choose 2, 3 or 4, and use --outscale for any other factor"
            require(scale in catalogue()[task.model].scales, f"no bundled model enlarges ×{scale}; {remedy}")
        return cls(os.fspath(model), scale)

    @property
    def name(self) -> str:
        return Path(self.location).name

    @property
    def known_card(self) -> Card | None:
        """If the catalogue says that it works alone at this scale, so that it need not be loaded to find out."""
        entry = catalogue().get(self.location)
        fits = entry and not entry.url and entry.card.task != "reference" and self.scale in entry.scales
        return entry.card if entry and fits else None


def companions(card: Card, scale: int, blends: bool = False, calls_blender: bool = False) -> list[str]:
    """The names of the bundled models that may have a part in the result."""
    if blends:
        return [card.companions.enlarger, *companions(catalogue()[card.companions.enlarger].card, scale)]
    return list(filter(None, [card.companions.references if calls_blender else None, alpha_companion(card, scale)]))


def check_scale(name: str, scale: int, options: Options) -> None:
    if TASKS[options.task].enlarges:
        require(scale > 1, f"{name} keeps the size at ×1; use `redetail restore` for that")
    else:
        require(scale == 1, f"{name} enlarges ×{scale}; use it with `redetail upscale`")
    remedy = "choose another model, or use --outscale"
    require(options.scale in (None, scale), f"{name} enlarges ×{scale}, not ×{options.scale}; {remedy}")
