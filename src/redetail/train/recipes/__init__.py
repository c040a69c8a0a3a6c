"""Finds a recipe: a built-in one, or a user's TOML file that extends one."""

import re
import tomllib
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from redetail.errors import UsageError, first_line, nearest_hint, require
from redetail.files import read_text
from redetail.migrations import networks as migrations
from redetail.networks import Config
from redetail.schema import parse
from redetail.train.recipe import Recipe, differences
from redetail.train.recipes import papers, retired, tiny
from redetail.weights.locate import locate
from redetail.weights.reading import read_checkpoint

Report = Callable[[str], None]

VERSION = 1
LISTED = tiny.RECIPES | papers.RECIPES
BUILT_IN = {name: replace(recipe, name=name) for name, recipe in (LISTED | retired.RECIPES).items()}
_BACKSLASHES = "in double quotes, backslashes are escapes; write a path with / or in single quotes"


def find_recipe(name: str, report: Report = lambda message: None, **overrides: object) -> Recipe:
    """`overrides` are the command's flags; None leaves a setting as it is."""
    flags = _one_budget({key: value for key, value in overrides.items() if value is not None})
    if name in BUILT_IN:
        return _extended(BUILT_IN[name], flags, report)
    path = Path(name)
    require(
        path.is_file(),
        f"{name}: no such file, and no such recipe in `redetail recipes`; {nearest_hint(name, LISTED)}",
    )
    try:
        return _from_file(path, flags, report)
    except (OSError, ValueError) as error:
        raise UsageError(f"{path}: {first_line(error)}") from error


def as_toml(recipe: Recipe, extends: str) -> str:
    """A file that gives `recipe`, with every key."""
    import tomli_w  # which a bare machine lacks

    return tomli_w.dumps({"version": VERSION, "extends": extends} | asdict(recipe))


def _from_file(path: Path, flags: dict[str, object], report: Report) -> Recipe:
    values = _table_in(path)
    version = values.pop("version", VERSION)
    require(isinstance(version, int), f"version must be a whole number, not {version!r}")
    require(version <= VERSION, f"this redetail reads recipes of version {VERSION}; upgrade it")
    base = str(values.pop("extends", ""))
    require(base, 'it must name a built-in recipe to start from, as in: extends = "atd-tiny-x4"')
    require(base in BUILT_IN, f"it extends {base!r}, which is not built in; {nearest_hint(base, LISTED)}")
    for key in ("init", "vgg", "resnet"):
        if isinstance(values.get(key), str):
            require(min(values[key], default=" ") >= " ", f"{key}: {_BACKSLASHES}")
            if (path.parent / values[key]).is_file():
                values[key] = str((path.parent / values[key]).resolve())
    if "network" in values:
        values["network"] = migrations.network(values["network"], BUILT_IN[base].network.kind)
    return _extended(BUILT_IN[base], {"name": path.stem} | _one_budget(values) | flags, report)


def _table_in(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text := read_text(path))
    except RecursionError as error:
        raise UsageError("its lists are nested too deeply") from error
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{error}; {_BACKSLASHES}" if re.search(r'"[^"\n]*\\', text) else str(error)) from error


def _one_budget(values: dict[str, object]) -> dict[str, object]:
    """Steps replace a budget in minutes that was set further down."""
    return {"minutes": 0} | values if "steps" in values else values


def _extended(base: Recipe, values: dict[str, Any], report: Report) -> Recipe:
    """A model named as `init` brings its architecture with it. The recipe keeps its scale, and [network] wins."""
    init = values.get("init")
    if not isinstance(init, str) or not init or (init == base.init and "network" in values):
        return parse(Recipe, values, base)
    network = _adapted(read_checkpoint(locate(init)).network.config, base.network)
    require(network.scale == base.network.scale, f"{init}: its network cannot be trained for ×{base.network.scale}")
    recipe = parse(Recipe, values, replace(base, network=network))
    chosen = {f"network.{key}" for key in values.get("network", ())}
    changes = differences(replace(recipe, network=base.network), recipe)
    if changes := {key: change for key, change in changes.items() if key not in chosen}:
        listed = "; ".join(f"{key.removeprefix('network.')} {change}" for key, change in changes.items())
        report(f"{init} brings its own network in place of {base.name}'s: {listed}. A [network] table overrides it")
    return recipe


def _adapted(donor: Config, wanted: Config) -> Config:
    if donor.kind != "atd":
        return donor
    if wanted.needs_reference:
        return wanted
    if donor.scales == wanted.scales:
        return donor
    if len(wanted.scales) > 1:
        return replace(donor, scale=wanted.scale, other_scales=wanted.scales[1:], head="one-step")
    if donor.other_scales or donor.scale == wanted.scale:
        return donor.at_scale(wanted.scale)
    if wanted.scale == 1:
        return replace(donor, scale=1, head="one-step" if donor.skip else "same-size")
    return replace(donor, scale=wanted.scale, head="pixel-shuffle" if donor.head == "pixel-shuffle" else "one-step")
