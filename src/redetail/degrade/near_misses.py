"""Two versions of a scene that differ in small facts, so that a model learns not to believe a likeness."""

import string

import numpy as np
from numpy.random import RandomState
from PIL import Image, ImageDraw

from redetail.degrade.lettering import any_colour, any_font, ink_for
from redetail.ops.pixels import Pixels

_CHARACTERS = list(string.digits * 3 + string.ascii_letters)


def near_miss(scene: Pixels, scale: int, random: RandomState) -> tuple[Pixels, Pixels]:
    """`scene` is 8-bit RGB. The differences are large enough to show in a reduction by `scale`."""
    versions = Image.fromarray(scene), Image.fromarray(scene)
    for _ in range(random.poisson(6)):
        _move_or_smooth(versions[random.randint(2)], scale, random)
    for _ in range(random.poisson(3)):
        _add_sign(versions, scale, random)
    return np.array(versions[0]), np.array(versions[1])


def _move_or_smooth(picture: Image.Image, scale: int, random: RandomState) -> None:
    """An oval takes what lies beside it, as when a thing has moved, or its mean colour, as when an eye has closed."""
    width, height = (scale * random.uniform(2, 9, 2)).astype(int).tolist()
    left, top = (int(random.randint(side)) for side in picture.size)
    x, y = (np.array([left, top]) + random.normal(0, 3 * scale, 2)).astype(int).tolist()
    patch = picture.crop((x, y, x + width, y + height))
    if random.rand() < 0.4:
        patch = patch.resize((1, 2), Image.Resampling.BOX).resize(patch.size)
    oval = Image.new("L", patch.size)
    ImageDraw.Draw(oval).ellipse((0, 0, width, height), 255)
    picture.paste(patch, (left, top), oval)


def _add_sign(versions: tuple[Image.Image, Image.Image], scale: int, random: RandomState) -> None:
    font, paper = any_font(int(scale * 5 * 3 ** random.rand()), random), any_colour(random)
    ink, text = ink_for(paper, random), random.choice(_CHARACTERS, random.randint(3, 9))
    changed = np.where(random.rand(len(text)) < 0.25, random.choice(_CHARACTERS, len(text)), text)
    places = np.cumsum([0, *(font.getlength(character) + 1 for character in text)])
    left, top = (random.uniform(0.1, 0.7) * side for side in versions[0].size)
    for picture, characters in zip(versions, (text, changed), strict=True):
        pen = ImageDraw.Draw(picture)
        pen.rectangle((left - scale, top, left + places[-1] + scale, top + font.getbbox("Ag")[3] + scale), paper)
        for place, character in zip(places, characters, strict=False):
            pen.text((left + place, top), character, ink, font)
