"""What ordinary cameras do to a picture."""

from dataclasses import dataclass
from typing import Literal

from numpy.random import RandomState
from torch import Tensor

from redetail.degrade.steps import Range, compress, reduce, require_ranges, white_noise
from redetail.ops.pixels import quantise
from redetail.ops.resize import blur

_FAINT = 0.25  # a Gaussian narrower than this, in pixels, changes nothing


@dataclass(frozen=True)
class Camera:
    """Noise that grows with brightness and is correlated between neighbours, then JPEG."""

    kind: Literal["camera"] = "camera"
    sigma: Range = (5.0, 28.0)  # at mid-grey, out of 255
    shot: Range = (0.0, 1.0)  # the share of the variance that grows with brightness
    grain: Range = (0.0, 1.1)  # the blur that correlates the noise, in pixels
    tint: Range = (0.3, 1.6)  # colour noise, relative to that of independent channels; at most 1 is used
    quality: tuple[int, int] = (60, 110)  # above 100 there is no JPEG

    def __post_init__(self) -> None:
        require_ranges(self.sigma, self.shot, self.grain, self.tint, self.quality)

    def __call__(self, image: Tensor, scale: int, random: RandomState) -> Tensor:
        noise = white_noise(image, random)
        noise = noise.mean(0, keepdim=True).lerp(noise, min(random.uniform(*self.tint), 1))
        if (grain := random.uniform(*self.grain)) > _FAINT:
            noise = blur(noise, grain)
        shot = random.uniform(*self.shot)
        deviation = (1 - shot + 2 * shot * image).sqrt() * (random.uniform(*self.sigma) / 255)
        return _saved(image + noise / noise.square().mean().sqrt() * deviation, self.quality, random)


@dataclass(frozen=True)
class Mild:
    """An ordinary photo, to be enlarged: a little blur, a little noise, and JPEG."""

    kind: Literal["mild"] = "mild"
    blur: Range = (0.0, 0.55)  # in pixels of the reduced image
    sigma: Range = (0.0, 8.0)
    quality: tuple[int, int] = (50, 104)  # above 100 there is no JPEG
    spared: float = 0.35  # the chance of leaving out the blur, and of leaving out the noise

    def __post_init__(self) -> None:
        require_ranges(self.blur, self.sigma, self.quality)

    def __call__(self, image: Tensor, scale: int, random: RandomState) -> Tensor:
        if (width := scale * random.uniform(*self.blur)) > _FAINT and random.rand() >= self.spared:
            image = blur(image, width)
        image = reduce(image, scale)
        if random.rand() >= self.spared:
            return Camera(sigma=self.sigma, grain=(0.0, 0.6), quality=self.quality)(image, 1, random)
        return _saved(image, self.quality, random)


def _saved(image: Tensor, qualities: tuple[int, int], random: RandomState) -> Tensor:
    quality = random.randint(qualities[0], qualities[1] + 1)
    return quantise(image) if quality > 100 else compress(image, quality, full_chroma=random.rand() < 0.25)
