"""What redetail can do to a photo. The commands, `Options`, the trainer and the page all read this table."""

from dataclasses import dataclass

from redetail.errors import require

GENERAL_MODEL = "atd-general"
FAST_MODEL = "atd-fast"
REFERENCE_MODEL = "darts-tiny"  # joins any enlarger that is given a sharper photo


@dataclass(frozen=True)
class Task:
    name: str  # of its command
    summary: str
    label: str  # in the page's menu
    suffix: str  # of an output that lies beside its input
    model: str  # the default
    example: str
    enlarges: bool = False
    takes_references: bool = True
    mends_prints: bool = False  # whether it takes `dust` and `unfade`
    fast_model: str | None = None  # what `fast` chooses
    degradations: tuple[str, ...] = ()  # a same-size model that was trained on one of these is for this task


_ROWS = (
    Task(
        "upscale", "Enlarge photos.", "Enlarge", "upscaled", GENERAL_MODEL, "photos/ -o big/ -s 2", enlarges=True,
        mends_prints=True, fast_model=FAST_MODEL,
    ),
    Task(
        "restore", "Sharpen, and remove noise and compression, at the same size.",
        "Sharpen and repair", "restored", GENERAL_MODEL, "soft.jpg", mends_prints=True,
        fast_model=FAST_MODEL,
    ),
    Task(
        "denoise", "Remove the noise of cameras and the grain of film.", "Only remove noise", "denoised",
        "atd-tiny-camera", "night.jpg", degradations=("noise", "camera", "sensor"),
    ),
    Task(
        "dejpeg", "Remove JPEG's blocks and ringing.", "Only repair JPEG damage", "dejpeg",
        "atd-tiny-dejpeg", "old.jpg -o repaired.png", takes_references=False, degradations=("jpeg",),
    ),
)  # fmt: skip
TASKS = {task.name: task for task in _ROWS}


def find_task(name: str) -> Task:
    require(name in TASKS, f"task must be one of {', '.join(TASKS)}, not {name!r}")
    return TASKS[name]
