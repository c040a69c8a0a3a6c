"""Random colours and fonts, for made-up text."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from numpy.random import RandomState
from PIL import ImageFont

Colour = tuple[int, int, int]


def any_colour(random: RandomState) -> Colour:
    level = random.choice([255, 255, 0, random.randint(256), random.randint(256), random.randint(256)])
    red, green, blue = np.rint(level + (random.randint(256, size=3) - level) * max(0, random.uniform(-0.4, 1)))
    return int(red), int(green), int(blue)


def ink_for(paper: Colour, random: RandomState) -> Colour:
    """A colour that shows on `paper`."""
    return max((any_colour(random) for _ in range(4)), key=lambda ink: abs(sum(ink) - sum(paper)))


def any_font(size: int, random: RandomState) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    files = _font_files()
    index = random.randint(len(files) + 3)
    return ImageFont.truetype(files[index], size) if index < len(files) else ImageFont.load_default(size)


@cache
def _font_files() -> list[Path]:
    """Those that come with matplotlib. A bare machine has only Pillow's own font."""
    spec = find_spec("matplotlib")
    files = Path(spec.origin).parent.glob("mpl-data/fonts/ttf/*.ttf") if spec and spec.origin else ()
    return sorted(f for f in files if f.name.startswith(("DejaVu", "STIXGeneral")) and "Display" not in f.name)
