"""Training samples. Each is a function of (seed, step, index) alone, so resuming a run or splitting a batch
over devices changes nothing."""

import numpy as np
import torch
from numpy.random import PCG64, RandomState
from torch import Tensor
from torch.utils.data import Dataset

from redetail.degrade.filters import rescale, soften
from redetail.degrade.overlays import overlaid
from redetail.degrade.steps import log_uniform
from redetail.ops.pixels import quantise, with_channels
from redetail.train.data.images import Example
from redetail.train.data.places import Place, groups
from redetail.train.recipe import Recipe

Sample = list[Tensor]  # the target, then the network's inputs
Batch = dict[int, Sample]  # stacked samples, by their scale

VALIDATION_SIDE = 384


def seeded(*numbers: int) -> RandomState:
    return RandomState(PCG64(numbers))


class Samples(Dataset[Batch]):
    """For each step, the part `share` of its batch."""

    def __init__(self, examples: list[Example], recipe: Recipe, share: slice = slice(None)) -> None:
        self.examples, self.recipe, self._share = examples, recipe, share
        self._groups, self._chances = groups(examples, recipe.data.emphasis)

    def __getitem__(self, step: int) -> Batch:
        by_scale: dict[int, list[Sample]] = {}
        mixes = (shared := seeded(self.recipe.seed, step)).rand() < self.recipe.data.mixup
        weight, scales = shared.beta(1.2, 1.2), self.recipe.sample_scales
        for index, scale in list(enumerate(scales))[self._share]:
            sample = self._draw(step, index, scale)
            if mixes:
                partner = self._draw(step, (index + 1) % len(scales), scale)
                sample = [own.lerp(other, weight) for own, other in zip(sample, partner, strict=True)]
            by_scale.setdefault(scale, []).append(sample)
        return {scale: list(map(torch.stack, zip(*samples, strict=True))) for scale, samples in by_scale.items()}

    def whole(self, index: int) -> tuple[int, Sample]:
        """The middle of one example and its scale, damaged the same way at every validation."""
        scale = self.examples[index].ready_scale or self.recipe.scales[0]
        images = self.examples[index].images(scale)
        height, width = images[0].shape[0] // scale, images[0].shape[1] // scale
        side = min(height, width, VALIDATION_SIDE // scale)
        middle = Place(images, ((height - side) // 2, (width - side) // 2), side, scale)
        return scale, self._finish(middle.cut(side), scale, seeded(index))

    def _draw(self, step: int, index: int, scale: int) -> Sample:
        data, random = self.recipe.data, seeded(self.recipe.seed, step, index + 1)
        crops = self._crops(scale, random)
        if len(crops) == 1:  # a ready pair shows how its user wants things to be, so it stays as it is
            crops = [self._varied(crops[0], scale, random)]
            if random.rand() < data.untouched:
                return [with_channels(quantise(self._coloured(crops, random)[0]), self.recipe.network.channels)] * 2
        target, small, *guidance = self._finish(crops, scale, random)
        if len(crops) == 1 and random.rand() < data.overlaid:
            return overlaid(target, small, random)
        places = [torch.tensor(random.rand(3, 2), dtype=torch.float32)] if data.random_views else []
        return [target, small, *guidance, *places]

    def _crops(self, scale: int, random: RandomState) -> list[Tensor]:
        group, patch = self._groups[random.choice(len(self._groups), p=self._chances)], self.recipe.data.patch
        places = [group.place(patch, scale, random) for _ in range(self.recipe.data.candidates)]
        details = np.array([place.detail() for place in places] if len(places) > 1 else [1])
        crops = places[random.choice(len(places), p=details / details.sum())].cut(patch)
        if random.rand() < group.upright:
            return crops
        flips, turned = [axis for axis in (1, 2) if random.rand() < 0.5], random.rand() < 0.5
        return [(crop.mT if turned else crop).flip(flips) for crop in crops]

    def _varied(self, crop: Tensor, scale: int, random: RandomState) -> Tensor:
        data = self.recipe.data
        if random.rand() < data.recoloured:
            order, gain, gamma = random.permutation(3), random.uniform(0.3, 1.2), random.uniform(0.7, 1.5)
            crop = (with_channels(crop, 3)[order].pow(gamma) * gain).clamp(0, 1)
        if random.rand() < data.softened:
            crop = soften(crop, random.uniform(0.5, 1.6))
        if random.rand() < data.defocused:
            crop = _before_a_blur(crop, scale, random)
        return crop * log_uniform((0.04, 0.35), random) if random.rand() < data.darkened else crop

    def _coloured(self, crops: list[Tensor], random: RandomState) -> list[Tensor]:
        is_grey = (random.rand() < self.recipe.data.grey and len(crops) == 1) or self.recipe.network.channels == 1
        return [with_channels(crop, 1) for crop in crops] if is_grey else crops

    def _finish(self, crops: list[Tensor], scale: int, random: RandomState) -> Sample:
        network, degrade = self.recipe.network, self.recipe.data.degradation
        if network.kind == "blender":  # its inputs were damaged before they were matched
            return crops
        if network.needs_reference:
            return [crops[0], degrade(crops[0], scale, random), *crops[1:]]
        target, *ready = self._coloured(crops, random)
        degraded = ready[0] if ready else degrade(target, scale, random)
        return [with_channels(image, network.channels) for image in (target, degraded)]


def _before_a_blur(image: Tensor, scale: int, random: RandomState) -> Tensor:
    """Part of `image` as a sharp subject, in front of a blur that is wider than any that is to be undone."""
    side = image.shape[1]
    background = soften(image.flip(1, 2), scale * random.uniform(2.6, 7))
    outline = rescale(torch.from_numpy(random.normal(-0.7, 1, (1, 3, 3))).float(), side, side)
    return background.lerp(image, (outline * side / random.uniform(2, 8)).clamp(0, 1))
