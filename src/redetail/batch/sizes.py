"""How large an output is."""

from pathlib import Path

from redetail.errors import InputError
from redetail.imaging.photo import MAX_PIXELS

Size = tuple[int, int]  # width and height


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
