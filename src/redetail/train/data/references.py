"""Examples for the reference networks, made and aligned once, before the first step."""

import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from numpy.random import RandomState
from torch import Tensor

from redetail.align.matches import Matches
from redetail.align.reference import Reference
from redetail.degrade.filters import soften
from redetail.degrade.near_misses import near_miss
from redetail.degrade.steps import log_uniform, reduce
from redetail.degrade.views import another_view, through_camera
from redetail.networks.darts.paper import middle
from redetail.ops.pixels import Pixels, to_pixels, to_tensor, with_channels
from redetail.restore.forward import forward
from redetail.restore.guides import blender_inputs
from redetail.restore.model import Loader
from redetail.tasks import GENERAL_MODEL
from redetail.train.data.images import Example, Examples, Source, cached
from redetail.train.data.samples import seeded
from redetail.train.recipe import Recipe
from redetail.train.run.monitor import Observer

UNRELATED = 0.15  # the share of made-up pairs whose reference shows something else, so that the gate learns to close
EXACT = 0.15  # the share whose reference is only turned and scaled

# A blender's pairs
NEAR_MISSES = 0.4
SOFT = 0.18  # the share whose reference has little or no detail to give
CLEAN = 0.4  # the share whose input is a plain reduction; half of these go to the models for clean pictures
SCALES = {2: 0.25, 3: 0.1, 4: 0.65}  # and their shares
_MULTIPLE = 12  # of every scale


def with_references(examples: Examples, recipe: Recipe, cache_folder: Path, observer: Observer) -> Examples:
    given = len(examples.training[0].files) > 1
    enlargers = Loader("cpu")

    def prepared(group: list[Example], count: int) -> list[Example]:
        sources = _given(group, recipe, enlargers) if given else _made_up(group, count, recipe, enlargers)
        return [cached(source, cache_folder) for source in observer.track(sources, "preparing references")]

    held_out = prepared(examples.held_out, max(1, recipe.data.views // 20))
    return Examples(prepared(examples.training, recipe.data.views), held_out, examples.problems)


def _given(examples: list[Example], recipe: Recipe, enlargers: Loader) -> list[Source]:
    def read(example: Example, index: int) -> list[Pixels]:
        images, (_, pair) = example.images(), _MAKERS[recipe.network.kind]
        return pair(_colour(images[0]), images[index], recipe, enlargers, _random_for(example, index, recipe))

    return [
        Source(f"{example.name} with reference {index}", str(example.files[index]), partial(read, example, index))
        for example in examples
        for index in range(1, len(example.files))
    ]


def _made_up(examples: list[Example], count: int, recipe: Recipe, enlargers: Loader) -> list[Source]:
    scale = recipe.network.scale
    least = scale * max(stage.data.patch for stage in recipe.by_stage)
    views, pair = _MAKERS[recipe.network.kind]

    def read(example: Example, number: int) -> list[Pixels]:
        random = _random_for(example, number, recipe)
        scene, other = example.images()[0], examples[random.randint(len(examples))].images()[0]
        side = min(2 * least, *scene.shape[:2]) // scale * scale
        return pair(*views(scene, other, side, random), recipe, enlargers, random)

    chosen = [examples[number % len(examples)] for number in range(count)] if examples else []
    return [
        Source(f"{example.name}, view {number}", f"{example.files[0]} {least}", partial(read, example, number))
        for number, example in enumerate(chosen)
    ]


def _any_views(scene: Pixels, other: Pixels, side: int, random: RandomState) -> tuple[Tensor, Pixels]:
    top, left = (random.randint(size - side + 1) for size in scene.shape[:2])
    target, view_of = _shot(scene, top, left, side, random)
    return target, view_of(other if random.rand() < UNRELATED else scene, other)


def _close_views(scene: Pixels, other: Pixels, side: int, random: RandomState) -> tuple[Tensor, Pixels]:
    """Never of another scene, since such a reference does not get as far as a blender."""
    own, clutter = (_somewhere(image, 3 * side // 2, random) for image in (scene, other))
    own, theirs = near_miss(own, 3, random) if random.rand() < NEAR_MISSES else (own, own)
    top, left = ((size - side) // 2 for size in own.shape[:2])
    target, view_of = _shot(own, top, left, side, random)
    view = view_of(theirs, clutter)
    if random.rand() < SOFT:
        view = to_pixels(soften(to_tensor(view), log_uniform((1, 5), random)))
    return target, view


def _shot(
    scene: Pixels, top: int, left: int, side: int, random: RandomState
) -> tuple[Tensor, Callable[[Pixels, Pixels], Pixels]]:
    """A target, and a way to take another view of the same place in a scene."""
    realism = 0.0 if random.rand() < EXACT else random.uniform(0.15, 1)
    centre = torch.tensor([left, top]) + side / 2

    def view_of(shown: Pixels, clutter: Pixels) -> Pixels:
        return to_pixels(another_view(_colour(shown), centre, side * 5 // 4, _colour(clutter), realism, random))

    return through_camera(_colour(scene[top : top + side, left : left + side]), realism, random), view_of


def _paper_pair(
    target: Tensor, reference: Pixels, recipe: Recipe, enlargers: Loader, random: RandomState
) -> list[Pixels]:
    target = _trimmed(target, recipe.network.scale)
    return [to_pixels(target), to_pixels(middle(_colour(reference), *target.shape[1:]))]


def _blender_pair(
    target: Tensor, reference: Pixels, recipe: Recipe, enlargers: Loader, random: RandomState
) -> list[Pixels]:
    target = _trimmed(target, _MULTIPLE)
    scale, damaged = int(random.choice(list(SCALES), p=list(SCALES.values()))), random.rand() >= CLEAN
    small = recipe.data.degradation(target, scale, random) if damaged else reduce(target, scale)

    network = enlargers.open(GENERAL_MODEL if damaged or random.rand() < 0.5 else f"atd-tiny-x{scale}", scale).network

    def enlarge(image: Tensor) -> Tensor:
        return forward(network, image[None], [], lambda note: None)[0]

    single, whole = enlarge(small), (slice(0, small.shape[1]), slice(0, small.shape[2]))
    inputs = [single, *blender_inputs(Matches(small, [Reference(reference)], scale), single, small, whole, enlarge)]
    return [to_pixels(target), *(image.permute(1, 2, 0).half().contiguous().numpy() for image in inputs)]


# For each kind of network: how two views of a scene are made up, and what it is given of them.
_MAKERS = {"darts": (_any_views, _paper_pair), "blender": (_close_views, _blender_pair)}


def _random_for(example: Example, number: int, recipe: Recipe) -> RandomState:
    return seeded(recipe.seed, zlib.crc32(example.name.encode(errors="replace")), number)


def _somewhere(image: Pixels, side: int, random: RandomState) -> Pixels:
    top, left = (random.randint(max(1, size - side + 1)) for size in image.shape[:2])
    return to_pixels(_colour(image[top : top + side, left : left + side]))


def _trimmed(image: Tensor, multiple: int) -> Tensor:
    return image[:, : image.shape[1] // multiple * multiple, : image.shape[2] // multiple * multiple]


def _colour(pixels: Pixels) -> Tensor:
    return with_channels(to_tensor(pixels), 3)
