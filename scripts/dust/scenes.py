"""Clean pictures to put marks on, with many things in them that look like marks and must stay."""

import string
from pathlib import Path

import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray
from PIL import Image, ImageChops, ImageDraw, ImageFilter

from redetail.degrade.lettering import any_colour, any_font, ink_for
from redetail.degrade.steps import log_uniform
from scripts.dust.marks import Pen, path

SIDE = 192
WITH_LOOKALIKES = 0.3
LETTERS = list(string.ascii_letters + string.digits + 3 * "etaoinshr" + 2 * "ij.,:!-'" + 20 * " ")


def scenes(file: Path, seed: int, count: int) -> NDArray[np.uint8]:
    """[count, SIDE, SIDE, 3]: crops of one picture, from the whole of it to three times its size."""
    random, picture, crops = RandomState([seed, 1]), Image.open(file).convert("RGB"), []
    for _ in range(count):
        side = random.choice([SIDE, log_uniform((SIDE, 800), random), random.uniform(64, SIDE)], p=[0.25, 0.6, 0.15])
        side = min(round(side), *picture.size)
        left, top = (int(random.beta(2, 2) * (length - side)) for length in picture.size)  # faces are near the middle
        crop = picture.resize((SIDE, SIDE), Image.Resampling.LANCZOS, (left, top, left + side, top + side))
        if random.rand() < 0.25:  # so that a few hundred pictures are not learnt by heart
            crop = crop.rotate(90 * random.randint(4))
            crop = Image.merge("RGB", [crop.getchannel(int(band)) for band in random.permutation(3)])
            crop = ImageChops.invert(crop) if random.rand() < 0.3 else crop
        if random.rand() < WITH_LOOKALIKES:
            LOOKALIKES[random.randint(len(LOOKALIKES))](crop, random)
        crops.append(np.array(crop))
    return np.stack(crops)


def _grey(low: float, high: float, random: RandomState) -> tuple[int, ...]:
    return tuple(int(level) for level in (random.uniform(low, high) + random.normal(0, 5, 3)).clip(0, 255))


def _sky(scene: Image.Image, colour: tuple[int, ...], random: RandomState) -> Image.Image:
    """Put a smooth sky behind a skyline, and return where it shows."""
    pen, across = Pen(SIDE, 2), np.linspace(0, SIDE, 25)
    skyline = random.uniform(0.5, 1.5) * SIDE + random.normal(0, random.uniform(1, 10), 25).cumsum()
    pen.polygon(np.array([(0, 0), *zip(across, skyline, strict=True), (SIDE, 0)]))
    shades = (np.array(colour) * random.uniform(0.85, 1.15, (3, 3, 1))).clip(0, 255).astype(np.uint8)
    scene.paste(Image.fromarray(shades).resize(scene.size, Image.Resampling.BICUBIC), mask=(shows := pen.coverage()))
    return shows


def _stars(scene: Image.Image, random: RandomState) -> None:
    """Round points of one size and every brightness, in a dark sky alone."""
    night = log_uniform((3, 60), random) * np.sort(random.uniform(0.5, 1.4, 3))
    shows = _sky(scene, tuple(night), random)
    count, line = round(log_uniform((8, 400), random)), np.arange(SIDE)[:, None]
    peaks = random.uniform(12, 60) * 20 ** random.rand(count) ** 2
    widths = log_uniform((0.45, 1.6), random) * random.uniform(0.85, 1.2, count)
    rows, columns = (np.exp(-0.5 * ((line - random.uniform(0, SIDE, count)) / widths) ** 2) for _ in range(2))
    light = np.stack([(rows * peaks * random.uniform(0.85, 1.1, count)) @ columns.T for _ in range(3)], 2)
    scene.paste(ImageChops.add(scene, Image.fromarray(light.clip(0, 255).astype(np.uint8))), mask=shows)


