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
from redetail.networks.base import Network
from redetail.schema import parse
from redetail.train import run_folder
from redetail.train.adversarial import DISCRIMINATORS
from redetail.train.images import Examples, fingerprint
from redetail.train.optimiser import Optimisers
from redetail.train.recipe import Recipe, differences
from redetail.train.start import starting_network
from redetail.weights.card import Card
from redetail.weights.format import blank_network, write_weights
from redetail.weights.reading import unpickle

VERSION = 2

# The saved tensors belong to these settings. Any other may change between two sittings.
_FIXED = ("network", "init", "seed", "optimiser", "holdout", "discriminator", "discriminator_width")
_PLAIN = ("step", "seconds", "history", "best", "data")


class State:
    def __init__(self, recipe: Recipe, network: Network, device: torch.device, began: int = VERSION) -> None:
        """`began` is the version that started the run, whose rules it keeps."""
        self.recipe, self.began = recipe, began
        self.step, self.seconds = 0, 0.0
        self.history: list[dict[str, float]] = []
        self.best: dict[str, float] = {}
        self.data: dict[str, str] = {}
        self.network = network.to(device)
        self.average = copy.deepcopy(network).requires_grad_(False).eval()
        self.optimisers = Optimisers(network, recipe, decay_by_shape=began == 1)
        self.discriminator = None
        self._parts: dict[str, Any] = {"network": network, "average": self.average, "optimisers": self.optimisers}
        if recipe.adversarial:
            kind = DISCRIMINATORS[recipe.discriminator]
            self.discriminator = kind(recipe.network.channels, recipe.discriminator_width).to(device)
            self.discriminator_optimisers = Optimisers(self.discriminator, recipe, decay_by_shape=began == 1)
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
        stored |= {"version": VERSION, "began": self.began, "recipe": json.dumps(asdict(self.recipe))}
        with atomic(folder / run_folder.STATE) as draft, draft.open("wb") as file:
            torch.save(stored | {name: getattr(self, name) for name in _PLAIN}, file)
        self.save_weights(folder / run_folder.MODEL)

    def save_weights(self, path: Path) -> None:
        scores = () if self.psnr is None else (("held-out training images", round(self.psnr, 3)),)
        recipe = f"{self.recipe.name}, {self.step} steps"
        write_weights(path, self.average, Card(self.recipe.task, data=self.data["name"], recipe=recipe, scores=scores))

    def restore(self, stored: dict[str, Any]) -> None:
        for name in stored.keys() & _PLAIN:
            setattr(self, name, stored[name])
        for name in stored.keys() & self._parts:  # a discriminator may join a run that had none
            self._parts[name].load_state_dict(stored[name])


def open_state(folder: Path, recipe: Recipe, device: torch.device, report: Callable[[str], None]) -> State:
    """The run in `folder`, if there is one and `recipe` can continue it, and else a new one."""
    torch.manual_seed(recipe.seed)
    if not (folder / run_folder.STATE).exists():
        return State(recipe, starting_network(recipe, report), device)
    stored = _read(folder / run_folder.STATE)
    before = replace(parse(Recipe, json.loads(stored["recipe"])), name=recipe.name)
    began = stored.get("began", stored["version"])
    if began == 1:
        recipe = _as_version_1_had_it(recipe, before)
    changes = differences(before, recipe)
    for key, change in changes.items():
        fixed = key.split(".")[0] in _FIXED and ("discriminator" in stored or not key.startswith("discriminator"))
        require(not fixed, f"{folder}: a run cannot change its {key} ({change}); start a new one")
    for key, change in changes.items():
        report(f"applying a change of {key}: {change}")
    state = State(recipe, blank_network(recipe.network), device, began)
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
    return stored


def _as_version_1_had_it(recipe: Recipe, before: Recipe) -> Recipe:
    """It had one kind of discriminator, no random views, and `ablation-ns0` kept the category-aware FFN."""
    recipe = replace(recipe, random_views=before.random_views)
    if before.adversarial:
        recipe = replace(recipe, discriminator="wavelet")
    if (
        before.network.kind == "atd"
        and not before.network.acmsa
        and recipe.network == replace(before.network, cffn=False)
    ):
        recipe = replace(recipe, network=before.network)
    return recipe
