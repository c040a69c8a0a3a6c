"""The damage of the pictures that people bring to be enlarged: web images, phone shots, screenshots and scans."""

from dataclasses import dataclass
from typing import Literal

from numpy.random import RandomState
from torch import Tensor

from redetail.degrade.filters import KERNELS, blur_kernel, convolve, rescale, sharpen, soften
from redetail.degrade.realworld import RealWorld
from redetail.degrade.sensor import camera_noise, grain
from redetail.degrade.steps import Range, compress_off_grid, log_uniform, require_ranges, require_shares
from redetail.errors import require
from redetail.ops.pixels import quantise


@dataclass(frozen=True)
class Everyday:
    """Blur, rescaling, noise, sharpening and JPEG, each of which may be left out."""

    kind: Literal["everyday"] = "everyday"
    blur: Range = (0.1, 1.1)  # in pixels of the reduced image
    sigma: Range = (1.0, 22.0)  # of the noise, out of 255; drawn on a log scale
    quality: tuple[int, int] = (25, 98)
    resized: float = 0.25  # the share that were saved at another size first
    second_order: float = 0.15  # the share that go through Real-ESRGAN's harsher chain instead

    def __post_init__(self) -> None:
        require_ranges(self.blur, self.sigma, self.quality)
        require_shares(self, "resized", "second_order")
        require(min(self.blur[0], self.sigma[0]) > 0, "blur and sigma must be above 0")
        require(1 <= self.quality[0] <= self.quality[1] <= 100, f"quality must lie in 1..100, not {self.quality}")

    def __call__(self, image: Tensor, scale: int, random: RandomState) -> Tensor:
        if random.rand() < self.second_order:
            return RealWorld()(image, scale, random)
        height, width = image.shape[1] // scale, image.shape[2] // scale
        image = self._blurred(image, scale, random)
        if random.rand() >= self.resized:
            return self._saved(self._shot(resampled(image, height, width, random), random), 0.8, random)
        zoom = log_uniform((0.55, 1.8), random)
        image = resampled(image, max(1, round(height * zoom)), max(1, round(width * zoom)), random)
        image = self._saved(self._shot(image, random), 0.7, random)
        return self._saved(resampled(image, height, width, random), 0.6, random)

    def _blurred(self, image: Tensor, scale: int, random: RandomState) -> Tensor:
        draw = random.rand()
        if draw < 0.2:
            return convolve(image, blur_kernel((scale * self.blur[0], scale * self.blur[1]), random))
        if draw < 0.7:  # slight blur is the most common
            return soften(image, scale * (self.blur[0] + (self.blur[1] - self.blur[0]) * random.rand() ** 1.4))
        return image

    def _shot(self, image: Tensor, random: RandomState) -> Tensor:
        if random.rand() < 0.68:
            noise = camera_noise if random.rand() < 0.35 else grain
            image = image + noise(image, log_uniform(self.sigma, random) / 255, random)
        if random.rand() < 0.28:
            image = sharpen(image, random.uniform(0.6, 1.6), random.uniform(0.2, 1.2))
        return image

    def _saved(self, image: Tensor, chance_of_jpeg: float, random: RandomState) -> Tensor:
        if random.rand() >= chance_of_jpeg:
            return quantise(image)
        corner = (random.randint(16), random.randint(16)) if random.rand() < 0.5 else (0, 0)
        return compress_off_grid(
            image, random.randint(self.quality[0], self.quality[1] + 1), random.rand() < 0.25, corner
        )


def resampled(image: Tensor, height: int, width: int, random: RandomState) -> Tensor:
    kernel = list(KERNELS)[random.randint(len(KERNELS))]
    return rescale(image, height, width, kernel, antialias=random.uniform(0.3, 1) if random.rand() < 0.15 else 1)
