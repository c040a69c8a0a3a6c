"""Sheets of made-up marks. Each holds one kind, as the share of every pixel that the marks hide."""

from collections.abc import Callable

import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter

from redetail.degrade.steps import log_uniform

SIDE = 256
Points = NDArray[np.float64]  # [count, 2], as x and y


class Pen:
    """Draws on a canvas that is `finer` times as large as the result, in the result's units."""

    def __init__(self, side: int, finer: int) -> None:
        self._canvas, self._finer = Image.new("L", (side * finer,) * 2), finer
        self._draw = ImageDraw.Draw(self._canvas)
        self.opacity = 1.0

    def line(self, points: Points, width: float) -> None:
        whole = max(1, round(width * self._finer))
        self._draw.line(self._placed(points), self._ink(), whole, "curve" if whole > 6 else None)

    def polygon(self, points: Points) -> None:
        self._draw.polygon(self._placed(points), self._ink())

    def disc(self, centre: Points, radius: float | Points) -> None:
        self._draw.ellipse(self._placed(np.stack([centre - radius, centre + radius])), self._ink())

    def coverage(self, blur: float = 0) -> Image.Image:
        image = self._canvas.reduce(self._finer)
        return image.filter(ImageFilter.GaussianBlur(blur)) if blur else image

    def _placed(self, points: Points) -> list[float]:
        return (points * self._finer).flatten().tolist()

    def _ink(self) -> int:
        return round(255 * self.opacity)


def path(start: Points, heading: float, length: float, bend: float, random: RandomState, jitter: float = 0) -> Points:
    """`bend` is how far it turns in all, and `jitter` how far each step strays, both in radians."""
    steps = int(np.clip(length / 3, 4, 40))
    turns = random.randn() + random.randn(steps).cumsum() * 2 / steps**0.5
    angles = heading + turns.cumsum() * bend / steps + random.randn(steps) * jitter
    return start + np.stack([np.cos(angles), np.sin(angles)], 1).cumsum(0) * length / steps


def _anywhere(length: float, bend: float, random: RandomState, jitter: float = 0) -> Points:
    heading = random.uniform(0, 7) if random.rand() < 0.75 else random.randint(4) * np.pi / 2 + random.normal(0, 0.03)
    points = path(np.zeros(2), heading, length, bend, random, jitter)
    return points - points.mean(0) + random.uniform(0, SIDE, 2)


def _speck(pen: Pen, size: float, random: RandomState) -> None:
    centre, radius = random.uniform(0, SIDE, 2), size * log_uniform((0.4, 2.4), random)
    if random.rand() < 0.45:
        pen.disc(centre, radius * (1 if random.rand() < 0.5 else random.uniform(0.6, 1.4, 2)))
        return
    angles = np.sort(random.uniform(0, 2 * np.pi, random.randint(5, 12)))
    outline = np.stack([np.cos(angles), np.sin(angles)], 1) * random.uniform(0.6, 1.5, (len(angles), 1))
    pen.polygon(centre + radius * outline @ (np.eye(2) + random.normal(0, 0.35, (2, 2))))


def _lint(pen: Pen, size: float, random: RandomState) -> None:
    if random.rand() < 0.5:
        _speck(pen, 0.7 * size, random)
    else:
        pen.line(_anywhere(size * log_uniform((3, 25), random), 1.5, random, 0.2), size * random.uniform(0.4, 1.2))


def _hair(pen: Pen, size: float, random: RandomState) -> None:
    points = _anywhere(size * log_uniform((20, 130), random), random.uniform(0.5, 3), random)
    pen.line(points, size * random.uniform(0.5, 1.5))


def _scratch(pen: Pen, size: float, random: RandomState) -> None:
    points = _anywhere(log_uniform((30, 400), random), random.choice([0, 0, 0.1, 0.4]), random)
    width = size * log_uniform((0.6, 2), random)
    if random.rand() < 0.65:
        pen.line(points[[0, -1]] if random.rand() < 0.5 else points, width)
        return
    opacity = pen.opacity
    for piece in range(len(points) - 1):  # the point skipped as it went
        pen.opacity = opacity * np.clip(random.normal(0.8, 0.35), 0, 1)
        pen.line(points[piece : piece + 2], width)


def _crack(pen: Pen, size: float, random: RandomState) -> None:
    """A crease in the emulsion: ragged, of changing width, and with branches."""
    points = _anywhere(log_uniform((30, 300), random), 0.4, random, random.uniform(0.15, 0.6))
    for piece, width in enumerate(size * random.uniform(0.7, 1.8) * random.lognormal(0, 0.4, len(points) - 1)):
        pen.line(points[piece : piece + 2], width)
        if random.rand() < 0.06:
            pen.line(path(points[piece], random.uniform(0, 7), random.uniform(5, 40), 0.5, random, 0.4), width / 2)


# How to draw one mark, and the fewest and most on a sheet.
SPOTS: list[tuple[Callable[[Pen, float, RandomState], None], tuple[int, int]]] = [
    (_speck, (6, 160)), (_speck, (20, 110)), (_lint, (8, 180)),
]  # fmt: skip
LINES = [(_scratch, (2, 12)), (_scratch, (3, 9)), (_hair, (2, 12)), (_crack, (1, 9))]


def sheet(number: int) -> NDArray[np.uint8]:
    """Even numbers hold spots, and odd ones lines."""
    random = RandomState([number, 0])
    kinds = LINES if number % 2 else SPOTS
    draw, counts = kinds[random.randint(len(kinds))]
    size = random.uniform(0.85, 1.4) if random.rand() < 0.7 else log_uniform((1.4, 4.5), random)  # the scan's density
    pen, faintest = Pen(SIDE, 1 if random.rand() < 0.3 else 3), random.choice([1, 1, 0.7, 0.4, 0.25])
    for _ in range(max(1, round(log_uniform(counts, random) / max(1, size - 0.4)))):
        pen.opacity = random.uniform(faintest, 1)
        draw(pen, size, random)
    return np.array(pen.coverage(0 if random.rand() < 0.5 else random.uniform(0.3, 0.8) * size**0.6))
