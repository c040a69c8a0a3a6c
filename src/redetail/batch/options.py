"""What to do to each file."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from redetail.batch.sizes import Sizing
from redetail.errors import require
from redetail.imaging.formats import output_format
from redetail.imaging.picture import MAX_PIXELS
from redetail.tasks import find_task

if TYPE_CHECKING:
    from redetail.restore.model import Model

PathLike = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Options:
    """Each field is the command's flag of the same name. None leaves the choice to redetail."""

    task: str = "upscale"  # or "restore", "denoise" or "dejpeg"
    model: "PathLike | Model | None" = None
    fast: bool = False
    scale: int | None = None
    ref: Sequence[PathLike] = ()  # photos, or folders of them
    match_map: bool = False
    strength: float = 1.0
    wrap: bool = False
    alpha: str = "transparency"  # or "data", for a fourth channel such as gloss or height
    dust: bool = False
    dust_map: bool = False
    mask: PathLike | None = None  # white where there is dust; it takes the place of what `dust` would find
    unfade: bool = False
    outscale: float | None = None
    width: int | str | None = None  # pixels, or text such as "15cm"
    height: int | str | None = None
    paper: str | None = None  # such as "10x15cm" or "A4"
    dpi: float | None = None
    skip_larger: bool = False
    suffix: str | None = None
    format: str | None = None
    quality: int | None = None
    strip: bool = False
    keep_dates: bool = False
    overwrite: bool = False
    in_place: bool = False
    copy_others: bool = False
    max_pixels: int = MAX_PIXELS
    device: str = "auto"
    precision: str = "auto"
    engine: str = "auto"
    tile: int | None = None
    group_size: int | None = None
    guards: bool = True

    def __post_init__(self) -> None:
        self._check_treatment()
        self._check_output()

    def _check_treatment(self) -> None:
        task = find_task(self.task)
        for name in ("scale", "max_pixels", "group_size"):
            require((value := getattr(self, name)) is None or value > 0, f"{name} must be above 0, not {value}")
        require(task.fast_model or not self.fast, f"{self.task} has no fast model")
        require(not (self.fast and self.model), "--fast chooses the model, so give it or -m, not both")
        if not isinstance(self.model, str | os.PathLike | None):
            require(hasattr(self.model, "card"), "model must be a name, a path, or what redetail.load gives")
            is_plain = {self.device, self.precision, self.engine} == {"auto"} and self.guards and not self.group_size
            require(is_plain, "with a loaded model, give device, precision, engine, group_size and guards to load")
        require(not isinstance(self.ref, str | os.PathLike), "ref must be a list of paths")
        require(task.takes_references or not self.ref, f"{self.task} takes no reference")
        require(self.ref or not self.match_map, "a map of matches needs a reference; give one with --ref")
        require(0 <= self.strength <= 1, f"strength must lie in 0..1, not {self.strength}")
        require(not (self.ref and self.wrap), "wrapped edges cannot be used with a reference")
        require(self.alpha in ("transparency", "data"), f"alpha must be transparency or data, not {self.alpha!r}")
        is_print = self.dust or self.mask or self.unfade
        require(task.mends_prints or not is_print, f"{self.task} does not mend old prints; use restore or upscale")
        require(self.dust or self.mask or not self.dust_map, "a map of dust needs --dust")
        require(not self.tile or self.tile >= 16, f"tile must be at least 16, or 0 for one piece, not {self.tile}")

    def _check_output(self) -> None:
        require(sizing_of(self).has_box or not self.skip_larger, "--skip-larger needs --width, --height or --paper")
        require(self.quality is None or 1 <= self.quality <= 100, f"quality must lie in 1..100, not {self.quality}")
        require(not {"/", "\\", "\0"} & set(self.suffix or ""), f"a suffix cannot hold a slash: {self.suffix!r}")
        if extension := extension_for(self.format):
            output_format(extension)
        renames = self.suffix or extension or self.copy_others
        remedy = "leave out --suffix, --format and --copy-others"
        require(not (self.in_place and renames), f"--in-place keeps each file's name, format and folder; {remedy}")


def sizing_of(options: Options) -> Sizing:
    return Sizing.parse(options.outscale, options.width, options.height, options.paper, options.dpi)


def extension_for(format: str | None) -> str | None:
    name = (format or "auto").lower().lstrip(".")
    return None if name == "auto" else ".jpg" if name == "jpeg" else f".{name}"
