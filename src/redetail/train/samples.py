"""Training samples. Each is a function of (seed, step, index) alone, so resuming a run or splitting a batch
over devices changes nothing."""

from collections.abc import Iterator
from itertools import count

import numpy as np
import torch
from numpy.random import PCG64, RandomState
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from redetail.degrade.filters import rescale, sharpen, soften
from redetail.degrade.steps import log_uniform
from redetail.ops.pixels import quantise, with_channels
from redetail.train.images import Example
from redetail.train.places import Place, pools
from redetail.train.recipe import Recipe, Stage

Sample = list[Tensor]  # the target, then the network's inputs

VALIDATION_SIDE = 384


def seeded(*numbers: int) -> RandomState:
    return RandomState(PCG64(numbers))


class Samples(Dataset[Sample]):
    def __init__(self, examples: list[Example], recipe: Recipe) -> None:
        self.examples, self.recipe = examples, recipe
        self._pools, self._shares = pools(examples, recipe.emphasis)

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
        middle = Place(images, ((height - side) // 2, (width - side) // 2), side, scale)
        return self._finish(middle.cut(side), scale, seeded(index))

    def _draw(self, step: int, index: int, patch: int) -> Sample:
        """A setting that is off draws no number, so a run that never knew of it goes on as it began."""
        recipe, scale = self.recipe, self.recipe.scale_at(step)
        random = seeded(recipe.seed, step, index + 1)
        crops = self._varied(self._crops(patch, scale, random), scale, random)
        if random.rand() < recipe.untouched:
            return [with_channels(quantise(self._coloured(crops, random)[0]), recipe.network.channels)] * 2
        target, *inputs = self._finish(crops, scale, random)
        if recipe.sharpened:
            target = sharpen(target, 1.5, recipe.sharpened).clamp(0, 1)
        if recipe.random_views:
            inputs.append(torch.tensor(random.rand(3, 2), dtype=torch.float32))
        return [target, *inputs]

    def _crops(self, patch: int, scale: int, random: RandomState) -> list[Tensor]:
        pool = self._pools[random.choice(len(self._pools), p=self._shares) if self.recipe.emphasis else 0]
        places = [pool.place(patch, scale, random) for _ in range(self.recipe.candidates)]
        place = places[0]
        if len(places) > 1:
            details = np.array([place.detail() for place in places])
            place = places[random.choice(len(places), p=details / details.sum())]
        if pool.upright and random.rand() < pool.upright:
            return place.cut(patch)
        flips, turned = [axis for axis in (1, 2) if random.rand() < 0.5], random.rand() < 0.5
        return [(crop.mT if turned else crop).flip(flips) for crop in place.cut(patch)]

    def _varied(self, crops: list[Tensor], scale: int, random: RandomState) -> list[Tensor]:
        recipe, alone = self.recipe, len(crops) == 1
        if recipe.recoloured and not recipe.network.needs_reference and random.rand() < recipe.recoloured:
            order, gain, gamma = random.permutation(3), random.uniform(0.3, 1.2), random.uniform(0.7, 1.5)
            crops = [(with_channels(crop, 3)[order].pow(gamma) * gain).clamp(0, 1) for crop in crops]
        if recipe.softened and alone and random.rand() < recipe.softened:
            crops = [soften(crops[0], random.uniform(0.5, 1.6))]
        if recipe.defocused and alone and random.rand() < recipe.defocused:
            crops = [_before_a_blur(crops[0], scale, random)]
        if recipe.darkened and alone and random.rand() < recipe.darkened:
            crops = [crops[0] * log_uniform((0.04, 0.35), random)]
        return crops

    def _coloured(self, crops: list[Tensor], random: RandomState) -> list[Tensor]:
        is_grey = random.rand() < self.recipe.grey or self.recipe.network.channels == 1
        return [with_channels(crop, 1) for crop in crops] if is_grey else crops

    def _finish(self, crops: list[Tensor], scale: int, random: RandomState) -> Sample:
        if self.recipe.network.kind == "blender":  # its inputs were damaged before they were matched
            return crops
        if self.recipe.network.needs_reference:
            return [crops[0], self.recipe.degradation(crops[0], scale, random), *crops[1:]]
        target, *ready = self._coloured(crops, random)
        degraded = ready[0] if ready else self.recipe.degradation(target, scale, random)
        return [with_channels(image, self.recipe.network.channels) for image in (target, degraded)]


def _before_a_blur(image: Tensor, scale: int, random: RandomState) -> Tensor:
    """Part of `image` as a sharp subject, in front of a blur that is wider than any that is to be undone."""
    side = image.shape[1]
    background = soften(image.flip(1, 2), scale * random.uniform(2.6, 7))
    outline = rescale(torch.from_numpy(random.normal(-0.7, 1, (1, 3, 3))).float(), side, side)
    return background.lerp(image, (outline * side / random.uniform(2, 8)).clamp(0, 1))
