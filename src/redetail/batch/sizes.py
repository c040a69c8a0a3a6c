"""How large an output is."""

import re
from pathlib import Path

from redetail.errors import InputError, UsageError
from redetail.imaging.photo import MAX_PIXELS

Size = tuple[int, int]  # width and height

PRINT_DPI = 300
_INCHES = {"in": 1, "cm": 1 / 2.54, "mm": 1 / 25.4}


def parse_length(name: str, length: int | str | None, dpi: float | None) -> tuple[int | None, bool]:
    """A width or height in pixels, and whether it was given for print."""
    if not isinstance(length, str):
        return length, False
    found = re.fullmatch(r"\s*(?:(-?\d{1,15})\s*(?:px)?|(\d{0,9}[.,]?\d{1,9})\s*(cm|mm|in))\s*", length, re.IGNORECASE)
    if not found:
        raise UsageError(f"{name} must be pixels, or a length such as 15cm, 150mm or 6in, not {length!r}")
    if found[1]:
        return int(found[1]), False
    if re.search(r",\d{3}$", found[2]):
        raise UsageError(f"the comma in {length!r} may mean thousands or decimals; write {name} without it")
    return round(float(found[2].replace(",", ".")) * _INCHES[found[3].lower()] * (dpi or PRINT_DPI)), True


def final_size(size: Size, scale: int, outscale: float | None, box: tuple[int | None, int | None]) -> Size:
    """With both a width and a height in `box`, the picture fits inside them."""
    factor = outscale or min((wanted / own for wanted, own in zip(box, size, strict=True) if wanted), default=scale)
    return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))


def check_resampling(path: Path, size: Size, scale: int, final: Size, max_pixels: int) -> None:
    """The limit on an input bounds what the model makes of it, but not what that is stretched to."""
    limit = max(max_pixels, MAX_PIXELS)
    if final[0] * final[1] > max(limit, size[0] * size[1] * scale**2):
        cause = f"it would be stretched to {final[0]:,}×{final[1]:,}, over the limit of {limit:,} pixels"
        raise InputError(f"{path}: {cause}; --max-pixels raises it")
