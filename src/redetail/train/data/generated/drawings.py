"""Made-up training pictures of what photos lack: text, line art, screenshots and flat shapes."""

import string
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import RandomState
from PIL import Image, ImageDraw

from redetail.degrade.lettering import any_colour, any_font, ink_for
from redetail.ops.pixels import Pixels
from redetail.train.data.images import Source

SIDE = 480
FINER = 3  # they are drawn this much larger and then reduced, for smooth edges
CANVAS = SIDE * FINER
GRID = 12 * FINER  # an edge on this grid falls between two pixels at every scale, as a screenshot's edges do

Pen = ImageDraw.ImageDraw


def drawings(count: int) -> list[Source]:
    return [Source(f"drawing {number}", "1", partial(_draw, number)) for number in range(count)]


def _draw(number: int) -> list[Pixels]:
    random = RandomState(number)
    kinds: list[Callable[[Pen, RandomState], None]] = [_page, _line_art, _screenshot, _shapes, _patterns]
    kind = kinds[number % len(kinds)]
    canvas = Image.new("RGB", (CANVAS, CANVAS), any_colour(random))
    kind(ImageDraw.Draw(canvas), random)
    if kind is not _screenshot and random.rand() < 0.5:
        canvas = canvas.rotate(random.normal(0, 12), Image.Resampling.BILINEAR, fillcolor=any_colour(random))
    picture = np.array(canvas.reduce(FINER))
    if kind is not _screenshot and random.rand() < 0.5:  # uneven light
        light = Image.fromarray(random.uniform(0.6, 1, (4, 4)).astype(np.float32)).resize((SIDE, SIDE))
        picture = (picture * np.array(light).clip(0, 1)[..., None]).round().astype(np.uint8)
    return [picture]


def _page(pen: Pen, random: RandomState) -> None:
    top = 0
    while top < CANVAS:
        size, lines, paper = int(FINER * 22 * 5 ** random.rand() ** 1.5), random.randint(1, 4), any_colour(random)
        pen.rectangle((0, top, CANVAS, CANVAS), paper)
        ink, font = ink_for(paper, random), any_font(size, random)
        for _ in range(lines):
            pen.text((-random.randint(size), top), words(2 * CANVAS // size + 8, random), ink, font)
            top += int(size * 1.2)


def _line_art(pen: Pen, random: RandomState) -> None:
    outline = ink_for((255, 255, 255), random)
    for _ in range(random.randint(12, 30)):
        loop = curve(random, closed=True)
        pen.polygon(loop, any_colour(random))
        pen.line(loop, outline, FINER * random.randint(1, 8), joint="curve")
    for _ in range(random.randint(10, 40)):
        pen.line(curve(random, closed=False), outline, random.randint(FINER, 7 * FINER), joint="curve")


def _screenshot(pen: Pen, random: RandomState) -> None:
    for _ in range(45):
        (left, top), (width, height) = random.randint(-3, CANVAS // GRID, 2) * GRID, random.randint(2, 20, 2) * GRID
        fill, box = any_colour(random), (left, top, left + width - 1, top + height // GRID // 2 * GRID + GRID - 1)
        border = FINER * random.choice([0, 0, 2, 3, 4, 12])
        pen.rounded_rectangle(box, random.choice([0, 0, GRID // 2, GRID]), fill, ink_for(fill, random), border)
        if random.rand() < 0.7:
            size = FINER * random.randint(22, 52)
            label = words(max(1, 3 * width // 2 // size), random)
            pen.text((left + GRID // 2, top + GRID // 3), label, ink_for(fill, random), any_font(size, random))


def _shapes(pen: Pen, random: RandomState) -> None:
    for radius in sorted(FINER * 5 * 30 ** random.rand(random.randint(80, 260)) ** 2)[::-1]:
        x, y = random.uniform(0, CANVAS, 2)
        if random.rand() < 0.4:
            pen.circle((x, y), radius, any_colour(random))
        else:
            pen.regular_polygon((x, y, radius), random.randint(3, 7), random.uniform(0, 360), any_colour(random))


def _patterns(pen: Pen, random: RandomState) -> None:
    """Stripes and lattices in perspective, as on buildings."""
    for _ in range(14):
        square = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) + random.normal(0, 0.25, (4, 2))
        corners = random.uniform(0, CANVAS, 2) + square * random.uniform(0.1, 0.3) * CANVAS
        wall = any_colour(random)
        pen.polygon(corners.flatten().tolist(), wall)
        for turn in range(random.randint(1, 3)):
            a, b, c, d = np.roll(corners, turn, 0)
            ink, count = ink_for(wall, random), random.randint(6, 26)
            thickness = max(FINER, int(np.linalg.norm(b - a) / count * random.uniform(0.08, 0.5)))
            for share in np.linspace(0, 1, count):
                pen.line([*(a + share * (b - a)), *(d + share * (c - d))], ink, thickness)


def curve(random: RandomState, closed: bool) -> list[tuple[float, float]]:
    angles = np.linspace(0, 2 * np.pi if closed else random.uniform(0.3, 2), 90)[:, None]
    waves = sum(np.cos(k * angles + random.uniform(0, 7, 2)) * random.rand(2) / k**1.5 for k in range(1, 5))
    points = random.uniform(0, CANVAS, 2) + waves * random.uniform(0.05, 0.4) * CANVAS
    return [(x, y) for x, y in points.tolist()]


def words(length: int, random: RandomState) -> str:
    letters = (
        "etaoinshr" * 4 + string.ascii_lowercase * 2 + string.ascii_uppercase + string.digits + ".,-:&%" + " " * 16
    )
    text = "".join(random.choice(list(letters), length))
    return text.upper() if random.rand() < 0.15 else text
