"""Made-up training pictures of what is smooth, dark or hard-edged: all that a network is tempted to give a texture."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from redetail.degrade.lettering import any_colour, any_font
from redetail.degrade.steps import log_uniform
from redetail.ops.pixels import Pixels
from redetail.train.data.generated.drawings import CANVAS, FINER, SIDE, curve, words
from redetail.train.data.images import Source

Levels = NDArray[np.floating]  # HWC, in 0..255


def graphics(count: int) -> list[Source]:
    """Each is named after its kind, as in "graphic 7, stars"."""
    names = list(_KINDS)
    chosen = ((number, names[number % len(names)]) for number in range(count))
    return [Source(f"graphic {number}, {kind}", "1", partial(_draw, number, kind)) for number, kind in chosen]


def _draw(number: int, kind: str) -> list[Pixels]:
    levels = np.broadcast_to(_KINDS[kind](RandomState([number, 2])), (SIDE, SIDE, 3))
    return [levels.clip(0, 255).round().astype(np.uint8)]


def _flat(random: RandomState) -> Levels:
    """Large fields of any colour, the most saturated included."""
    colours = random.uniform(-80, 335, (3, 3, 3)).clip(0, 255)
    colours = np.where(random.rand(3, 3, 1) < 0.3, colours[..., :1], colours)
    rows, columns = (np.searchsorted(np.sort(random.randint(SIDE, size=2)), np.arange(SIDE)) for _ in range(2))
    return colours[rows][:, columns]


def _sky(random: RandomState) -> Levels:
    base = random.uniform(20, 235, 3)
    return base + _waves(random.randint(2, 5), random) * random.normal(1, 0.5, 3) * log_uniform((8, 60), random)


def _stars(random: RandomState) -> Levels:
    sky = log_uniform((3, 45), random) * random.uniform(0.6, 1.3, 3) * (1 + 0.2 * _waves(3, random))
    line, size = np.arange(SIDE)[:, None], random.uniform(1.2, 3.5)
    count = round(log_uniform((80, 700), random))
    widths, peaks = size * random.uniform(0.8, 1.3, count), 12 * 30 ** random.rand(count) ** 1.5
    rows, columns = (np.exp(-0.5 * ((line - random.uniform(0, SIDE, count)) / widths) ** 2) for _ in range(2))
    return sky + np.stack([(rows * peaks * random.uniform(0.8, 1.1, count)) @ columns.T for _ in range(3)], 2)


def _screentone(random: RandomState) -> Levels:
    """The dots and hatching of a printed comic, inside inked outlines."""
    y, x = np.mgrid[:SIDE, :SIDE]
    page = np.ones((SIDE, SIDE, 1))
    for _ in range(9):
        angle, pitch = random.choice([np.pi / 4, np.pi / 4, 0, random.uniform(0, np.pi)]), random.uniform(9, 26)
        along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
        wave = np.cos(2 * np.pi * along / pitch) + np.cos(2 * np.pi * across / pitch) * (random.rand() < 0.75)
        tone = random.uniform(-0.6, 0.9) + random.uniform(0, 0.4) * _waves(2, random)
        dots = (0.5 + (wave[..., None] + tone) * pitch / 6).clip(0, 1)
        area, outline = _outlined(random)
        page = (page + (dots - page) * area) * (1 - outline)
    ink, paper = random.uniform(0, 40), random.uniform(215, 290)
    return ink + (min(paper, 255) - ink) * page


def _cartoon(random: RandomState) -> Levels:
    """Flat or softly shaded colour inside dark lines."""
    picture, ink = _sky(random), random.uniform(0, 70, 3)
    for _ in range(random.randint(14, 30)):
        fill = np.array(any_colour(random)) + _waves(3, random) * random.choice([0, 0, 12, 30])
        area, outline = _outlined(random)
        picture = picture + (fill - picture) * area
        picture = picture + (ink - picture) * outline * (random.rand() < 0.75)
    return picture


def _mask(random: RandomState) -> Levels:
    """What an alpha channel holds."""
    mask = _lettering(random, 50, 260)
    for _ in range(random.randint(4, 14)):
        mask = np.abs(mask - _outlined(random)[random.randint(2)])
    return 255 * mask


def _title(random: RandomState) -> Levels:
    """Light on a dark ground."""
    ground = random.choice([0, random.uniform(0, 12), random.uniform(0, 45)]) * random.uniform(0.7, 1.2, 3)
    light = np.maximum(any_colour(random), random.uniform(60, 255))
    return np.asarray(ground + (light - ground) * _lettering(random, 26, 130))


def _print(random: RandomState) -> Levels:
    """Small dark print, with bare paper between the lines."""
    paper = np.minimum(random.uniform(215, 300) + random.normal(0, 4, 3), 255)
    ink = np.array(any_colour(random)) * 0.7 if random.rand() < 0.3 else random.uniform(0, 60)
    return paper + (ink - paper) * _lettering(random, 28, 64)


_KINDS: dict[str, Callable[[RandomState], Levels]] = {
    "flat": _flat, "sky": _sky, "stars": _stars, "screentone": _screentone, "cartoon": _cartoon, "mask": _mask,
    "title": _title, "print": _print,
}  # fmt: skip


def _waves(cells: int, random: RandomState) -> Levels:
    coarse = Image.fromarray(random.randn(cells, cells).astype(np.float32))
    return np.array(coarse.resize((SIDE, SIDE), Image.Resampling.BICUBIC))[..., None]


def _coverage(paint: Callable[[ImageDraw.ImageDraw], object]) -> Levels:
    canvas = Image.new("L", (CANVAS, CANVAS))
    paint(ImageDraw.Draw(canvas))
    return np.array(canvas.reduce(FINER), np.float32)[..., None] / 255


def _outlined(random: RandomState) -> tuple[Levels, Levels]:
    loop, width = curve(random, closed=True), FINER * random.randint(2, 9)
    return _coverage(lambda pen: pen.polygon(loop, 255)), _coverage(lambda pen: pen.line(loop, 255, width, "curve"))


def _lettering(random: RandomState, smallest: int, largest: int) -> Levels:
    def write(pen: ImageDraw.ImageDraw) -> None:
        top = 0
        while top < CANVAS:
            size = round(FINER * log_uniform((smallest, largest), random))
            pen.text((-random.randint(size), top), words(2 * CANVAS // size + 4, random), 255, any_font(size, random))
            top += int(size * random.uniform(1.15, 1.9))

    return _coverage(write)
