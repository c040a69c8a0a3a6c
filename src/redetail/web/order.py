"""What the page asks to have made of a photo."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from redetail.batch.options import Options
from redetail.errors import require
from redetail.tasks import TASKS, find_task
from redetail.web.masks import Stroke
from redetail.web.menus import Menus
from redetail.web.names import Id

MOST_REFERENCES = 8

TaskName = Annotated[str, AfterValidator(lambda name: find_task(name).name)]
Typed = Annotated[str, Field(max_length=40)]  # as the user has it so far, which may be no setting yet


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    task: TaskName = "upscale"
    scale: Annotated[int, Field(ge=1, le=8)] = 4
    fast: bool = False
    model: str = ""  # empty leaves the choice to redetail
    strength: Annotated[float, Field(ge=0, le=1)] = 1.0
    dust: bool = False
    unfade: bool = False
    format: Typed = "auto"
    exact: bool = False  # whether the next four are shown
    width: Typed = ""
    height: Typed = ""
    unit: Literal["px", "cm", "mm", "in"] = "px"
    dpi: Typed = ""

    def as_shown(self) -> "Settings":
        """Those that the page hides do nothing. `shownFields` in page/fields.js is the other half of this rule."""
        task = TASKS[self.task]
        is_hidden = {
            "fast": not task.fast_model,
            "model": self.fast and task.fast_model,
            **dict.fromkeys(("dust", "unfade"), not task.mends_prints),
            **dict.fromkeys(("width", "height", "unit", "dpi"), not self.exact),
        }
        usual = {name: Settings.model_fields[name].default for name, hidden in is_hidden.items() if hidden}
        return self.model_copy(update=usual | {"exact": False, "scale": self.scale if task.enlarges else 1})


@dataclass(frozen=True)
class Order:
    """Two that are equal give the same file. What the page does not show is no part of one."""

    settings: Settings
    references: tuple[Id, ...]
    strokes: tuple[Stroke, ...]

    @classmethod
    def of(cls, settings: Settings, references: tuple[Id, ...], strokes: tuple[Stroke, ...]) -> "Order":
        shown = settings.as_shown()
        return cls(shown, references if TASKS[shown.task].takes_references else (), strokes if shown.dust else ())

    def options(self, menus: Menus) -> Options:
        """Raises `UsageError` if it cannot be made."""
        settings = self.settings
        require(
            len(self.references) <= MOST_REFERENCES, f"a photo takes at most {MOST_REFERENCES} references; remove some"
        )
        numbers = {name: getattr(settings, name).strip() for name in ("width", "height", "dpi")}
        for name, text in numbers.items():
            is_whole = name != "dpi" and settings.unit == "px"
            kind, pattern = (
                ("a whole number of pixels", r"\d*") if is_whole else ("a number", r"(\d*[.,]?\d+|\d+[.,])?")
            )
            require(re.fullmatch(pattern, text), f"the {name} must be {kind}, not {text!r}")
        width, height, dpi = (text.rstrip(".,") for text in numbers.values())
        return menus.options(
            **settings.model_dump(exclude={"exact", "unit", *numbers}),
            width=width + settings.unit if width else None,
            height=height + settings.unit if height else None,
            dpi=float(dpi.replace(",", ".")) if dpi else None,
        )

    @property
    def tags(self) -> str:
        """For a file's name: all that is not as it is by default."""
        settings, count = self.settings, len(self.references)
        sides = {"w": settings.width.strip(), "h": settings.height.strip()}
        tags = [
            f"{round(100 * settings.strength)}pct" if settings.strength < 1 else "",
            f"{count}ref" if count else "",
            *(name for name in ("fast", "dust", "unfade") if getattr(settings, name)),
            settings.model.partition(".")[0][:30],
            *(f"{side}{text[:10]}{settings.unit.removesuffix('px')}" for side, text in sides.items() if text),
            f"{settings.dpi.strip()[:8]}dpi" if settings.dpi else "",
        ]
        return "".join(f"_{tag}" for tag in tags if tag)
