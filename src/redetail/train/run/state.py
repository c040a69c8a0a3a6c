"""All that a run needs in order to go on, kept in one file that is replaced whole."""

import copy
import json
import zipfile
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch

from redetail.errors import UsageError, require
from redetail.files import atomic
from redetail.migrations import runs as migrations
from redetail.networks.base import Network
from redetail.schema import differences, parse
from redetail.train.data.images import Examples, fingerprint
from redetail.train.losses.adversarial import DISCRIMINATORS, Discriminator
from redetail.train.optimiser import Optimisers
from redetail.train.recipe import Recipe
from redetail.train.run import folder as files
from redetail.train.run.lineage import Parent
from redetail.train.run.start import starting_network
from redetail.weights.format import blank_network, write_weights
from redetail.weights.reading import unpickle

VERSION = 4

# The saved tensors belong to these settings. Any other may change when a run goes on.
_FIXED = ("network", "init", "seed", "optimiser.kind", "data.holdout")
_PLAIN = ("step", "seconds", "history", "best", "data", "began")


@dataclass(frozen=True)
class Result:
    """Scores are on the held-out images."""

    model: str
    steps: int
    psnr: float | None
    left_out: list[str]
    start_psnr: float | None = None
    best: str | None = None
    best_step: int | None = None
    best_psnr: float | None = None


class State:
    def __init__(self, recipe: Recipe, network: Network, device: torch.device, parent: Parent = Parent()) -> None:  # noqa: B008
        self.recipe, self.parent = recipe, parent
        self.began = VERSION  # the format's, when the run started
        self.step, self.seconds, self.is_finished = 0, 0.0, False
        self.history: list[dict[str, float]] = []
        self.best: dict[str, float] = {}
        self.data: dict[str, str] = {}
        self.network = network.to(device)
        self.average = copy.deepcopy(network).requires_grad_(False).eval()
        self.optimisers = Optimisers(network, recipe.optimiser.kind)
        self.discriminator: Discriminator | None = None
        self._parts: dict[str, Any] = {"network": network, "average": self.average, "optimisers": self.optimisers}
        if any(stage.losses.adversarial for stage in recipe.by_stage):
            kind, width = DISCRIMINATORS[recipe.losses.discriminator], recipe.losses.discriminator_width
            self.discriminator = critic = kind(recipe.network.channels, width).to(device)
            self.discriminator_optimisers = Optimisers(critic, recipe.optimiser.kind, critic.momentum)
            self._parts |= {"discriminator": critic, "its optimisers": self.discriminator_optimisers}

    @property
    def progress(self) -> float:
        return self.seconds / (60 * self.recipe.minutes) if self.recipe.minutes else self.step / self.recipe.steps

    @property
    def lr_factor(self) -> float:
        return self.recipe.lr_factor(min(1, self.progress))

    @property
    def psnr(self) -> float | None:
        return self.history[-1].get("psnr") if self.history else None

    def meet_data(self, name: str, examples: Examples, folder: Path, report: Callable[[str], None]) -> None:
        """A model that has learnt from other pictures is neither replaced nor given the name of these."""
        now = {"name": name, "count": str(len(examples.training))}
        now |= {"training": fingerprint(examples.training), "held_out": fingerprint(examples.held_out)}
        before = self.data or now
        require(
            not self.step
            or before["training"] == now["training"]
            or (before.get("known_by_name") and before["name"] == name),
            f"{folder}: its model learnt from other pictures ({before['name']}, {before['count']} images); "
            f"choose another -o, and add --init {folder / files.MODEL} to go on from it",
        )
        if self.is_finished and not (folder / files.MODEL).exists():
            self.save_weights(folder / files.MODEL)
        if not self.is_finished and before["held_out"] != now["held_out"]:
            report("the held-out images have changed, so the scores start afresh")
            self.history, self.best = [], {}
        self.data = now

    def record(self, scores: dict[str, float]) -> bool:
        """Whether these are the best so far. A perceptual run gives up PSNR on purpose, so its loss decides."""
        latest = {"step": self.step, "seconds": self.seconds} | scores
        self.history.append(latest)
        name, sign = ("held_out_loss", -1) if self.recipe.by_stage[-1].losses.perceptual else ("psnr", 1)
        improved = name in scores and (name not in self.best or sign * latest[name] > sign * self.best[name])
        if improved:
            self.best = latest
        return improved

    def result(self, folder: Path, left_out: list[str]) -> Result:
        start = next((record.get("psnr") for record in self.history if record["step"] == 0), None)
        best = (str(folder / files.BEST), int(self.best["step"]), self.best["psnr"]) if self.best else ()
        return Result(str(folder / files.MODEL), self.step, self.psnr, left_out, start, *best)

    def save(self, folder: Path) -> None:
        stored = {name: part.state_dict() for name, part in self._parts.items()}
        stored |= {"version": VERSION, "recipe": json.dumps(asdict(self.recipe)), "parent": asdict(self.parent)}
        if self.step:  # first, so that a finished state is never beside an earlier model
            self.save_weights(folder / files.MODEL)
        with atomic(folder / files.STATE) as draft, draft.open("wb") as file:
            torch.save(stored | {name: getattr(self, name) for name in _PLAIN}, file)

    def save_weights(self, path: Path) -> None:
        scores = () if self.psnr is None else (("held-out training images", round(self.psnr, 3)),)
        card = self.parent.card_after(self.recipe, self.step, self.data.get("name", ""), self.data.get("training", ""))
        write_weights(path, self.average, replace(card, scores=scores))

    def restore(self, stored: dict[str, Any]) -> None:
        for name in stored.keys() & _PLAIN:
            setattr(self, name, stored[name])
        for name in stored.keys() & self._parts:  # a discriminator may join a run that had none
            self._parts[name].load_state_dict(stored[name])


def recipe_version(folder: Path) -> int:
    """That of the recipes when the run in `folder` began."""
    return migrations.recipe_version(
        _read(folder / files.STATE)["began"] if (folder / files.STATE).exists() else VERSION
    )


def open_state(folder: Path, recipe: Recipe, device: torch.device, report: Callable[[str], None]) -> State:
    """The run in `folder`, if there is one and `recipe` can continue it, and else a new one."""
    torch.manual_seed(recipe.seed)
    if not (folder / files.STATE).exists():
        network, parent = starting_network(recipe, report)
        return State(recipe, network, device, parent)
    stored = _read(folder / files.STATE)
    before = parse(Recipe, json.loads(stored["recipe"]))
    recipe = migrations.recipe_for(stored["began"], recipe, before)
    changes = differences(replace(before, name=recipe.name), recipe)
    fixed = _FIXED + ("losses.discriminator",) * ("discriminator" in stored)
    for key, change in changes.items():
        require(not key.startswith(fixed), f"{folder}: a run cannot change its {key} ({change}); choose another -o")
    state = State(recipe, blank_network(recipe.network), device, parse(Parent, stored["parent"]))
    state.restore(stored)
    if state.progress >= 1:  # nothing more is learnt, so its models and cards stay as they are
        state.recipe, state.is_finished, changes = before, True, {}
    for key, change in changes.items():
        report(f"applying a change of {key}: {change}")
    report(f"it is finished, at step {state.step}" if state.is_finished else f"going on from step {state.step}")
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
