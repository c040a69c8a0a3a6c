"""Where a run's weights come from, for their card."""

import json
import subprocess
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path

from redetail import __version__
from redetail.train.recipe import Recipe
from redetail.weights.card import Card, Leg


@dataclass(frozen=True)
class Parent:
    """The model that a run started from. By default, none."""

    digest: str = ""
    card: Card = Card("")  # noqa: RUF009 - frozen

    def card_after(self, recipe: Recipe, steps: int, data_name: str, data_digest: str) -> Card:
        """The parent's licence, companions and credits hold for its child too."""
        leg = Leg(recipe.name, steps, self.digest, _commit(), data_digest, json.dumps(asdict(recipe)))
        history = "; then ".join(filter(None, [self.card.recipe, f"{recipe.name}, {steps} steps"]))
        data = "; then ".join(filter(None, [self.card.data, data_name]))
        lineage = (*self.card.lineage, leg)
        return replace(
            self.card, task=recipe.task, about="", data=data, recipe=history, guards=recipe.guards, lineage=lineage
        )


@cache
def _commit() -> str:
    """That of the clone that this runs from. An installed copy knows only its version."""
    clone = Path(__file__).parents[4]
    if not (clone / ".git").exists() or not (clone / "src" / "redetail").is_dir():
        return __version__
    try:
        return subprocess.check_output(["git", "describe", "--always", "--dirty"], cwd=clone, text=True).strip()
    except (OSError, subprocess.CalledProcessError):
        return __version__
