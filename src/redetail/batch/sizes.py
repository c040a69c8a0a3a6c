"""How large an output is."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from redetail.errors import InputError, UsageError, require
from redetail.imaging.picture import MAX_PIXELS, Size

PRINT_DPI = 300
LONGEST_SIDE = 250_000
FAR_STRETCH = 2  # times the size that the model gives
_INCHES = {"in": 1, "cm": 1 / 2.54, "mm": 1 / 25.4}
_NUMBER, _UNIT = r"\d{0,9}[.,]?\d{1,9}", "cm|mm|in"
_PAPERS = {"a3": "297x420mm", "a4": "210x297mm", "a5": "148x210mm", "a6": "105x148mm", "letter": "8.5x11in"}


@dataclass(frozen=True)
class Sizing:
    """What the user asked for. By default, the size that the model gives."""

    factor: float | None = None
    box: tuple[int | None, int | None] = (None, None)  # the picture fits inside this width and height
    turns: bool = False  # the box is upright, and is turned for a picture that is not
    dpi: float | None = None

    @classmethod
    def parse(
        cls, factor: float | None, width: int | str | None, height: int | str | None, paper: str | None,
        dpi: float | None,
    ) -> "Sizing":  # fmt: skip
        require(dpi is None or 1 <= dpi <= 65_535, f"dpi must lie in 1..65,535, not {dpi}")
        ways = factor, width or height, paper
        require(sum(map(bool, ways)) < 2, "give only one of outscale, paper, or a width and height")
        lengths = (("paper", side) for side in _sides(paper)) if paper else (("width", width), ("height", height))
        (across, across_is_length), (down, down_is_length) = (_pixels(name, side, dpi) for name, side in lengths)
        for name, value in {"outscale": factor, "width": across, "height": down}.items():
            require(value is None or 0 < value < math.inf, f"{name} must be above 0, not {value}")
        require((factor or 0) <= 100, f"outscale must be at most 100, not {factor}")
        side = min(filter(None, (across, down)), default=0)
        require(side <= LONGEST_SIDE, f"a width or height must be at most {LONGEST_SIDE:,}, not {side:,}")
        box = (down, across) if paper and down == side else (across, down)
        return cls(factor, box, bool(paper), dpi or (PRINT_DPI if across_is_length or down_is_length else None))

    @property
    def has_box(self) -> bool:
        return any(self.box)

    def final(self, size: Size, scale: int) -> Size:
        factor = self._factor(size) or scale
        return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))

    def is_reached_by(self, size: Size) -> bool:
        return 0 < self._factor(size) <= 1

    def stretch_note(self, size: Size, scale: int) -> str | None:
        if (factor := self._factor(size)) <= FAR_STRETCH * scale:
            return None
        note = f"it was stretched to {factor / scale:.1f} times the size that the model gives, and will look soft"
        if not self.dpi:
            return note
        density = self.dpi / factor
        return f"{note}: its true density is {density * scale:.0f} dpi, from {density:.0f} dpi in the input"

    def _factor(self, size: Size) -> float:
        """0 if none was asked for."""
        box = self.box[::-1] if self.turns and size[0] > size[1] else self.box
        return self.factor or min((wanted / own for wanted, own in zip(box, size, strict=True) if wanted), default=0)


def check_resampling(path: Path, size: Size, scale: int, final: Size, max_pixels: int) -> None:
    """The limit on an input bounds what the model makes of it, but not what that is stretched to."""
    limit = max(max_pixels, MAX_PIXELS)
    if final[0] * final[1] > max(limit, size[0] * size[1] * scale**2):
        cause = f"it would be stretched to {final[0]:,}×{final[1]:,}, over the limit of {limit:,} pixels"
        raise InputError(f"{path}: {cause}; --max-pixels raises it")


def _sides(paper: str) -> tuple[str, str]:
    text = "".join(paper.lower().split())
    if not (found := re.fullmatch(rf"({_NUMBER})({_UNIT})?[x×]({_NUMBER})({_UNIT})", _PAPERS.get(text, text))):
        raise UsageError(f"paper must be a size such as 10x15cm or 4x6in, or A3 to A6, or Letter, not {paper!r}")
    return found[1] + (found[2] or found[4]), found[3] + found[4]


def _pixels(name: str, length: int | str | None, dpi: float | None) -> tuple[int | None, bool]:
    """A width or height in pixels, and whether it was given for print."""
    if not isinstance(length, str):
        return length, False
    found = re.fullmatch(rf"\s*(?:(-?\d{{1,15}})\s*(?:px)?|({_NUMBER})\s*({_UNIT}))\s*", length, re.IGNORECASE)
    if not found:
        raise UsageError(f"{name} must be pixels, or a length such as 15cm, 150mm or 6in, not {length!r}")
    if found[1]:
        return int(found[1]), False
    if re.search(r",\d{3}$", found[2]):
        raise UsageError(f"the comma in {length!r} may mean thousands or decimals; write {name} without it")
    return round(float(found[2].replace(",", ".")) * _INCHES[found[3].lower()] * (dpi or PRINT_DPI)), True
