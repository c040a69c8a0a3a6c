"""Tries models and strengths on a crop, and lays the results beside the input."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from redetail.batch.options import Options, PathLike
from redetail.batch.restorer import Restorer, Work
from redetail.errors import require
from redetail.imaging.picture import Picture
from redetail.imaging.read import open_reel
from redetail.ops.pixels import Pixels, to_pixels, to_tensor, with_channels
from redetail.ops.resize import resize
from redetail.restore.tiles import Place

PANEL = 384  # the side of each result
MOST_PANELS, COLUMNS = 24, 4
_LABEL, _GAP = 26, 6


def preview(
    input: PathLike,
    options: Options | None = None,
    *,
    models: Sequence[PathLike] = (),
    strengths: Sequence[float] = (),
    at: tuple[int, int] | None = None,
) -> Pixels:
    """A labelled 8-bit RGB sheet: a crop of the input, then what each model makes of it at each strength, at 100%.

    Args:
        models: By default, the one that `options` would use.
        strengths: By default 0, 0.5 and 1 for one model, and 1 for several.
        at: The crop's middle, as (x, y) in the input. By default, the most detailed place near the picture's middle.
    """
    return preview_photo(Path(input), options or Options(), models, strengths, at).pixels


def preview_photo(
    path: Path, options: Options, names: Sequence[PathLike], strengths: Sequence[float], at: tuple[int, int] | None
) -> Picture:
    require(not options.ref, "a preview takes no reference")
    strengths = strengths or ((1.0,) if len(names) > 1 else (0.0, 0.5, 1.0))
    require(max(1, len(names)) * len(strengths) < MOST_PANELS, f"a sheet holds at most {MOST_PANELS} pictures")
    restorers: list[tuple[str, Restorer]] = []
    for name in names or [options.model]:  # type: ignore[list-item]
        for strength in strengths:
            restorer = Restorer(replace(options, model=name, strength=strength))
            options = replace(options, scale=restorer.model.scale)  # all panels have the first one's
            repeats = [Path(other).name for other in names].count(restorer.model.name) > 1
            restorers.append((f"{name if repeats else restorer.model.name}, strength {strength:g}", restorer))

    photo, scale = open_reel(path, options.max_pixels).first(), options.scale or 1
    part = _detailed_part(photo.colour, PANEL // scale, at)
    plain = photo.pixels[part]
    plain = to_pixels(resize(to_tensor(plain), len(plain) * scale, plain.shape[1] * scale))
    panels = [("input" if scale == 1 else "input, bicubic", plain)]
    panels += [(label, previewed(restorer.start(photo), part)) for label, restorer in restorers]
    # A grey profile does not fit an RGB sheet.
    return Picture(_sheet(panels), photo.space) if photo.colour.shape[2] == 3 else Picture(_sheet(panels))


def previewed(work: Work, part: Place) -> Pixels:
    """The very pixels that the whole result has there."""
    return np.concatenate(list(work.strips(part)))


def part_around(x: float, y: float, side: int, height: int, width: int, grid: int = 1) -> Place:
    top, left = (
        max(0, min(size - side + grid - 1, round(middle) - side // 2)) // grid * grid
        for middle, size in ((y, height), (x, width))
    )
    return slice(top, min(height, top + side)), slice(left, min(width, left + side))


def _detailed_part(colour: Pixels, side: int, at: tuple[int, int] | None) -> Place:
    height, width, _ = colour.shape
    if at:
        require(
            0 <= at[0] < width and 0 <= at[1] < height, f"{at[0]},{at[1]} lies outside the {width}×{height} picture"
        )
        return part_around(*at, side, height, width)
    shares = (0.5, 0.4, 0.6, 0.3, 0.7)
    crops = [part_around(width * across, height * down, side, height, width) for down in shares for across in shares]
    return max(crops, key=lambda crop: float(np.abs(np.diff(colour[crop][::2, ::2].astype(np.float32), axis=0)).sum()))


def _sheet(panels: list[tuple[str, Pixels]]) -> Pixels:
    height = panels[0][1].shape[0] + _LABEL + _GAP
    rows, columns = -(-len(panels) // COLUMNS), min(COLUMNS, len(panels))
    sheet = Image.new("RGB", (columns * (PANEL + _GAP) - _GAP, rows * height - _GAP), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(15)
    for index, (label, pixels) in enumerate(panels):
        left, top = index % COLUMNS * (PANEL + _GAP), index // COLUMNS * height
        text = " ".join(label.split())
        while pen.textlength(text, font) > PANEL - 8:
            text = "..." + text[4:]
        pen.text((left + 4, top + 4), text, "black", font)
        image = to_tensor(pixels)
        if len(image) in (2, 4):
            image = 1 + (image[:-1] - 1) * image[-1:]  # on white
        sheet.paste(Image.fromarray(to_pixels(with_channels(image, 3))), (left, top + _LABEL))
    return np.array(sheet)