def _wires(scene: Image.Image, random: RandomState) -> None:
    """They sag side by side across a light sky, and pass behind the skyline."""
    shows, pen = (
        _sky(scene, tuple(random.uniform(130, 230) * np.sort(random.uniform(0.7, 1.2, 3))), random),
        Pen(SIDE, 3),
    )
    across, width = np.linspace(-0.6, 0.6, 30), log_uniform((0.4, 2), random)
    height, slope, sag = random.uniform(0, 0.6), random.normal(0, 0.35), random.uniform(0, 0.4)
    for _ in range(random.randint(1, 7)):
        pen.line(SIDE * np.stack([across + 0.5, height + slope * across - sag * across**2], 1), width)
        height, slope = height + random.uniform(0.02, 0.12), slope + random.normal(0, 0.04)
    if random.rand() < 0.4:  # a mast and its stays
        top = random.uniform(0.1, 0.6, 2) * SIDE
        for lean, thickness in [(0, 3 * width), *((random.normal(0, 0.7), width) for _ in range(3))]:
            pen.line(np.stack([top, top + np.array([lean, 1]) * SIDE]), thickness)
    scene.paste(_grey(10, 90, random), mask=ImageChops.multiply(pen.coverage(random.uniform(0.2, 0.7)), shows))


def _mesh(scene: Image.Image, random: RandomState) -> None:
    """A fence, a net or railings. Unlike scratches, its lines are evenly spaced, and pass behind things."""
    pen, front, width = Pen(SIDE, 3), Pen(SIDE, 2), log_uniform((0.5, 2.2), random)
    pitch, heading = log_uniform((7, 55), random), random.choice([0, np.pi / 2, random.uniform(0, 7)])
    for angle in (heading + np.array([0, random.uniform(1, 2.1)]))[: 1 + (random.rand() < 0.7)]:
        for offset in np.arange(-SIDE, SIDE, pitch * random.uniform(0.8, 1.25)) + random.uniform(0, pitch):
            lean = angle + random.normal(0, 0.01)
            along = np.array([np.cos(lean), np.sin(lean)])
            middle = SIDE / 2 + offset * along[::-1] * [-1, 1]
            pen.line(np.stack([middle - SIDE * along, middle + SIDE * along]), width)
    front.disc(random.uniform(0, SIDE, 2), random.uniform(20, 110, 2))
    shows = ImageChops.subtract(pen.coverage(random.uniform(0.2, 0.9)), front.coverage(0.5))
    scene.paste(_grey(160, 255, random) if random.rand() < 0.6 else _grey(0, 70, random), mask=shows)


def _whiskers(scene: Image.Image, random: RandomState) -> None:
    """They fan out from one place, and taper."""
    pen, root, heading = Pen(SIDE, 3), random.uniform(0.2, 0.8, 2) * SIDE, random.uniform(0, 7)
    length, width = log_uniform((30, 130), random), random.uniform(0.7, 1.8)
    for side in range(random.randint(1, 3)):
        for turn in np.linspace(-0.5, 0.5, random.randint(5, 12)) + side * np.pi:
            angle = heading + turn + random.normal(0, 0.05)
            start = root + np.array([np.cos(angle), np.sin(angle)]) * length / 6 + random.normal(0, 2, 2)
            points = path(start, angle, length * random.uniform(0.6, 1.1), 0.2, random)
            for piece in range(len(points) - 1):
                pen.opacity = 1 - 0.7 * piece / len(points)
                pen.line(points[piece : piece + 2], width * pen.opacity)
    scene.paste(_grey(180, 255, random) if random.rand() < 0.7 else _grey(0, 50, random), mask=pen.coverage(0.4))


def _jewellery(scene: Image.Image, random: RandomState) -> None:
    """Strings of beads, sequins or buttons, each with its shadow and its glint."""
    shadows, beads, glints = (Pen(SIDE, 3) for _ in range(3))
    radius = log_uniform((0.7, 4), random)
    for _ in range(random.randint(1, 4)):
        step, count = radius * log_uniform((2, 6), random), random.randint(6, 45)
        angles = random.uniform(0, 7) + np.arange(count) * random.uniform(0, 4) / count
        string = np.stack([np.cos(angles), np.sin(angles)], 1).cumsum(0) * step
        for centre in string - string.mean(0) + random.uniform(0, SIDE, 2):
            shadows.disc(centre + 0.4 * radius, 1.1 * radius)
            beads.disc(centre, radius)
            glints.opacity = random.uniform(0.4, 1)
            glints.disc(centre - 0.3 * radius, 0.35 * radius)
    for pen, colour in ((shadows, _grey(0, 90, random)), (beads, _grey(110, 240, random)), (glints, (255,) * 3)):
        scene.paste(colour, mask=pen.coverage(0.4))


