"""Noise as cameras and film make it: correlated between pixels and channels, and stronger in some tones."""

from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from numpy.random import RandomState
from torch import Tensor

from redetail.degrade.filters import rescale, sharpen, soften
from redetail.degrade.steps import Range, compress_off_grid, log_uniform, require_ranges, require_shares, white_noise
from redetail.errors import require
from redetail.ops.pixels import grey, quantise, with_channels

_TOE = 0.004  # keeps the tone curve's slope finite at black


@dataclass(frozen=True)
class Sensor:
    kind: Literal["sensor"] = "sensor"
    sigma: Range = (1.8, 24.0)  # out of 255, in the finished picture; drawn on a log scale
    quality: tuple[int, int] = (70, 112)  # above 100 there is no JPEG
    film: float = 0.15  # the share of images that get grain instead
    white: float = 0.12  # the share that get Gaussian noise instead, of up to twice the strength
    merged: float = 0.0  # the share that are the mean of a burst of such shots

    def __post_init__(self) -> None:
        require_ranges(self.sigma, self.quality)
        require_shares(self, "film", "white", "merged")
        require(self.sigma[0] > 0, "the sensor's sigma must be above 0")

    def __call__(self, image: Tensor, scale: int, random: RandomState) -> Tensor:
        if self.merged and random.rand() < self.merged:
            return _merged(image, log_uniform((4, self.sigma[1]), random) / 255, random)
        draw, sigma = random.rand(), log_uniform(self.sigma, random) / 255
        if draw < self.white:
            sigma = random.uniform(self.sigma[0], 2.2 * self.sigma[1]) / 255
            return quantise(image + white_noise(image, random) * sigma)
        noise = grain if draw < self.white + self.film else camera_noise
        noisy = image + noise(image, sigma, random)
        quality = random.randint(self.quality[0], self.quality[1] + 1)
        if quality > 100:
            return quantise(noisy)
        return compress_off_grid(noisy, quality, random.rand() < 0.5, (random.randint(16), random.randint(16)))


def _merged(image: Tensor, sigma: float, random: RandomState) -> Tensor:
    """A mean keeps what its shots' clipping and compression share, which their faint noise no longer explains."""
    kind, quality, full_chroma = random.rand(), random.randint(78, 98), random.rand() < 0.3
    shots = []
    for _ in range(random.randint(1, 6)):
        noise = white_noise(image, random) * sigma if kind < 0.6 else camera_noise(image, sigma, random)
        shots.append(compress_off_grid(image + noise, quality, full_chroma, (random.randint(16), random.randint(16))))
    return torch.stack(shots).mean(0)


def camera_noise(image: Tensor, sigma: float, random: RandomState) -> Tensor:
    """What one shot differs by from the mean of many, which is `image`."""
    colour = with_channels(image, 3).clamp(0, 1)
    gamma, contrast = random.uniform(1.8, 2.6), random.uniform(0, 0.8)
    linear = colour.pow(gamma)
    gains = torch.tensor([random.uniform(1.3, 2.6), 1, random.uniform(1.3, 2.6)])[:, None, None]
    crosstalk = torch.from_numpy(random.uniform(0, 1, (3, 3)) * random.uniform(0.1, 0.7)).float()
    matrix = torch.diag(1 + crosstalk.sum(1)) - crosstalk  # from the sensor's colours to the picture's

    raw = _mixed(matrix.inverse(), linear).clamp(min=0) / gains
    shot_and_read = (raw + log_uniform((5e-4, 0.1), random)).sqrt() * white_noise(image[:1], random)
    noise = _mixed(matrix, _demosaiced(shot_and_read * gains, random))
    # The tone curve's slope: a gamma, then an S that flattens shadows and highlights.
    noise = noise * (linear + _TOE).pow(1 / gamma - 1) * (1 - contrast + 6 * contrast * colour * (1 - colour))
    noise = _processed(noise, colour, random)
    if random.rand() < 0.25:  # the picture was resized afterwards
        noise = _zoomed(noise, random.uniform(1.1, 1.9))
    return _scaled(with_channels(noise, len(image)), sigma)


def grain(image: Tensor, sigma: float, random: RandomState) -> Tensor:
    """Clumps of one size, from grey to as colourful as three dye layers, that may fade toward black and white."""
    noise = white_noise(image, random)
    noise = noise.mean(0, keepdim=True).lerp(noise, min(1, max(0, random.uniform(-0.4, 1.4))))
    noise = sharpen(soften(noise, random.uniform(0.2, 1.15)), 1.5, random.uniform(0, 0.9))
    tone = grey(image).clamp(0, 1)
    return _scaled(noise * (1 + random.uniform(0, 8) * tone * (1 - tone)), sigma)


def _demosaiced(planes: Tensor, random: RandomState) -> Tensor:
    """Sample a Bayer mosaic, and fill it in: each colour by itself, or led by the detail of all three."""
    height, width = planes.shape[1:]
    site = (torch.arange(height)[:, None] + random.randint(2)) % 2 + (torch.arange(width) + random.randint(2)) % 2
    masks = (site == torch.arange(3)[:, None, None]).float()
    tent = torch.tensor([[1.0, 2, 1], [2, 4, 2], [1, 2, 1]]).expand(3, 1, 3, 3)
    filled = F.conv2d(planes * masks, tent, padding=1, groups=3) / F.conv2d(masks, tent, padding=1, groups=3).clamp(1)
    own_detail = ((planes - soften(filled, 1.0)) * masks).sum(0)
    return filled + own_detail * random.uniform(0, 0.9)


def _processed(noise: Tensor, image: Tensor, random: RandomState) -> Tensor:
    """The camera smooths colour into blotches, smooths brightness away from edges, and sharpens."""
    luma = grey(noise)
    chroma = noise - luma
    if random.rand() < 0.8:
        radius = log_uniform((0.6, 4.5), random)
        chroma = soften(chroma, radius) * radius ** random.uniform(0, 0.8) * log_uniform((0.4, 1.3), random)
    if random.rand() < 0.7:
        edges = soften((image - soften(image, 1.5)).abs().mean(0, keepdim=True), 1.5)
        smoothing = random.uniform(0.3, 1) / (1 + edges * random.uniform(0, 60))
        luma = luma.lerp(soften(luma, random.uniform(0.5, 1.5)), smoothing)
        # Noise reduction lets the largest specks through.
        luma = luma.sign() * luma.abs().pow(power := random.uniform(1, 1.4)) * luma.std(correction=0) ** (1 - power)
    if random.rand() < 0.6:
        luma = sharpen(luma, random.uniform(0.7, 1.8), random.uniform(0.2, 1.5))
    return luma + chroma


def _zoomed(noise: Tensor, zoom: float) -> Tensor:
    """Coarser noise whose strength lies where it lay."""
    height, width = noise.shape[1:]
    return rescale(
        rescale(noise, max(1, round(height / zoom)), max(1, round(width / zoom)), antialias=0), height, width
    )


def _mixed(matrix: Tensor, image: Tensor) -> Tensor:
    return (matrix @ image.flatten(1)).view(image.shape)


def _scaled(noise: Tensor, sigma: float) -> Tensor:
    return noise * (sigma / (noise.square().mean().sqrt() + 1e-12))
