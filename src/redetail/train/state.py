"""All that a run needs in order to go on, kept in one file that is replaced whole."""

import copy
import json
import zipfile
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from redetail.errors import UsageError, require
from redetail.files import atomic
from redetail.migrations import runs as migrations
from redetail.networks.base import Network
from redetail.schema import parse
from redetail.train import run_folder
from redetail.train.adversarial import DISCRIMINATORS
from redetail.train.images import Examples, fingerprint
from redetail.train.lineage import Parent
from redetail.train.optimiser import Optimisers
from redetail.train.recipe import Recipe, differences
from redetail.train.start import starting_network
from redetail.weights.format import blank_network, write_weights
from redetail.weights.reading import unpickle

VERSION = 3

# The saved tensors belong to these settings. Any other may change between two sittings.
_FIXED = ("network", "init", "seed", "optimiser", "holdout", "discriminator", "discriminator_width")
_PLAIN = ("step", "seconds", "history", "best", "data", "began")


class State:
    def __init__(self, recipe: Recipe, network: Network, device: torch.device) -> None:
        self.recipe, self.parent = recipe, Parent()
        self.began = VERSION  # the format's, when the run started
        self.step, self.seconds = 0, 0.0
        self.history: list[dict[str, float]] = []
        self.best: dict[str, float] = {}
        self.data: dict[str, str] = {}
        self.network = network.to(device)
        self.average = copy.deepcopy(network).requires_grad_(False).eval()
        self.optimisers = Optimisers(network, recipe)
        self.discriminator = None
        self._parts: dict[str, Any] = {"network": network, "average": self.average, "optimisers": self.optimisers}
        if recipe.adversarial:
            kind = DISCRIMINATORS[recipe.discriminator]
            self.discriminator = kind(recipe.network.channels, recipe.discriminator_width).to(device)
            self.discriminator_optimisers = Optimisers(self.discriminator, recipe)
            self._parts |= {"discriminator": self.discriminator, "its optimisers": self.discriminator_optimisers}

    @property
    def progress(self) -> float:
        return self.seconds / (60 * self.recipe.minutes) if self.recipe.minutes else self.step / self.recipe.steps

    @property
    def psnr(self) -> float | None:
        return self.history[-1].get("psnr") if self.history else None

    def meet_data(self, name: str, examples: Examples, report: Callable[[str], None]) -> None:
        now = {"name": name, "count": str(len(examples.training))}
        now |= {"training": fingerprint(examples.training), "held_out": fingerprint(examples.held_out)}
        before, self.data = self.data or now, now
        if before["training"] != now["training"]:
            sets = (f"{data['name']} ({data['count']} images)" for data in (before, now))
            report("applying a change of data: from {} to {}".format(*sets))
        if before["held_out"] != now["held_out"]:
            report("the held-out images have changed, so the scores start afresh")
            self.history, self.best = [], {}

    def record(self, scores: dict[str, float]) -> bool:
        """Whether these are the best so far. A perceptual run gives up PSNR on purpose, so its loss decides."""
        latest = {"step": self.step, "seconds": self.seconds} | scores
        self.history.append(latest)
        name, sign = ("held_out_loss", -1) if self.recipe.perceptual else ("psnr", 1)
        improved = name in scores and (not self.best or sign * latest[name] > sign * self.best[name])
        if improved:
            self.best = latest
        return improved

    def save(self, folder: Path) -> None:
        stored = {name: part.state_dict() for name, part in self._parts.items()}
        stored |= {"version": VERSION, "recipe": json.dumps(asdict(self.recipe)), "parent": asdict(self.parent)}
        with atomic(folder / run_folder.STATE) as draft, draft.open("wb") as file:
            torch.save(stored | {name: getattr(self, name) for name in _PLAIN}, file)
        self.save_weights(folder / run_folder.MODEL)

    def save_weights(self, path: Path) -> None:
        scores = () if self.psnr is None else (("held-out training images", round(self.psnr, 3)),)
        card = self.parent.card_after(self.recipe, self.step, self.data["name"], self.data["training"])
        write_weights(path, self.average, replace(card, scores=scores))

    def restore(self, stored: dict[str, Any]) -> None:
        self.parent = parse(Parent, stored.get("parent", {}))
        for name in stored.keys() & _PLAIN:
            setattr(self, name, stored[name])
        for name in stored.keys() & self._parts:  # a discriminator may join a run that had none
            self._parts[name].load_state_dict(stored[name])


def open_state(folder: Path, recipe: Recipe, device: torch.device, report: Callable[[str], None]) -> State:
    """The run in `folder`, if there is one and `recipe` can continue it, and else a new one."""
    torch.manual_seed(recipe.seed)
    if not (folder / run_folder.STATE).exists():
        network, parent = starting_network(recipe, report)
        state = State(recipe, network, device)
        state.parent = parent
        return state
    stored = _read(folder / run_folder.STATE)
    before = replace(parse(Recipe, json.loads(stored["recipe"])), name=recipe.name)
    recipe = migrations.recipe_for(stored["began"], recipe, before)
    changes = differences(before, recipe)
    for key, change in changes.items():
        fixed = key.split(".")[0] in _FIXED and ("discriminator" in stored or not key.startswith("discriminator"))
        require(not fixed, f"{folder}: a run cannot change its {key} ({change}); start a new one")
    for key, change in changes.items():
        report(f"applying a change of {key}: {change}")
    state = State(recipe, blank_network(recipe.network), device)
    state.restore(stored)
    report(f"going on from step {state.step}")
    return state


def _read(path: Path) -> dict[str, Any]:
    try:
        stored = unpickle(path)
        if not isinstance(stored, dict) or "version" not in stored:
            raise UsageError("it is not a redetail run; choose another folder")
        require(stored["version"] <= VERSION, "a newer redetail wrote it; upgrade this one")
        with zipfile.ZipFile(path) as parts:  # torch writes checksums, but does not check them
            require(not parts.testzip(), "it is damaged; copy it again, or start a new run with --init and its model")
    except (UsageError, zipfile.BadZipFile) as error:
        raise UsageError(f"{path}: {error}") from error
    return migrations.state(stored)