def _eyes(scene: Image.Image, random: RandomState) -> None:
    """Dark and glossy, as animals have them, with a catchlight in each."""
    whites, irises, lights = (Pen(SIDE, 3) for _ in range(3))
    for _ in range(random.randint(1, 4)):
        centre, radius = random.uniform(0, SIDE, 2), log_uniform((2.5, 14), random)
        glint, size = random.uniform(-0.45, 0.45, 2) * radius, radius * random.uniform(0.12, 0.3, 2)
        apart, has_white = radius * random.normal([9, 0], 1.5), random.rand() < 0.5
        for eye in (centre, centre + apart)[: random.randint(1, 3)]:
            whites.disc(eye, radius * np.array([1.9 if has_white else 1.2, 1.1]))
            irises.disc(eye, radius)
            lights.disc(eye + glint, size)
    for pen, (low, high) in ((whites, (80, 210)), (irises, (0, 60)), (lights, (190, 270))):
        scene.paste(_grey(low, high, random), mask=pen.coverage(random.uniform(0.2, 0.7)))


def _text(scene: Image.Image, random: RandomState) -> None:
    """A caption over the picture, a sign, or a page; printed, or slanted as by hand."""
    size, paper = round(2 * log_uniform((7, 40), random)), any_colour(random)
    letters, top = Image.new("L", (2 * SIDE,) * 2), random.randint(-size, 3 * SIDE // 2)
    count = random.choice([1, 2, 4, 12])
    lines = "\n".join("".join(random.choice(LETTERS, random.randint(4, 6 + 4 * SIDE // size))) for _ in range(count))
    corner = (random.randint(-size, SIDE), top if count < 12 else 0)
    ImageDraw.Draw(letters).text(corner, lines, 255, any_font(size, random), stroke_width=int(random.rand() < 0.2))
    if random.rand() < 0.4:
        slant = (1, random.uniform(0, 0.5), 0, random.normal(0, 0.15), random.uniform(0.7, 1.2), 0)
        letters = letters.transform(letters.size, Image.Transform.AFFINE, slant, Image.Resampling.BILINEAR)
    letters = letters.reduce(2)
    if random.rand() < 0.55:
        box = letters.filter(ImageFilter.BoxBlur(size / 2)).getbbox()
        scene.paste(paper, box if count < 12 and box else (0, 0, SIDE, SIDE))
    scene.paste(ink_for(paper, random), mask=letters)


def _spots(scene: Image.Image, random: RandomState) -> None:
    """Evenly spread over one part of the picture, as on a dress or an animal's coat."""
    pen, pitch, angle = Pen(SIDE, 3), log_uniform((6, 20), random), random.uniform(0, 7)
    reach, radius = random.uniform(25, 110, 2), pitch * random.uniform(0.08, 0.3)
    lattice = np.mgrid[-110:110:pitch, -110:110:pitch].reshape(2, -1).T
    lattice = lattice[np.square(lattice / reach).sum(1) < 1]
    lattice += random.normal(0, pitch * random.uniform(0, 0.2), lattice.shape)
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    for centre in lattice @ turn + random.uniform(0.2, 0.8, 2) * SIDE:
        pen.opacity = random.uniform(0.7, 1)
        pen.disc(centre, radius * random.uniform(0.8, 1.2, 2))
    scene.paste(_grey(170, 255, random) if random.rand() < 0.6 else _grey(0, 70, random), mask=pen.coverage(0.5))


def _embossed(scene: Image.Image, random: RandomState) -> None:
    """The honeycomb of "silk" paper, which glints in a scanner's light."""
    (y, x), pitch = np.indices((SIDE, SIDE)), log_uniform((3, 14), random)
    angles = random.uniform(0, 7) + np.arange(3) * np.pi / 3
    waves = sum(np.cos((x * np.cos(angle) + y * np.sin(angle)) * 2 * np.pi / pitch) for angle in angles)
    glints = (waves + random.normal(0, 0.4, waves.shape)).clip(0) * log_uniform((3, 22), random)
    scene.paste((255,) * 3, mask=Image.fromarray(glints.astype(np.uint8)))


LOOKALIKES = [*[_stars, _wires, _mesh] * 2, *[_text] * 3, _whiskers, _jewellery, _eyes, _spots, _embossed]
