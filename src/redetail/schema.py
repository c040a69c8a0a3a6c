"""Typed, frozen settings from JSON or TOML values. It needs no library, since the trainer must run on bare torch."""

import dataclasses
import math
from collections.abc import Mapping
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from redetail.errors import UsageError, nearest_hint, require

Settings = TypeVar("Settings")

_NOUNS = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}
# What other trainers call our keys.
_OTHER_WORDS = {
    "rate": "lr learning_rate", "average": "ema ema_decay", "ratio": "mlp_ratio", "batch": "batch_size",
    "patch": "patch_size gt_size lq_size crop_size", "steps": "iters iterations total_iter max_steps epochs",
    "width": "dim embed_dim", "heads": "num_heads", "window": "window_size", "entries": "num_tokens",
    "group_size": "category_size", "scale": "upscale", "init": "pretrained pretrain_network_g", "clip": "grad_clip",
    "weight_decay": "wd", "seed": "manual_seed", "kind": "type",
}  # fmt: skip


def parse(kind: type[Settings], values: object, base: Settings | None = None, path: str = "") -> Settings:
    """Make the dataclass `kind` from `values`, taking what they leave out from `base` or the defaults."""
    if not isinstance(values, Mapping):
        raise UsageError(f"{path.rstrip('.') or 'the settings'} must be a table, not {values!r}")
    hints = get_type_hints(kind)
    for key in values:
        if key not in hints:
            raise UsageError(f"unknown key {path + key!r}; {nearest_hint(_our_word(key, hints), hints)}")
    fields = {key: getattr(base, key) for key in hints} if base else {}
    fields |= {key: convert(hints[key], value, fields.get(key), path + key) for key, value in values.items()}
    for field in dataclasses.fields(kind):  # type: ignore[arg-type]
        require(field.name in fields or field.default is not dataclasses.MISSING, f"{path}{field.name} is missing")
    return kind(**fields)


def _our_word(key: str, known: Mapping[str, object]) -> str:
    return next((ours for ours, theirs in _OTHER_WORDS.items() if ours in known and key.lower() in theirs.split()), key)


def convert(hint: Any, value: Any, base: Any, path: str = "") -> Any:
    """Check `value` against the type `hint`. `path` is its key, for messages."""
    arguments = get_args(hint)
    if isinstance(hint, UnionType):
        if NoneType in arguments:
            return None if value is None else convert(arguments[0], value, base, path)
        # The alternatives are dataclasses, told apart by their `kind`.
        require(isinstance(value, Mapping), f"{path} must be a table, not {value!r}")
        kinds = {option.kind: option for option in arguments}
        name = value.get("kind", getattr(base, "kind", None))
        hint = kinds[convert(Literal[tuple(kinds)], name, None, f"{path}.kind")]
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return parse(hint, value, base if isinstance(base, hint) else None, path and f"{path}.")
    if get_origin(hint) is Literal:
        if value not in arguments:
            raise UsageError(f"{path} cannot be {value!r}; {nearest_hint(str(value), arguments)}")
        return value
    if get_origin(hint) is tuple:
        require(isinstance(value, list | tuple), f"{path} must be a list, not {value!r}")
        items = arguments[:1] * len(value) if arguments[-1] is ... else arguments
        require(len(value) == len(items), f"{path} must be a list of {len(items)}, not {value!r}")
        return tuple(convert(items[i], item, None, f"{path}[{i}]") for i, item in enumerate(value))
    require(type(value) is not int or abs(value) < 2**63, f"{path} is far too large")
    if hint is float and type(value) is int:
        return float(value)
    require(type(value) is hint, f"{path} must be {_NOUNS[hint]}, not {value!r}")
    require(hint is not float or math.isfinite(value), f"{path} must be finite, not {value!r}")
    return value
