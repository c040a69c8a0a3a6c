"""Examples for the reference networks, made and aligned once, before the first step."""

import zlib
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.random import RandomState
from torch import Tensor

from redetail.align.matches import Matches
from redetail.align.reference import SCALE, Reference
from redetail.degrade.steps import reduce
from redetail.degrade.views import another_view, through_camera
from redetail.networks.darts.config import DARTSConfig
from redetail.networks.darts.paper import middle
from redetail.ops.pixels import Pixels, to_pixels, to_tensor, with_channels
from redetail.train.images import Example, Examples, Source, cached
from redetail.train.observer import Observer
from redetail.train.recipe import Recipe
from redetail.train.samples import seeded

UNRELATED = 0.15  # the share of made-up pairs whose reference shows something else, so that the gate learns to close
EXACT = 0.15  # the share whose reference is only turned and scaled


def with_references(examples: Examples, recipe: Recipe, cache: Path, observer: Observer) -> Examples:
    given = len(examples.training[0].files) > 1

    def prepared(group: list[Example], count: int) -> list[Example]:
        sources = _given(group, recipe) if given else _made_up(group, count, recipe)
        return [cached(source, cache) for source in observer.track(sources, "preparing references")]

    held_out = prepared(examples.held_out, max(1, recipe.views // 20))
    return Examples(prepared(examples.training, recipe.views), held_out, examples.problems)


def _given(examples: list[Example], recipe: Recipe) -> list[Source]:
    def read(example: Example, index: int) -> list[Pixels]:
        images = example.images()
        target = _colour(images[0])
        return _pair(
            target[:, : target.shape[1] // SCALE * SCALE, : target.shape[2] // SCALE * SCALE], images[index], recipe
        )

    return [
        Source(f"{example.name} with reference {index}", str(example.files[index]), partial(read, example, index))
        for example in examples
        for index in range(1, len(example.files))
    ]


def _made_up(examples: list[Example], count: int, recipe: Recipe) -> list[Source]:
    least = SCALE * max(stage.patch for stage in recipe.stages)

    def read(example: Example, number: int) -> list[Pixels]:
        random = seeded(recipe.seed, zlib.crc32(example.name.encode(errors="replace")), number)
        scene, other = _colour(example.images()[0]), _colour(examples[random.randint(len(examples))].images()[0])
        side = min(2 * least, *scene.shape[1:]) // SCALE * SCALE
        return _pair(*_two_views(scene, other, side, random), recipe)

    chosen = [examples[number % len(examples)] for number in range(count)] if examples else []
    return [
        Source(f"{example.name}, view {number}", f"{example.files[0]} {least}", partial(read, example, number))
        for number, example in enumerate(chosen)
    ]


def _two_views(scene: Tensor, other: Tensor, side: int, random: RandomState) -> tuple[Tensor, Pixels]:
    top, left = (random.randint(size - side + 1) for size in scene.shape[1:])
    realism = 0.0 if random.rand() < EXACT else random.uniform(0.15, 1)
    target = through_camera(scene[:, top : top + side, left : left + side], realism, random)
    shown = other if random.rand() < UNRELATED else scene
    centre = torch.tensor([left, top]) + side / 2
    return target, to_pixels(another_view(shown, centre, side * 5 // 4, other, realism, random))


def _pair(target: Tensor, reference: Pixels, recipe: Recipe) -> list[Pixels]:
    """The target, then what its network is given beside the reduced target."""
    assert isinstance(recipe.network, DARTSConfig)
    if recipe.network.base is None:
        return [to_pixels(target), to_pixels(middle(_colour(reference), *target.shape[1:]))]
    small = reduce(target, SCALE)
    warped, confidence = Matches(small, [Reference(reference)]).render(*(slice(0, size) for size in small.shape[1:]))
    return [to_pixels(target), to_pixels(warped, np.uint16), to_pixels(confidence, np.float32)]


def _colour(pixels: Pixels) -> Tensor:
    return with_channels(to_tensor(pixels), 3)
