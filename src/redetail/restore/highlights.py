"""Shows a network floats above 1, in a form that can be undone."""

from dataclasses import dataclass

import numpy as np

from redetail.ops.pixels import Pixels, colour_of

_STEEPEST_KNEE = 0.6


@dataclass(frozen=True)
class Shoulder:
    """Values up to `knee` stay. Those above follow a logarithm that starts at the same slope, and ends at 1."""

    knee: float = 1.0
    softness: float = 1.0

    @classmethod
    def of(cls, pixels: Pixels) -> "Shoulder":
        """It fades out as the brightest value falls to 1."""
        brightest = float(colour_of(pixels).max()) if pixels.dtype.kind == "f" else 1.0
        if brightest <= 1:
            return cls()
        knee, tried = max(_STEEPEST_KNEE, 1 / brightest), np.geomspace(1e-12, 1, 4000)
        return cls(knee, float(np.interp(1 - knee, tried * np.log1p((brightest - knee) / tried), tried)))

    def compressed(self, pixels: Pixels) -> Pixels:
        return self._bent(pixels, np.log1p)

    def expanded(self, pixels: Pixels) -> Pixels:
        return self._bent(pixels, np.expm1)

    def _bent(self, pixels: Pixels, curve: np.ufunc) -> Pixels:
        if self.knee == 1:
            return pixels
        pixels = pixels.copy()
        colour = colour_of(pixels)
        high = colour > self.knee
        colour[high] = self.knee + self.softness * curve((colour[high] - self.knee) / self.softness)
        return pixels
