"""A reference photo, prepared once at every scale at which it may match."""

from collections.abc import Callable
from functools import cache, cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from redetail.ops.pixels import Pixels, grey, to_tensor, with_channels
from redetail.ops.resize import blur, cubic, filtered, resize

SCALE = 4
LEVELS_IN_OCTAVE = 3
FINEST_STEP = SCALE * 2 ** (-2 / LEVELS_IN_OCTAVE)  # a still coarser reference has little detail to give
OVERSAMPLING = 2  # so that a level can be read between the input's pixels, aliasing and all
TEXTURE_SIGMA = 2.0


def step_of(level: int) -> float:
    """How many of the reference's pixels one pixel of the input spans at a level."""
    return float(FINEST_STEP * 2 ** (level / LEVELS_IN_OCTAVE))


def texture(luma: Tensor, oversampling: int = 1) -> Tensor:
    """What is matched. Without its coarse shading, a patch is far more telling, and lighting matters less."""
    return luma - blur(luma, TEXTURE_SIGMA * oversampling)


class Reference:
    def __init__(self, pixels: Pixels) -> None:
        self.pixels = pixels[..., : 3 if pixels.shape[2] > 2 else 1]
        self.height, self.width = pixels.shape[:2]
        self._colours = cache(self._colours_at)

    @cached_property
    def textures(self) -> list[Tensor]:
        """For each level, what the reference would look like as an input: [1, H, W], oversampled."""
        source, levels = grey(to_tensor(self.pixels)), list[Tensor]()
        reduction = cubic(torch.arange(1 - 2 * OVERSAMPLING, 2 * OVERSAMPLING) / OVERSAMPLING)
        while not levels or min(self.height, self.width) / step_of(len(levels)) >= 8:
            fine = self._resized(source, step_of(len(levels)) / OVERSAMPLING)
            levels.append(texture(filtered(fine, reduction), OVERSAMPLING))
            if source.shape[1] > 4 * fine.shape[1]:
                source = self._resized(source, self.height / source.shape[1] * 2)
        return levels

    def read_texture(self, affines: Tensor, offsets: Tensor) -> Tensor:
        """For affines [n, 2, 3] and offsets [k, 3], the texture at those points: [n, k]."""
        return self._read(self.textures.__getitem__, affines, offsets, "bilinear", "zeros")[:, 0]

    def read_colour(self, affines: Tensor, offsets: Tensor) -> Tensor:
        """The reference at the output's sharpness: [n, 3, k]."""
        return self._read(self._colours, affines, offsets, "bicubic", "border")

    def _colours_at(self, level: int) -> Tensor:
        return with_channels(self._resized(to_tensor(self.pixels), step_of(level) / SCALE), 3)

    def _resized(self, image: Tensor, step: float) -> Tensor:
        return (
            image if step < 1.01 else resize(image, max(1, round(self.height / step)), max(1, round(self.width / step)))
        )

    def _read(
        self, image_at: Callable[[int], Tensor], affines: Tensor, offsets: Tensor, mode: str, padding: str
    ) -> Tensor:
        levels = (LEVELS_IN_OCTAVE * (steps_of(affines) / FINEST_STEP).log2()).round().clamp(0, len(self.textures) - 1)
        unit = affines * affines.new_tensor([2 / self.width, 2 / self.height])[:, None]
        unit[:, :, 2] -= 1
        order, counts = levels.argsort(), levels.long().bincount().tolist()
        parts = [
            F.grid_sample(image_at(level)[None], (part @ offsets.T).mT[None], mode, padding, align_corners=False)[0]
            for level, part in enumerate(unit[order].split(counts))
            if len(part)
        ]
        return torch.cat(parts, 1).transpose(0, 1)[order.argsort()]


def steps_of(affines: Tensor) -> Tensor:
    return determinants(affines).abs().sqrt()


def determinants(affines: Tensor) -> Tensor:
    return affines[..., 0, 0] * affines[..., 1, 1] - affines[..., 0, 1] * affines[..., 1, 0]
