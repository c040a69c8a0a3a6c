"""A part of a reference, at every size at which an input may show it. Each size is made when it is first read.

A step is how many of the reference's pixels one pixel of the input spans.
"""

import math
from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from redetail.ops.pixels import grey, with_channels
from redetail.ops.resize import blur, cubic, filtered, resize

LEVELS_IN_OCTAVE = 3
OVERSAMPLING = 2  # so that a level can be read between the input's pixels, aliasing and all
TEXTURE_SIGMA = 2.0


def step_of(level: int) -> float:
    return float(2 ** (level / LEVELS_IN_OCTAVE))


def level_of(step: float) -> int:
    return round(LEVELS_IN_OCTAVE * math.log2(step))


def texture(luma: Tensor, oversampling: int = 1) -> Tensor:
    """What is matched. Without its coarse shading, a patch is far more telling, and lighting matters less."""
    return luma - blur(luma, TEXTURE_SIGMA * oversampling)


class Pyramid:
    def __init__(self, image: Tensor, corner: tuple[int, int], spacing: int, finest_step: float) -> None:
        """`image` has a pixel for every `spacing` of the reference's, from `corner` on."""
        self._image, self._corner, self._spacing = image, torch.tensor(corner), spacing
        self.height, self.width = (side * spacing for side in image.shape[1:])
        finest = level_of(finest_step)
        self.levels = range(finest, max(finest, level_of(min(self.height, self.width) / 8)) + 1)
        self._halvings = [grey(image)]
        self._textures: dict[int, Tensor] = {}
        self._colours: dict[int, Tensor] = {}

    def texture(self, level: int) -> Tensor:
        """What the reference would look like as an input: [1, H, W], oversampled."""
        if level not in self._textures:
            height, width = self._size(step_of(level) / OVERSAMPLING)
            while (last := self._halvings[-1]).shape[1] > 4 * height:
                self._halvings.append(resize(last, last.shape[1] // 2, max(1, last.shape[2] // 2)))
            source = next((image for image in self._halvings if image.shape[1] <= 4 * height), last)
            reduction = cubic(torch.arange(1 - 2 * OVERSAMPLING, 2 * OVERSAMPLING) / OVERSAMPLING)
            self._textures[level] = texture(filtered(resize(source, height, width), reduction), OVERSAMPLING)
        return self._textures[level]

    def read_texture(self, affines: Tensor, offsets: Tensor) -> Tensor:
        """For affines [n, 2, 3] and offsets [k, 3], the texture at those points: [n, k]."""
        return self._read(self.texture, affines, offsets, "bilinear", "zeros")[:, 0]

    def read_colour(self, affines: Tensor, offsets: Tensor, scale: int) -> Tensor:
        """The reference at the sharpness of an enlargement by `scale`: [n, 3, k]."""
        return self._read(partial(self._colour, scale), affines, offsets, "bicubic", "border")

    def forget_textures(self) -> None:
        self._textures.clear()
        del self._halvings[1:]

    def _colour(self, scale: int, level: int) -> Tensor:
        if level not in self._colours:
            step = step_of(level) / scale
            image = self._image
            if step >= 1.01 * self._spacing:  # a plane at a time, to spare memory
                image = torch.stack([resize(plane, *self._size(step)) for plane in image])
            self._colours[level] = with_channels(image, 3)
        return self._colours[level]

    def _size(self, step: float) -> tuple[int, int]:
        return max(1, round(self.height / step)), max(1, round(self.width / step))

    def _read(
        self, image_at: Callable[[int], Tensor], affines: Tensor, offsets: Tensor, mode: str, padding: str
    ) -> Tensor:
        levels = (LEVELS_IN_OCTAVE * steps_of(affines).log2()).round().clamp(self.levels[0], self.levels[-1]).long()
        unit = affines.clone()
        unit[:, :, 2] -= self._corner
        unit *= affines.new_tensor([2 / self.width, 2 / self.height])[:, None]
        unit[:, :, 2] -= 1
        order, counts = levels.argsort(), (levels - self.levels[0]).bincount().tolist()
        parts = [
            F.grid_sample(image_at(level)[None], (part @ offsets.T).mT[None], mode, padding, align_corners=False)[0]
            for level, part in enumerate(unit[order].split(counts), self.levels[0])
            if len(part)
        ]
        return torch.cat(parts, 1).transpose(0, 1)[order.argsort()]


def steps_of(affines: Tensor) -> Tensor:
    return determinants(affines).abs().sqrt()


def determinants(affines: Tensor) -> Tensor:
    return affines[..., 0, 0] * affines[..., 1, 1] - affines[..., 0, 1] * affines[..., 1, 0]
