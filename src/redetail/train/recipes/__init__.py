"""Finds a recipe: a built-in one, a fine-tune of a model, or a user's TOML file that extends either."""

import re
import tomllib
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import tomli_w

from redetail.errors import UsageError, first_line, nearest_hint, require
from redetail.files import read_text
from redetail.migrations import recipes as migrations
from redetail.schema import differences
from redetail.train.recipe import Recipe
from redetail.train.recipes import bundled, papers
from redetail.train.recipes.tuning import adapted, fine_tune
from redetail.weights.locate import locate
from redetail.weights.reading import read_checkpoint

Report = Callable[[str], None]

VERSION = 2
BUILT_IN = {name: replace(recipe, name=name) for name, recipe in (bundled.RECIPES | papers.RECIPES).items()}
_FILES = "init", "teacher", "vgg_weights", "resnet_weights"
_BACKSLASHES = "in double quotes, backslashes are escapes; write a path with / or in single quotes"


def find_recipe(
    name: str | None, report: Report = lambda _: None, scale: int | None = None, version: int = VERSION, **flags: Any
) -> Recipe:
    """`flags` are the command's, and None leaves a setting as it is. `scale` is for a fine-tune.

    `version` is that of a name, or of a file that gives none: a run goes on with what they meant when it began.
    """
    flags = _one_budget({key: value for key, value in flags.items() if value is not None})
    if not name or (name == flags.get("init") and version == VERSION):
        require("init" in flags, "name a recipe from `redetail recipes`, or a model to fine-tune with --init")
        return _extended(None, flags, scale, report)
    if base := _named(name, version):
        return _extended(base, migrations.with_successor(flags) if version < VERSION else flags, scale, report)
    path, hint = Path(name), nearest_hint(name, BUILT_IN)
    require(path.is_file(), f"{name}: no such file, and no such recipe in `redetail recipes`; {hint}")
    try:
        base, values = _in_file(path, version, report)
        return _extended(base, {"name": path.stem} | _one_budget(values) | flags, scale, report)
    except (OSError, ValueError) as error:
        raise UsageError(f"{path}: {first_line(error)}") from error


def as_toml(recipe: Recipe, extends: str) -> str:
    """A file that gives `recipe`, with every key."""
    return tomli_w.dumps({"version": VERSION, "extends": extends} | asdict(recipe))


def _named(name: str, version: int) -> Recipe | None:
    earlier = migrations.earlier_recipe(name) if version < VERSION or name not in BUILT_IN else None
    if not earlier:
        return BUILT_IN.get(name)
    base = BUILT_IN[earlier.pop("extends")]
    return base.extended(name=name, **migrations.changes(earlier, asdict(base)))


def _in_file(path: Path, version: int, report: Report) -> tuple[Recipe | None, dict[str, Any]]:
    """What the file extends, and its changes to that."""
    try:
        values = tomllib.loads(text := read_text(path))
    except RecursionError as error:
        raise UsageError("its lists are nested too deeply") from error
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{error}; {_BACKSLASHES}" if re.search(r'"[^"\n]*\\', text) else str(error)) from error
    version = values.pop("version", 1 if migrations.is_flat(values) else version)
    require(isinstance(version, int), f"version must be a whole number, not {version!r}")
    require(version <= VERSION, f"this redetail reads recipes of version {VERSION}; upgrade it")
    name = str(values.pop("extends", ""))
    base = _named(name, version)
    require(base or not name, f"it extends {name!r}, which is not built in; {nearest_hint(name, BUILT_IN)}")
    if version < VERSION:
        values = migrations.changes(values, asdict(base or bundled.X4), report)
    return base, _beside(path.parent, values)


def _beside(folder: Path, values: Any, key: str = "") -> Any:
    """A file that a recipe names counts from the recipe's own folder."""
    if isinstance(values, dict):
        return {key: _beside(folder, value, key) for key, value in values.items()}
    if key == "stages" and isinstance(values, list):
        return [_beside(folder, stage) for stage in values]
    if key not in _FILES or not isinstance(values, str):
        return values
    require(min(values, default=" ") >= " ", f"{key}: {_BACKSLASHES}")
    return str((folder / values).resolve()) if (folder / values).is_file() else values


def _one_budget(values: dict[str, Any]) -> dict[str, Any]:
    """Steps replace a budget in minutes that was set further down."""
    return {"minutes": 0} | values if "steps" in values else values


def _extended(base: Recipe | None, values: dict[str, Any], scale: int | None, report: Report) -> Recipe:
    """A model named as `init` brings its architecture and guards. The recipe keeps its scale, and [network] wins."""
    init = values["init"] if isinstance(values.get("init"), str) else ""
    if not base:
        require(init, 'it must name a recipe, as in extends = "atd-tiny-x4", or a model, as in init = "atd-general"')
        return fine_tune(init, read_checkpoint(locate(init)), scale).extended(**values)
    if not init or (init == base.init and "network" in values):
        return base.extended(**values)
    parent = read_checkpoint(locate(init))
    network = adapted(parent.network.config, base.network)
    require(network.scale == base.network.scale, f"{init}: its network cannot be trained for ×{base.network.scale}")
    guards = parent.card.guards if parent.card.task == base.task and parent.card.guards else base.guards
    recipe = replace(base, network=network, guards=guards).extended(**values)
    changes = differences(base.network, recipe.network)
    if listed := "; ".join(
        f"{key} {change}" for key, change in changes.items() if key not in values.get("network", ())
    ):
        report(f"{init} brings its own network in place of {base.name}'s: {listed}. A [network] table overrides it")
    return recipe
