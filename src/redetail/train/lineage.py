"""Where a run's weights come from, for their card."""

import hashlib
import json
import subprocess
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

from redetail import __version__
from redetail.train.recipe import Recipe
from redetail.weights.card import Card, Leg


@dataclass(frozen=True)
class Parent:
    """The model that a run started from. By default, none."""

    digest: str = ""
    history: str = ""
    lineage: tuple[Leg, ...] = ()

    @classmethod
    def of(cls, path: Path, card: Card) -> "Parent":
        with path.open("rb") as file:
            return cls(hashlib.file_digest(file, "sha256").hexdigest(), card.recipe or path.name, card.lineage)

    def card_after(self, recipe: Recipe, steps: int, data_name: str, data_digest: str) -> Card:
        leg = Leg(recipe.name, steps, self.digest, _commit(), data_digest, json.dumps(asdict(recipe)))
        history = "; then ".join(filter(None, [self.history, f"{recipe.name}, {steps} steps"]))
        return Card(recipe.task, data=data_name, recipe=history, guards=recipe.guards, lineage=(*self.lineage, leg))


@cache
def _commit() -> str:
    """That of the clone that this runs from. An installed copy knows only its version."""
    clone = Path(__file__).parents[3]
    if not (clone / ".git").exists() or not (clone / "src" / "redetail").is_dir():
        return __version__
    try:
        return subprocess.check_output(["git", "describe", "--always", "--dirty"], cwd=clone, text=True).strip()
    except (OSError, subprocess.CalledProcessError):
        return __version__
