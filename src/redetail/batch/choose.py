"""Which model a photo gets."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

from redetail.batch.options import PathLike
from redetail.batch.origin import file_digest
from redetail.errors import require
from redetail.imaging.photo import Photo
from redetail.restore.chooser import is_damaged
from redetail.restore.model import Model, check_references
from redetail.weights.card import Task
from redetail.weights.catalogue import default_model
from redetail.weights.locate import locate

_TASKS: dict[str, Task] = {"upscale": "upscale", "denoise": "denoise", "dejpeg": "dejpeg"}


def candidates(task: str, model: PathLike | None, scale: int | None, outscale: float | None, guided: bool) -> list[str]:
    """The models that a call may use. They share one scale, so sizes and names are known before any photo is read."""
    if model is not None:
        return [str(model)]
    if guided:
        return [default_model("reference", scale)]
    enough = next((scale for scale in (2, 3) if scale >= (outscale or 4)), 4)
    return list(dict.fromkeys(default_model(_TASKS[task], scale or enough, damaged) for damaged in (False, True)))


class Models:
    """A call's candidates, each loaded when it is first needed."""

    def __init__(self, names: list[str], load: Callable[[str], Model]) -> None:
        self.names, self.get = names, cache(load)
        self.scale = self.get(names[0]).scale
        self.digest = " ".join(file_digest(locate(name)) for name in names)
        self.label = " or ".join(Path(name).name for name in names)

    def choose(self, photo: Photo) -> str:
        return self.names[-1 if len(self.names) > 1 and is_damaged(photo.pixels) else 0]

    def check(self, task: str, scale: int | None, references: int) -> None:
        model = self.get(self.names[0])
        if task == "upscale":
            remedy = "use it with `redetail denoise` or `redetail dejpeg`"
            require(model.scale > 1, f"{model.name} keeps the size; {remedy}")
        else:
            require(model.scale == 1, f"{model.name} enlarges ×{model.scale}; use it with `redetail upscale`")
        require(
            scale in (None, model.scale),
            f"{model.name} enlarges ×{model.scale}, not ×{scale}; choose another model, or use --outscale",
        )
        check_references(model, references)
