"""All that a run needs in order to go on, kept in one file that is replaced whole."""

import copy
import json
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from redetail.errors import UsageError, require
from redetail.files import atomic
from redetail.networks.base import Network
from redetail.schema import parse
from redetail.train.adversarial import WaveletDiscriminator
from redetail.train.optimiser import Optimisers
from redetail.train.recipe import Recipe
from redetail.weights.reading import unpickle

VERSION = 1
STATE_FILE = "state.pt"

# The saved tensors belong to these settings. Any other may change between two sittings.
_FIXED = ("network", "init", "seed", "optimiser", "holdout", "discriminator_width")


class State:
    def __init__(self, recipe: Recipe, network: Network, device: torch.device) -> None:
        self.recipe = recipe
        self.step, self.seconds = 0, 0.0
        self.history: list[dict[str, float]] = []
        self.network = network.to(device)
        self.average = copy.deepcopy(network).requires_grad_(False).eval()
        self.optimisers = Optimisers(network, recipe)
        self.discriminator = None
        self._parts: dict[str, Any] = {"network": network, "average": self.average, "optimisers": self.optimisers}
        if recipe.adversarial:
            self.discriminator = WaveletDiscriminator(recipe.network.channels, recipe.discriminator_width).to(device)
            self.discriminator_optimisers = Optimisers(self.discriminator, recipe)
            self._parts |= {"discriminator": self.discriminator, "its optimisers": self.discriminator_optimisers}

    @property
    def progress(self) -> float:
        return self.seconds / (60 * self.recipe.minutes) if self.recipe.minutes else self.step / self.recipe.steps

    @torch.no_grad()
    def update_average(self) -> None:
        decay = min(self.recipe.average, self.step / (self.step + 9))  # so that a short run forgets its start
        torch._foreach_lerp_(list(self.average.parameters()), list(self.network.parameters()), 1 - decay)
        for averaged, current in zip(self.average.buffers(), self.network.buffers(), strict=True):
            averaged.copy_(current)

    def save(self, folder: Path) -> None:
        stored = {name: part.state_dict() for name, part in self._parts.items()}
        stored |= {"version": VERSION, "recipe": json.dumps(asdict(self.recipe))}
        with atomic(folder / STATE_FILE) as draft, draft.open("wb") as file:
            torch.save(stored | {"step": self.step, "seconds": self.seconds, "history": self.history}, file)

    def restore(self, stored: dict[str, Any]) -> None:
        self.step, self.seconds, self.history = stored["step"], stored["seconds"], stored["history"]
        for name, part in self._parts.items():
            if name in stored:  # a discriminator may join a run that had none
                part.load_state_dict(stored[name])


def read_state(folder: Path, recipe: Recipe, report: Callable[[str], None]) -> dict[str, Any] | None:
    """The saved state of a run, if there is one and `recipe` can continue it."""
    path = folder / STATE_FILE
    if not path.exists():
        return None
    try:
        stored = unpickle(path)
        if not isinstance(stored, dict) or "version" not in stored:
            raise UsageError("it is not a redetail run; choose another folder")
        require(stored["version"] <= VERSION, "a newer redetail wrote it; upgrade this one")
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from error
    before = replace(parse(Recipe, json.loads(stored["recipe"])), name=recipe.name)
    changes = _differences(asdict(before), asdict(recipe))
    for key, change in changes.items():
        require(key.split(".")[0] not in _FIXED, f"{folder}: a run cannot change its {key} ({change}); start a new one")
    for key, change in changes.items():
        report(f"applying a change of {key}: {change}")
    return stored


def _differences(before: dict[str, Any], after: dict[str, Any], prefix: str = "") -> dict[str, str]:
    found: dict[str, str] = {}
    for key, value in after.items():
        if isinstance(value, dict) and before[key] and value["kind"] == before[key]["kind"]:
            found |= _differences(before[key], value, f"{prefix}{key}.")
        elif value != before[key]:
            found[prefix + key] = f"from {before[key]} to {value}"
    return found
