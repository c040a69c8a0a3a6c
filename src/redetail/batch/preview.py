"""Tries models and strengths on a crop, and lays the results beside the input."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from redetail.batch.options import Options, PathLike
from redetail.batch.plan import photos_in
from redetail.batch.restorer import Restorer, Work
from redetail.batch.sheet import Panel, on_white, sheet
from redetail.errors import InputError, require
from redetail.imaging.folders import is_folder
from redetail.imaging.picture import Picture, Pixels
from redetail.imaging.read import open_reel
from redetail.imaging.spaces import srgb_converter
from redetail.restore.tiles import Place

PANEL, CONTACT_PANEL = 384, 192  # the side of each result, for a photo and for a folder
MOST_PANELS, COLUMNS = 24, 4
MOST_PHOTOS, CONTACT_COLUMNS = 48, 9


def preview(
    input: PathLike,
    options: Options | None = None,
    *,
    models: Sequence[PathLike] = (),
    strengths: Sequence[float] = (),
    at: tuple[int, int] | None = None,
    on_failure: Callable[[InputError], None] = lambda error: warnings.warn(str(error), stacklevel=1),
) -> Pixels:
    """A labelled 8-bit sRGB sheet: a crop of the input, then what each model makes of it at each strength, at 100%.

    A folder gives a contact sheet, with those crops beside a thumbnail of each photo.

    Args:
        models: By default, the one that `options` would use.
        strengths: By default 0, 0.5 and 1 for one model on one photo, and else the strength of `options`.
        at: The crop's middle, as (x, y) in the input. By default, the most detailed place near the picture's middle.
        on_failure: Hears of each photo that a contact sheet leaves out. By default it warns.
    """
    path, options = Path(input), options or Options()
    require(not options.ref, "a preview takes no reference")
    if not is_folder(path):
        strengths = strengths or ((options.strength,) if len(models) > 1 else (0.0, 0.5, 1.0))
        panels, _ = _Trial(options, models, strengths).panels(_first_picture(path, options), PANEL, at)
        return sheet(panels, PANEL, COLUMNS)

    require(not at, "--at is a place in one photo; leave it out for a folder")
    photos, panels = photos_in(path, "images"), []
    trial = _Trial(options, models, strengths or (options.strength,))
    for index in np.linspace(0, len(photos) - 1, min(len(photos), MOST_PHOTOS)).round().astype(int):
        try:
            picture = _first_picture(photos[index], options)
            crops, part = trial.panels(picture, CONTACT_PANEL, None)
            panels += [(str(photos[index].relative_to(path)), _thumbnail(picture, part)), *crops]
        except InputError as error:
            on_failure(error)
    if not panels:
        raise InputError(f"{path}: none of its images could be previewed")
    each = len(trial.restorers) + 2
    return sheet(panels, CONTACT_PANEL, max(1, CONTACT_COLUMNS // each) * each)


class _Trial:
    """Each model at each strength."""

    def __init__(self, options: Options, names: Sequence[PathLike], strengths: Sequence[float]) -> None:
        require(max(1, len(names)) * len(strengths) < MOST_PANELS, f"a sheet holds at most {MOST_PANELS} pictures")
        require(not (names and options.fast), "--fast chooses the model; to compare it with others, give -m atd-fast")
        self._mender = Restorer(replace(options, model=names[0]) if names else options)
        self._scale = self._mender.model.scale  # all panels have the first one's
        plain = replace(options, scale=self._scale, dust=False, dust_map=False, mask=None, unfade=False)
        self.restorers: list[tuple[str, Restorer]] = []
        for chosen in [replace(plain, model=name) for name in names] or [plain]:
            for strength in strengths:
                restorer = Restorer(replace(chosen, strength=strength))
                repeats = [Path(other).name for other in names].count(restorer.model.name) > 1
                self.restorers.append(
                    (f"{chosen.model if repeats else restorer.model.name}, strength {strength:g}", restorer)
                )

    def panels(self, picture: Picture, side: int, at: tuple[int, int] | None) -> tuple[list[Panel], Place]:
        part, in_srgb = _detailed_part(picture.colour, side // self._scale, at), srgb_converter(picture)

        def shown(pixels: Pixels) -> Image.Image:
            return on_white(replace(picture, pixels=in_srgb(pixels)))

        plain, (mended, _) = shown(picture.pixels[part]), self._mender.mended(picture)
        plain = plain.resize((plain.width * self._scale, plain.height * self._scale), Image.Resampling.BICUBIC)
        results = [(label, shown(previewed(restorer.start(mended), part))) for label, restorer in self.restorers]
        return [("input" if self._scale == 1 else "input, bicubic", plain), *results], part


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


def _first_picture(path: Path, options: Options) -> Picture:
    return open_reel(path, options.max_pixels).first()


def _thumbnail(picture: Picture, part: Place) -> Image.Image:
    """With a frame round the part."""
    step = max(1, max(picture.size) // (4 * CONTACT_PANEL))
    image = on_white(replace(picture, pixels=srgb_converter(picture)(picture.pixels[::step, ::step])))
    image.thumbnail((CONTACT_PANEL, CONTACT_PANEL))
    corners = np.multiply((part[1].start, part[0].start, part[1].stop, part[0].stop), image.width / picture.size[0])
    ImageDraw.Draw(image).rectangle(corners.tolist(), outline="red")
    return image
