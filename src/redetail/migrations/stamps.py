"""What a stamp of version 1 says of a call's settings. None of this may change."""

from collections.abc import Mapping

# The models that were bundled then. Today's differ, but that is no change to the user's call.
_WEIGHTS = {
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


def settings_text(settings: Mapping[str, object], model: object, task: str, scale: int, lossy: bool) -> str | None:
    """The text whose digest it holds, from the settings that are set. None if one of them did not exist."""
    rest = dict(settings)
    weights, references = rest.pop("weights"), rest.pop("references")
    rest.pop("scale", None)  # it followed from the size then
    if model is None:
        enlarger = "darts-tiny-x4" if references else f"atd-tiny-photo-x{scale}" if lossy else f"atd-tiny-x{scale}"
        model = enlarger if task == "upscale" else f"atd-tiny-{task}"
    running = _WEIGHTS.get(str(model), weights), rest.pop("group_size", None), rest.pop("precision")
    writing = rest.pop("size"), rest.pop("format"), rest.pop("quality", None), rest.pop("strip", False)
    values = (*running, rest.pop("tile", 384)), (references, rest.pop("match_map", False), *writing)
    return None if rest else repr(values)
