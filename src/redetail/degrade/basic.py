"""The three degradations of the papers' benchmarks."""

from dataclasses import dataclass
from typing import Literal

from numpy.random import RandomState
from torch import Tensor

from redetail.degrade.camera import Camera
from redetail.degrade.steps import Range, compress_off_grid, log_uniform, reduce, white_noise
from redetail.errors import require
from redetail.ops.pixels import quantise


@dataclass(frozen=True)
class Bicubic:
    kind: Literal["bicubic"] = "bicubic"

    def __call__(self, image: Tensor, scale: int, random: RandomState) -> Tensor:
        return reduce(image, scale)


@dataclass(frozen=True)
class Noise:
    """Gaussian noise, neither clipped nor rounded."""

    kind: Literal["noise"] = "noise"
    sigma: Range = (25.0, 25.0)  # out of 255
    rounded: float = 0.0  # the share of images that are clipped and rounded, as a file's are
    camera: float = 0.0  # the share that get a camera's noise instead

    def __post_init__(self) -> None:
        require(0 <= self.sigma[0] <= self.sigma[1] <= 255, f"sigma must lie in 0..255, lowest first, not {self.sigma}")

    def __call__(self, image: Tensor, scale: int, random: RandomState) -> Tensor:
        noisy = image + white_noise(image, random) * (random.uniform(*self.sigma) / 255)
        if random.rand() < self.camera:
            return Camera()(image, scale, random)
        return quantise(noisy) if random.rand() < self.rounded else noisy


@dataclass(frozen=True)
class Jpeg:
    kind: Literal["jpeg"] = "jpeg"
    quality: tuple[int, int] = (10, 10)  # drawn on a log scale, since low qualities differ most
    full_chroma: float = 0.0  # the share of images in 4:4:4, not 4:2:0
    off_grid: float = 0.0  # the share whose blocks do not start at the corner, as after a crop or a turn

    def __post_init__(self) -> None:
        low, high = self.quality
        require(1 <= low <= high <= 100, f"quality must lie in 1..100, lowest first, not {self.quality}")

    def __call__(self, image: Tensor, scale: int, random: RandomState) -> Tensor:
        top, left = random.randint(16, size=2).tolist() if random.rand() < self.off_grid else (0, 0)
        quality = round(log_uniform(self.quality, random))
        return compress_off_grid(image, quality, random.rand() < self.full_chroma, (top, left))
