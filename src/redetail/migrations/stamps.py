"""What stamps of versions 1 and 2 say of a call's settings. None of this may change."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

# The models that were bundled then. Today's differ, but that is no change to the user's call.
_WEIGHTS_1 = {
    "atd-tiny-dejpeg": "07ca3e9958ded338",
    "atd-tiny-denoise": "021165b99487f8a1",
    "atd-tiny-photo-x2": "7d81defcb99bcc7d",
    "atd-tiny-photo-x3": "bda2ff56491f7d4a",
    "atd-tiny-photo-x4": "618e452e41287abd",
    "atd-tiny-x2": "0252dd83c5076f79",
    "atd-tiny-x3": "5df890f65b24e06d",
    "atd-tiny-x4": "56b50fae8a8b3ef7",
    "darts-tiny-x4": "5dd2cfb2f54d7d5c",
}
_WEIGHTS_2 = {
    "atd-general": "b9a6582a4dcedc50",
    "atd-tiny-camera": "9562767439649ce6",
    "atd-tiny-dejpeg": "6a307fd90ba20250",
    "atd-tiny-denoise": "6b1cecbcc7f0f120",
    "atd-tiny-x2": "01e09ff06da825fe",
    "atd-tiny-x3": "d957fa5b250bc1a3",
    "atd-tiny-x4": "3128ae3c6d0c6fbe",
    "darts-tiny": "ea8b840d1ef0435f",
}
_DEFAULTS_2 = {"denoise": "atd-tiny-camera", "dejpeg": "atd-tiny-dejpeg"}


class Call(NamedTuple):
    """What those versions' settings depended on, besides today's."""

    task: str
    model: str | None  # if the user chose one
    resizes: bool
    lossy: bool = False  # of the input


def settings_texts(version: int, settings: Mapping[str, Any], call: Call) -> list[str]:
    """The texts whose digest such a stamp may hold. `settings` has only those that are set."""
    rest = {name: value for name, value in settings.items() if name != "sidecar"}  # which neither version read
    return _version_1(rest, call) if version == 1 else _version_2(rest, call)


def _version_1(rest: dict[str, Any], call: Call) -> list[str]:
    weights, references, scale, model = rest.pop("weights")[0], rest.pop("references"), rest.pop("scale"), call.model
    if model is None:
        alone = f"atd-tiny-photo-x{scale}" if call.lossy else f"atd-tiny-x{scale}"
        model = ("darts-tiny-x4" if references else alone) if call.task == "upscale" else f"atd-tiny-{call.task}"
    running = _WEIGHTS_1.get(model, weights), rest.pop("group_size", None), rest.pop("precision")
    writing = rest.pop("size"), rest.pop("format"), rest.pop("quality", None), rest.pop("strip", False)
    values = (*running, rest.pop("tile", 384)), (references, rest.pop("match_map", False), *writing)
    return [] if rest else [repr(values)]  # what is left did not exist


def _version_2(rest: dict[str, Any], call: Call) -> list[str]:
    model = call.model or _DEFAULTS_2.get(call.task, "atd-general")
    if not (model == "atd-general" and call.resizes):
        del rest["scale"]
    own = _WEIGHTS_2.get(model, rest["weights"][0])
    beside = [f"{own} {_WEIGHTS_2[name]}" for name in ("atd-general", "darts-tiny") if rest["references"]]
    return [json.dumps(rest | {"weights": weights}, sort_keys=True) for weights in (own, *beside)]
