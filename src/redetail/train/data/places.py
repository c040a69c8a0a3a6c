"""Where in the data a training sample is cut."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatch

import numpy as np
import torch.nn.functional as F
from numpy.random import RandomState
from torch import Tensor

from redetail.ops.pixels import Pixels, to_tensor
from redetail.ops.resize import mirror_to
from redetail.train.data.images import Example
from redetail.train.recipe import Emphasis


@dataclass(frozen=True)
class Place:
    """A square of one example. Its corner and side are in pixels of the input."""

    images: list[Pixels]
    corner: tuple[int, int]
    side: int
    scale: int

    def detail(self) -> float:
        sparse = to_tensor(self._window(self.images[0])[:: self.scale, :: self.scale, 0]).numpy()
        return float(np.abs(np.diff(sparse, axis=1)).mean() + np.abs(np.diff(sparse, axis=2)).mean()) + 1e-3

    def cut(self, patch: int) -> list[Tensor]:
        """The same part of each image. A square larger than `patch` is reduced, and a smaller one is mirrored."""
        crops = [to_tensor(self._window(image)) for image in self.images]
        sides = [crop.shape[1] // self.side * patch for crop in crops]
        if self.side < patch:
            return [mirror_to(crop, side, side) for crop, side in zip(crops, sides, strict=True)]
        if self.side > patch:
            return [F.interpolate(crops[0][None], sides[0], mode="bicubic", antialias=True)[0].clamp(0, 1)]
        return crops

    def _window(self, image: Pixels) -> Pixels:
        (top, left), factor = self.corner, self.scale if len(image) == len(self.images[0]) else 1
        return image[top * factor : (top + self.side) * factor, left * factor : (left + self.side) * factor]


class Group:
    """Examples that are drawn by their area."""

    def __init__(self, examples: list[Example], zoom: float = 1.0, upright: float = 0.0) -> None:
        self._examples, self._zoom, self.upright = examples, zoom, upright
        self._areas = np.cumsum([example.area for example in examples])

    def place(self, patch: int, scale: int, random: RandomState) -> Place:
        images = self._examples[np.searchsorted(self._areas, random.rand() * self._areas[-1])].images(scale)
        height, width = (size // scale for size in images[0].shape[:2])
        zoom = self._zoom if len(images) == 1 else 1  # a ready input cannot be reduced
        side = min(height, width, round(patch * max(1, min(zoom, height / patch, width / patch)) ** random.rand()))
        return Place(images, (random.randint(height - side + 1), random.randint(width - side + 1)), side, scale)


def groups(examples: list[Example], emphasis: Sequence[Emphasis]) -> tuple[list[Group], list[float]]:
    """Each with its share of the samples. The share of a pattern that matches nothing goes to the others."""
    found, shares, rest = [], [], examples
    for wanted in emphasis:
        if named := [example for example in rest if fnmatch(example.name, wanted.pattern)]:
            rest = [example for example in rest if not fnmatch(example.name, wanted.pattern)]
            found.append(Group(named, wanted.zoom, wanted.upright))
            shares.append(wanted.share)
    if rest:
        found.append(Group(rest))
        shares.append(max(1e-9, 1 - sum(shares)))
    return found, [share / sum(shares) for share in shares]
