"""DARTS as its paper describes it."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

from redetail.networks.base import Network, conv, to_image, to_map, zeroed
from redetail.networks.darts.blocks import Stage, enlarged
from redetail.networks.darts.config import DARTSConfig
from redetail.ops.precision import full_precision
from redetail.ops.resize import mirror_to, mirror_to_multiple


class ResidualBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = conv(width, width), conv(width, width)
        spectral_norm(self.first)
        spectral_norm(self.second)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(F.relu(self.first(x)))


class DARTS(Network):
    config: DARTSConfig

    def __init__(self, config: DARTSConfig) -> None:
        super().__init__()
        self.config = config
        self.first = conv(3, config.width)
        self.residual_blocks = nn.ModuleList(ResidualBlock(config.width) for _ in range(config.residual_blocks))
        self.stages = nn.ModuleList(Stage(config, 3, first=factor == 1) for factor in config.stages)
        self.last = zeroed(conv(config.width, 3))

    def forward(self, image: Tensor, reference: Tensor, places: Tensor | None = None) -> Tensor:
        """`reference` may have any size. Each stage sees its middle, or what lies at `places`, [B, 3, 2] in 0..1."""
        x = full_precision(self.first, mirror_to_multiple(image, self.config.window))
        height, width = x.shape[2:]
        for block in self.residual_blocks:
            x = block(x)
        x = to_map(x)
        for number, (factor, stage) in enumerate(zip(self.config.stages, self.stages, strict=True)):
            size = factor * height, factor * width
            x = stage(x, middle(reference, *size) if places is None else _at(reference, *size, places[:, number]), None)
        residual = full_precision(self.last, to_image(x))
        return enlarged(image, 4) + residual[..., : 4 * image.shape[2], : 4 * image.shape[3]]


def middle(reference: Tensor, height: int, width: int) -> Tensor:
    """A view at full resolution. The paper's are random even in use; here only in training, so results repeat."""
    top, left = max(0, (reference.shape[-2] - height) // 2), max(0, (reference.shape[-1] - width) // 2)
    return mirror_to(reference[..., top:, left:], height, width)


def _at(references: Tensor, height: int, width: int, places: Tensor) -> Tensor:
    choices = [max(0, side - wanted) + 1 for side, wanted in zip(references.shape[2:], (height, width), strict=True)]
    corners = (places * places.new_tensor(choices)).long().tolist()
    views = (image[:, top:, left:] for image, (top, left) in zip(references, corners, strict=True))
    return torch.stack([mirror_to(view, height, width) for view in views])
