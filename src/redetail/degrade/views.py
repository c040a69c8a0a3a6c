"""Makes a reference from a single photo: the same scene as another camera might have caught it."""

import math

import torch
import torch.nn.functional as F
from numpy.random import RandomState
from torch import Tensor

from redetail.degrade.steps import compress, log_uniform, white_noise
from redetail.ops.pixels import quantise
from redetail.ops.resize import blur


def similarity(angle: float, zoom: float) -> Tensor:
    """The map from a view's offsets to the scene's, for a view that is turned (in degrees) and magnified."""
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    return torch.tensor([[cos, -sin], [sin, cos]]) / zoom


def offsets_from_middle(height: int, width: int) -> Tensor:
    """(x, y) of each pixel's centre: [H, W, 2]."""
    y, x = torch.meshgrid(torch.arange(height) - (height - 1) / 2, torch.arange(width) - (width - 1) / 2, indexing="ij")
    return torch.stack([x, y], 2)


def sampled(scene: Tensor, points: Tensor, padding: str = "reflection") -> Tensor:
    grid = points * 2 / torch.tensor(scene.shape[:0:-1]) - 1
    return F.grid_sample(scene[None], grid[None], "bicubic", padding, align_corners=False)[0].clamp(0, 1)


def turned_view(scene: Tensor, angle: float, zoom: float) -> Tensor:
    """The whole scene, turned and magnified about its middle, on black."""
    height, width = scene.shape[1:]
    cos, sin = similarity(angle, 1 / zoom).abs()[0].tolist()
    offsets = offsets_from_middle(round(height * cos + width * sin), round(width * cos + height * sin))
    return quantise(sampled(scene, offsets @ similarity(angle, zoom).T + torch.tensor([width, height]) / 2, "zeros"))


def another_view(
    scene: Tensor, middle: Tensor, side: int, clutter: Tensor, realism: float, random: RandomState
) -> Tensor:
    """A square view around `middle`. With `realism` 0 it is only turned and scaled; toward 1 come perspective,
    parallax, things that moved or got in the way (taken from `clutter`), other light, and another camera."""
    offsets = offsets_from_middle(side, side)
    strength = random.rand() ** 0.5
    linear = similarity(random.normal(0, 17 * strength), log_uniform((0.65, 1.5), random) ** strength)
    linear = linear + _normal(random, 2, 2) * 0.1 * realism
    depth = 1 + offsets @ _normal(random, 2) * (0.15 * realism / side)
    points = (offsets @ linear.T) / depth[..., None] + middle + _normal(random, 2) * side / 12
    for cells, reach in ((4, 4.0), (12, 1.5), (40, 0.7)):
        points += _smooth_noise(2, cells, side, random).permute(1, 2, 0) * (reach * realism * random.rand())
    for _ in range(random.poisson(2 * realism)):
        points += _blob(side, random).permute(1, 2, 0) * _normal(random, 2) * log_uniform((1, 16), random)
    view = sampled(scene, points)
    if not realism:
        return quantise(view)
    for _ in range(random.poisson(realism)):
        view = view.lerp(sampled(clutter, points.flip(2)), _blob(side, random))
    light = _normal(random, 1, 1, 1) * 0.25 + _normal(random, 3, 1, 1) * 0.06 + _smooth_noise(1, 6, side, random) * 0.12
    view = (view * (light * realism).exp()).clamp(0, 1) ** math.exp(random.normal(0, 0.2 * realism))
    return through_camera(view, realism, random)


def through_camera(image: Tensor, realism: float, random: RandomState) -> Tensor:
    """Two real photos share neither their focus, nor their noise, nor their JPEG errors."""
    if random.rand() < 0.6 * realism:
        image = image.lerp(blur(image, random.uniform(0.5, 1.3)), random.uniform(-0.6, 1))
    image = image + white_noise(image[:1], random) * (random.uniform(0, 4 * realism) / 255)
    return compress(image, random.randint(65, 99)) if random.rand() < 0.6 * realism else quantise(image)


def _normal(random: RandomState, *shape: int) -> Tensor:
    return torch.from_numpy(random.standard_normal(shape)).float()


def _smooth_noise(channels: int, cells: int, side: int, random: RandomState) -> Tensor:
    return F.interpolate(_normal(random, 1, channels, cells, cells), side, mode="bicubic")[0]


def _blob(side: int, random: RandomState) -> Tensor:
    return (_smooth_noise(1, random.randint(3, 12), side, random) > random.uniform(0.5, 1.3)).float()
