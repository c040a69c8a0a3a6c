"""Brightens a very dark picture for the network, and darkens the result again.

Networks learn on 8-bit pictures, and their own small errors would drown a very dark one.
"""

import math

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from redetail.ops.pixels import Pixels, peak, ramp
from redetail.restore.guards.step import Run, Source, Step

BRIGHTEST, SHOWN_AS = (0.1, 0.4), (0.7, 0.4)  # so the gain fades out
LIGHTS, FEWEST_LIGHTS = 0.001, 9  # this share of the pixels, or this many, may be hot pixels, stars or a small lamp
MOST_SAMPLED = 250_000  # pixels
CLIPPED = (1.0, 1.1)  # between these, once brightened, a light comes to be restored at its own exposure


class Exposure(Step):
    def __init__(self, source: Source) -> None:
        colour = source.colour
        brightest = _brightest_but_for_lights(colour)
        self.gain = max(1.0, float(np.interp(brightest, BRIGHTEST, SHOWN_AS)) / brightest) if brightest > 0 else 1.0
        self._has_lights = self.gain > 1 and float(colour.max()) * self.gain > peak(colour.dtype)

    def around(self, network: Run, images: Tensor) -> Tensor:
        if self.gain == 1:
            return network(images)
        bright = images * self.gain
        result = network(bright.clamp(max=1)).div_(self.gain)
        if not self._has_lights:
            return result
        lights = ramp(bright.amax(1, keepdim=True), *CLIPPED)
        if lights.is_cpu and not lights.any():
            return result
        return result.lerp_(network(images), F.interpolate(lights, result.shape[2:]))


def _brightest_but_for_lights(colour: Pixels) -> float:
    spacing = math.ceil((colour.shape[0] * colour.shape[1] / MOST_SAMPLED) ** 0.5)
    levels = np.maximum.reduce([plane[::spacing, ::spacing].ravel() for plane in colour.transpose(2, 0, 1)])
    lights = min(max(FEWEST_LIGHTS, int(LIGHTS * len(levels))), len(levels) // 16)
    return float(np.partition(levels, -1 - lights)[-1 - lights]) / peak(colour.dtype)
