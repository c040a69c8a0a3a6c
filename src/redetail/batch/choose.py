"""Which model a photo gets."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

from redetail.batch.options import PathLike
from redetail.batch.origin import file_digest
from redetail.errors import require
from redetail.imaging.photo import Photo
from redetail.restore.chooser import is_damaged
from redetail.restore.model import Model, at_scale, check_references, companions
from redetail.weights.card import Task
from redetail.weights.catalogue import default_models
from redetail.weights.locate import locate

_TASKS: dict[str, Task] = {"upscale": "upscale", "denoise": "denoise", "dejpeg": "dejpeg"}


class Models:
    """The models that a call may use, each loaded when it is first needed.

    They share one scale, so sizes and names are known before any photo is read. Making this checks that they suit.
    """

    def __init__(
        self,
        load: Callable[[str], Model],
        task: str,
        model: PathLike | None,
        scale: int | None,
        outscale: float | None = None,
        references: int = 0,
    ) -> None:
        wanted = scale or next((scale for scale in (2, 3) if scale >= (outscale or 4)), 4)
        self.names = default_models(_TASKS[task], wanted) if model is None else [str(model)]
        self.get = cache(lambda name: at_scale(load(name), wanted))
        first = self.get(self.names[0])
        _check(first, task, scale)
        check_references(first, references)
        self.scale = first.scale
        self.digest = " ".join(file_digest(locate(name)) for name in [*self.names, *companions(first, references)])
        self.label = " or ".join(Path(name).name for name in self.names)

    def choose(self, photo: Photo) -> str:
        return self.names[-1 if len(self.names) > 1 and is_damaged(photo.pixels) else 0]


def _check(model: Model, task: str, scale: int | None) -> None:
    if task == "upscale":
        require(model.scale > 1, f"{model.name} keeps the size; use it with `redetail denoise` or `redetail dejpeg`")
    else:
        require(model.scale == 1, f"{model.name} enlarges ×{model.scale}; use it with `redetail upscale`")
    require(
        scale in (None, model.scale),
        f"{model.name} enlarges ×{model.scale}, not ×{scale}; choose another model, or use --outscale",
    )
