"""Which model a call gets."""

from dataclasses import dataclass
from pathlib import Path

from redetail.batch.options import Options
from redetail.batch.origin import file_digest
from redetail.errors import require
from redetail.tasks import GENERAL_MODEL, REFERENCE_MODEL, TASKS
from redetail.weights.catalogue import catalogue
from redetail.weights.locate import locate


@dataclass(frozen=True)
class Choice:
    location: str
    scale: int  # the one that is wanted; a model that lacks it keeps its own

    @classmethod
    def of(cls, options: Options) -> "Choice":
        task = TASKS[options.task]
        sufficient = next((scale for scale in (2, 3) if scale >= (options.outscale or 4)), 4)
        scale = options.scale or (sufficient if task.enlarges else 1)
        if options.model is None and task.enlarges:
            remedy = "choose 2, 3 or 4, and use --outscale for any other factor"
            require(scale in catalogue()[task.model].scales, f"no bundled model enlarges ×{scale}; {remedy}")
        return cls(str(options.model or (options.fast and task.fast_model) or task.model), scale)

    @property
    def name(self) -> str:
        return Path(self.location).name

    @property
    def is_known_to_fit(self) -> bool:
        """Whether the catalogue says that it works alone at this scale, so that it need not be loaded to find out."""
        entry = catalogue().get(self.location)
        return bool(entry and not entry.url and entry.card.task != "reference" and self.scale in entry.scales)

    def digest(self, blends: bool, calls_blender: bool) -> str:
        """Of its weights, and of those that work beside it."""
        others = [GENERAL_MODEL] if blends else [REFERENCE_MODEL] if calls_blender else []
        return " ".join(file_digest(locate(name)) for name in [self.location, *others])


def check_scale(name: str, scale: int, options: Options) -> None:
    if TASKS[options.task].enlarges:
        require(scale > 1, f"{name} keeps the size at ×1; use `redetail restore` for that")
    else:
        require(scale == 1, f"{name} enlarges ×{scale}; use it with `redetail upscale`")
    remedy = "choose another model, or use --outscale"
    require(options.scale in (None, scale), f"{name} enlarges ×{scale}, not ×{options.scale}; {remedy}")
