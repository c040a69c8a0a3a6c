"""What the page asks to have made of a photo."""

import re
from dataclasses import dataclass
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from redetail.batch.options import Options
from redetail.errors import require
from redetail.tasks import TASKS, find_task
from redetail.web.menus import Menus

MOST_REFERENCES = 8

TaskName = Annotated[str, AfterValidator(lambda name: find_task(name).name)]
Typed = Annotated[str, Field(max_length=40)]  # as the user has it so far, which may be no setting yet


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    task: TaskName = "upscale"
    scale: Annotated[int, Field(ge=2, le=8)] = 4
    model: str = ""  # empty leaves the choice to redetail
    strength: Annotated[float, Field(ge=0, le=1)] = 1.0
    format: Typed = "auto"
    width: Typed = ""
    height: Typed = ""
    dpi: Typed = ""


@dataclass(frozen=True)
class Order:
    """Two that are equal give the same file. Settings that the task does not use are no part of one."""

    settings: Settings
    references: tuple[str, ...]  # their ids

    @classmethod
    def of(cls, settings: Settings, references: list[str]) -> "Order":
        task = TASKS[settings.task]
        used = settings if task.enlarges else settings.model_copy(update={"scale": 1})
        return cls(used, tuple(references if task.takes_references else ()))

    def options(self, menus: Menus) -> Options:
        """Raises `UsageError` if it cannot be made."""
        values = self.settings.model_dump()
        require(
            len(self.references) <= MOST_REFERENCES, f"a photo takes at most {MOST_REFERENCES} references; remove some"
        )
        width, height, dpi = (values[name].strip() or None for name in ("width", "height", "dpi"))
        require(not dpi or re.fullmatch(r"\d+(\.\d*)?", dpi), f"dpi must be a number, such as 300, not {dpi!r}")
        values |= {"width": width, "height": height, "dpi": dpi and float(dpi)}
        return menus.options(**values)

    @property
    def tags(self) -> str:
        """For a file's name: all that is not as it is by default."""
        settings, count = self.settings, len(self.references)
        tags = [
            f"{round(100 * settings.strength)}pct" if settings.strength < 1 else "",
            f"{count}ref" if count else "",
            settings.model.partition(".")[0][:30],
            *(
                f"{prefix}{text.strip()[:12]}"
                for prefix, text in {"w": settings.width, "h": settings.height}.items()
                if text
            ),
            f"{settings.dpi.strip()[:8]}dpi" if settings.dpi else "",
        ]
        return "".join(f"_{tag}" for tag in tags if tag)
