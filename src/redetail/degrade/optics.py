"""The blurs of a lens that is out of focus, and of a hand that shakes. Sizes are in pixels."""

import math

import numpy as np
import torch
from numpy.random import RandomState
from torch import Tensor

_PATH_POINTS = 64


def disc_kernel(radius: float) -> Tensor:
    line = torch.arange(-math.ceil(radius), math.ceil(radius) + 1.0)
    return (radius + 0.5 - torch.hypot(line[:, None], line)).clamp(0, 1)


def shake_kernel(length: float, random: RandomState) -> Tensor:
    """A path that is straight or a little bent. Its centre of mass is the middle, so the picture does not move."""
    bend = random.normal(0, 0.7) if random.rand() < 0.4 else 0.0
    heading = random.choice([0, math.pi / 2]) if random.rand() < 0.25 else random.uniform(0, math.pi)
    path = np.cumsum(np.exp(1j * (heading + bend * np.linspace(-1, 1, _PATH_POINTS)))) * length / _PATH_POINTS
    path -= path.mean()
    reach = math.ceil(np.abs(path).max()) + 1
    line = np.arange(-reach, reach + 1)
    rows, columns = (np.maximum(1 - np.abs(line[:, None] - along), 0) for along in (path.imag, path.real))
    return torch.from_numpy(rows @ columns.T).float()
