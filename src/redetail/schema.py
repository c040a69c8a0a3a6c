"""Typed, frozen settings from JSON or TOML values."""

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
    "lr": "rate learning_rate", "ema": "average ema_decay", "ratio": "mlp_ratio", "batch": "batch_size",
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
            raise UsageError(f"unknown key {path + key!r}; {_hint(key, hints)}")
    fields = {key: getattr(base, key) for key in hints} if base else {}
    fields |= {key: convert(hints[key], value, fields.get(key), path + key) for key, value in values.items()}
    for field in dataclasses.fields(kind):  # type: ignore[arg-type]
        is_needed = field.default is field.default_factory is dataclasses.MISSING
        require(field.name in fields or not is_needed, f"{path}{field.name} is missing")
    return kind(**fields)


def _hint(key: str, hints: Mapping[str, Any]) -> str:
    """The key that was meant may have another name here, or belong in a table further in."""
    word = next((ours for ours, theirs in _OTHER_WORDS.items() if key.lower() in theirs.split()), key)
    for table, hint in hints.items():
        if word not in hints and word in getattr(hint, "__dataclass_fields__", ()):
            return f"did you mean {word!r} in [{table}]?"
    return nearest_hint(word if word in hints else key, hints)


def convert(hint: Any, value: Any, base: Any, path: str = "") -> Any:
    """Check `value` against the type `hint`. `path` is its key, for messages."""
    arguments = get_args(hint)
    if dataclasses.is_dataclass(value):
        return value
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
    if get_origin(hint) is dict:
        require(isinstance(value, Mapping), f"{path} must be a table, not {value!r}")
        return dict(value)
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


def differences(before: Any, after: Any, path: str = "") -> dict[str, str]:
    """How two dataclasses differ, by dotted key. Of two of different kinds, only that is said."""
    if before == after:
        return {}
    if not dataclasses.is_dataclass(before):
        return {path: "another list" if _holds_tables(before, after) else f"from {before} to {after}"}
    names = [field.name for field in dataclasses.fields(before)] if type(before) is type(after) else ["kind"]
    pairs = (differences(getattr(before, name), getattr(after, name), f"{path}.{name}".lstrip(".")) for name in names)
    return {key: change for found in pairs for key, change in found.items()}


def _holds_tables(*values: object) -> bool:
    return any(isinstance(value, tuple) and any(map(dataclasses.is_dataclass, value)) for value in values)
