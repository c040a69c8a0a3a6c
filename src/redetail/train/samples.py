"""Training samples. Each is a function of (seed, step, index) alone, so resuming a run or splitting a batch
over devices changes nothing."""

from collections.abc import Iterator
from itertools import count

import numpy as np
import torch
from numpy.random import PCG64, RandomState
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from redetail.degrade.filters import sharpen, soften
from redetail.degrade.steps import white_noise
from redetail.ops.pixels import Pixels, quantise, to_tensor, with_channels
from redetail.train.images import Example
from redetail.train.recipe import Recipe, Stage

Sample = list[Tensor]  # the target, then the network's inputs
Corner = tuple[int, int]  # in pixels of the input

VALIDATION_SIDE = 384
FILM_GRAIN = 4 / 255  # photos that people call clean have up to this much noise


def seeded(*numbers: int) -> RandomState:
    return RandomState(PCG64(numbers))


class Samples(Dataset[Sample]):
    def __init__(self, examples: list[Example], recipe: Recipe) -> None:
        self.examples, self.recipe = examples, recipe
        self._areas = np.cumsum([example.area for example in examples])

    def batches(self, first_step: int, stage: Stage, indices: range, workers: int) -> Iterator[Sample]:
        """This device's share of each batch, from a step on."""
        keys = ([(step, index, stage) for index in indices] for step in count(first_step))
        context = "spawn" if workers else None  # libvips can hang after a fork
        pinned = torch.cuda.is_initialized()  # so that copying to the GPU need not wait
        return iter(
            DataLoader(
                self, batch_sampler=keys, num_workers=workers, multiprocessing_context=context, pin_memory=pinned
            )
        )

    def __getitem__(self, key: tuple[int, int, Stage]) -> Sample:
        step, index, stage = key
        sample = self._draw(step, index, stage.patch)
        if self.recipe.mixup and (shared := seeded(self.recipe.seed, step)).rand() < self.recipe.mixup:
            partner, weight = self._draw(step, (index + 1) % stage.batch, stage.patch), shared.beta(1.2, 1.2)
            return [own.lerp(other, weight) for own, other in zip(sample, partner, strict=True)]
        return sample

    def whole(self, index: int) -> Sample:
        """The middle of one example, damaged the same way at every validation."""
        images, scale = self.examples[index].images(), self.recipe.network.scale
        height, width = images[0].shape[0] // scale, images[0].shape[1] // scale
        side = min(height, width, VALIDATION_SIDE // scale)
        return self._finish(self._cut(images, ((height - side) // 2, (width - side) // 2), side), seeded(index))

    def _draw(self, step: int, index: int, patch: int) -> Sample:
        random = seeded(self.recipe.seed, step, index + 1)
        places = [self._place(patch, random) for _ in range(self.recipe.candidates)]
        images, corner = places[0]
        if len(places) > 1:
            details = np.array([self._detail(*place, patch) for place in places])
            images, corner = places[random.choice(len(places), p=details / details.sum())]
        flips, turned = [axis for axis in (1, 2) if random.rand() < 0.5], random.rand() < 0.5
        crops = [(crop.mT if turned else crop).flip(flips) for crop in self._cut(images, corner, patch)]
        crops = self._varied(crops, random)
        if random.rand() < self.recipe.untouched:
            clean = self._coloured(crops, random)[0]
            grainy = quantise(
                clean + white_noise(clean, random) * random.uniform(0, FILM_GRAIN) * (random.rand() < 0.5)
            )
            return [with_channels(grainy, self.recipe.network.channels)] * 2
        target, *inputs = self._finish(crops, random)
        if self.recipe.sharpened:
            target = sharpen(target, 1.5, self.recipe.sharpened).clamp(0, 1)
        if self.recipe.random_views:
            inputs.append(torch.tensor(random.rand(3, 2), dtype=torch.float32))
        return [target, *inputs]

    def _varied(self, crops: list[Tensor], random: RandomState) -> list[Tensor]:
        """A setting that is off draws no number, so a run that never knew of it goes on as it began."""
        if self.recipe.recoloured and not self.recipe.network.reference and random.rand() < self.recipe.recoloured:
            order, gain, gamma = random.permutation(3), random.uniform(0.3, 1.2), random.uniform(0.7, 1.5)
            crops = [(with_channels(crop, 3)[order].pow(gamma) * gain).clamp(0, 1) for crop in crops]
        if self.recipe.softened and len(crops) == 1 and random.rand() < self.recipe.softened:
            radius = random.uniform(0.5, 1.6)
            crops = [soften(crop, radius) for crop in crops]
        return crops

    def _place(self, patch: int, random: RandomState) -> tuple[list[Pixels], Corner]:
        images = self.examples[np.searchsorted(self._areas, random.rand() * self._areas[-1])].images()
        top, left = (random.randint(size // self.recipe.network.scale - patch + 1) for size in images[0].shape[:2])
        return images, (top, left)

    def _detail(self, images: list[Pixels], corner: Corner, patch: int) -> float:
        scale = self.recipe.network.scale
        sparse = to_tensor(window(images[0], corner, patch, scale)[::scale, ::scale, 0]).numpy()
        return float(np.abs(np.diff(sparse, axis=1)).mean() + np.abs(np.diff(sparse, axis=2)).mean()) + 1e-3

    def _cut(self, images: list[Pixels], corner: Corner, side: int) -> list[Tensor]:
        """The same part of each image, whether it has the target's size or the input's."""
        factors = (self.recipe.network.scale if len(image) == len(images[0]) else 1 for image in images)
        return [to_tensor(window(image, corner, side, factor)) for image, factor in zip(images, factors, strict=True)]

    def _coloured(self, crops: list[Tensor], random: RandomState) -> list[Tensor]:
        is_grey = random.rand() < self.recipe.grey or self.recipe.network.channels == 1
        return [with_channels(crop, 1) for crop in crops] if is_grey else crops

    def _finish(self, crops: list[Tensor], random: RandomState) -> Sample:
        if self.recipe.network.reference == "blended":  # its inputs were damaged before they were matched
            return crops
        if self.recipe.network.reference:
            return [crops[0], self.recipe.degradation(crops[0], self.recipe.network.scale, random), *crops[1:]]
        target, *ready = self._coloured(crops, random)
        degraded = ready[0] if ready else self.recipe.degradation(target, self.recipe.network.scale, random)
        return [with_channels(image, self.recipe.network.channels) for image in (target, degraded)]


def window(image: Pixels, corner: Corner, side: int, factor: int) -> Pixels:
    top, left = corner
    return image[top * factor : (top + side) * factor, left * factor : (left + side) * factor]
