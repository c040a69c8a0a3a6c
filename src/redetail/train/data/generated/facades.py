"""Made-up training pictures of buildings. A reduction turns their fine, regular lines into false ones, which a network
learns to undo only from many examples."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import RandomState
from PIL import Image, ImageDraw, ImageFilter

from redetail.degrade.lettering import Colour
from redetail.degrade.steps import log_uniform
from redetail.ops.pixels import Pixels
from redetail.train.data.generated.drawings import CANVAS, FINER, SIDE
from redetail.train.data.images import Source

PERIODS = (8, 70)  # of a wall's pattern, in pixels of the picture

Paint = Callable[[float, float, float, float, Colour], None]  # left, top, right and bottom, as shares of a wall


def facades(count: int) -> list[Source]:
    return [Source(f"facade {number}", "1", partial(_draw, number)) for number in range(count)]


def _draw(number: int) -> list[Pixels]:
    random = RandomState([number, 1])
    canvas = Image.new("RGB", (CANVAS, CANVAS), _building_colour(random))
    for size in sorted(random.uniform(0.25, 0.9, random.randint(7, 11)) * CANVAS, reverse=True):
        _wall(_painter(ImageDraw.Draw(canvas), size, random), size / FINER, random)
    lens = ImageFilter.GaussianBlur(random.uniform(0, 0.6))
    picture = np.array(canvas.resize((SIDE, SIDE), Image.Resampling.LANCZOS).filter(lens))
    # Light, dirt and grain, without which a network could tell these from photos.
    shading = sum(_blotches(cells, random) * random.uniform(0, 0.2) / cells**0.35 for cells in (4, 16, 70, 300))
    return [(picture * np.exp(shading)[..., None]).clip(0, 255).round().astype(np.uint8)]


def _painter(pen: ImageDraw.ImageDraw, size: float, random: RandomState) -> Paint:
    """Paints on a wall that is seen from some angle."""
    middle, vanishing = random.uniform(0.1, 0.9, 2) * CANVAS, random.uniform(-0.7, 0.7, 2) * random.rand(2)
    angle = random.normal(0, 0.08) if random.rand() < 0.5 else random.uniform(0, np.pi)
    angles = angle + np.array([random.normal(0, 0.3), np.pi / 2])
    axes = size * np.column_stack([np.cos(angles), np.sin(angles)])

    def paint(left: float, top: float, right: float, bottom: float, colour: Colour) -> None:
        flat = np.array([[left, top], [right, top], [right, bottom], [left, bottom]]) - 0.5
        pen.polygon((middle + flat @ axes / (1 + flat @ vanishing)[:, None]).flatten().tolist(), colour)

    return paint


def _wall(paint: Paint, side: float, random: RandomState) -> None:
    columns, floors = (max(2, round(side / log_uniform(PERIODS, random))) for _ in range(2))
    paint(0, 0, 1, 1, _building_colour(random))
    if columns * floors < 900 and random.rand() < 0.7:
        glass, variety = np.array(_building_colour(random)), random.uniform(0, 0.4)
        (width, height), stagger = random.uniform(0.4, 0.95, 2), random.choice([0, 0, 0, 0.5])
        for column, floor in np.ndindex(columns, floors):
            left = column + floor % 2 * stagger
            pane = _colour(glass * random.lognormal(0, variety))
            paint(left / columns, floor / floors, (left + width) / columns, (floor + height) / floors, pane)
    for _ in range(random.randint(1, 5)):
        upright, colour = random.rand() < 0.5, _building_colour(random)
        count = columns if upright else floors
        thickness = max(0.4 * count / side, log_uniform((0.04, 0.55), random)) / count
        for start in (np.arange(count) + random.rand()) / count:
            if upright:
                paint(start, 0, start + thickness, 1, colour)
            else:
                paint(0, start, 1, start + thickness, colour)


def _building_colour(random: RandomState) -> Colour:
    warmth, tint = random.normal(0, (0.25, 0.06))
    return _colour(random.uniform(10, 245) * np.exp([warmth, tint, -warmth]))


def _colour(levels: np.ndarray) -> Colour:
    red, green, blue = levels.clip(0, 255)
    return int(red), int(green), int(blue)


def _blotches(cells: int, random: RandomState) -> np.ndarray:
    return np.array(Image.fromarray(random.randn(cells, cells).astype(np.float32)).resize((SIDE, SIDE)))
