"""What to do to each file."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass

from redetail.batch.sizes import PRINT_DPI, parse_length
from redetail.errors import require
from redetail.imaging.formats import output_format
from redetail.imaging.photo import MAX_PIXELS
from redetail.tasks import find_task

PathLike = str | os.PathLike[str]
LONGEST_SIDE = 250_000


@dataclass(frozen=True, kw_only=True)
class Options:
    """Each field is the command's flag of the same name. None leaves the choice to redetail."""

    task: str = "upscale"  # or "restore", "denoise" or "dejpeg"
    model: PathLike | None = None
    scale: int | None = None
    ref: Sequence[PathLike] = ()  # photos, or folders of them
    match_map: bool = False
    strength: float = 1.0
    wrap: bool = False
    outscale: float | None = None
    width: int | str | None = None  # pixels, or text such as "15cm"
    height: int | str | None = None
    dpi: float | None = None
    suffix: str | None = None
    format: str | None = None
    quality: int | None = None
    strip: bool = False
    keep_dates: bool = False
    overwrite: bool = False
    max_pixels: int = MAX_PIXELS
    device: str = "auto"
    precision: str = "auto"
    engine: str = "auto"
    tile: int | None = None
    group_size: int | None = None
    guards: bool = True

    def __post_init__(self) -> None:
        task = find_task(self.task)
        require(self.dpi is None or 1 <= self.dpi <= 65_535, f"dpi must lie in 1..65,535, not {self.dpi}")
        numbers = {name: getattr(self, name) for name in ("scale", "outscale", "max_pixels", "group_size")}
        for name, value in (numbers | dict(zip(("width", "height"), box_of(self), strict=True))).items():
            require(value is None or 0 < value < math.inf, f"{name} must be above 0, not {value}")
        require((self.outscale or 0) <= 100, f"outscale must be at most 100, not {self.outscale}")
        side = min(filter(None, box_of(self)), default=0)  # the picture fits inside the two
        require(side <= LONGEST_SIDE, f"a width or height must be at most {LONGEST_SIDE:,}, not {side:,}")
        require(not (self.outscale and (self.width or self.height)), "give outscale, or a width and height, not both")
        require(self.quality is None or 1 <= self.quality <= 100, f"quality must lie in 1..100, not {self.quality}")
        require(not {"/", "\\", "\0"} & set(self.suffix or ""), f"a suffix cannot hold a slash: {self.suffix!r}")
        require(not isinstance(self.ref, str | os.PathLike), "ref must be a list of paths")
        require(task.takes_references or not self.ref, f"{self.task} takes no reference")
        require(self.ref or not self.match_map, "a map of matches needs a reference; give one with --ref")
        require(0 <= self.strength <= 1, f"strength must lie in 0..1, not {self.strength}")
        require(not (self.ref and self.wrap), "wrapped edges cannot be used with a reference")
        require(not self.tile or self.tile >= 16, f"tile must be at least 16, or 0 for one piece, not {self.tile}")
        if extension := extension_for(self.format):
            output_format(extension)


def box_of(options: Options) -> tuple[int | None, int | None]:
    """The width and height, in pixels."""
    return parse_length("width", options.width, options.dpi)[0], parse_length("height", options.height, options.dpi)[0]


def density_of(options: Options) -> float | None:
    for_print = any(parse_length("", length, None)[1] for length in (options.width, options.height))
    return options.dpi or (PRINT_DPI if for_print else None)


def extension_for(format: str | None) -> str | None:
    name = (format or "auto").lower().lstrip(".")
    return None if name == "auto" else ".jpg" if name == "jpeg" else f".{name}"
