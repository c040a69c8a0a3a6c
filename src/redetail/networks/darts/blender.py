"""DARTS's blocks as a judge of how much to take from an aligned reference, for any enlarger at any scale.

The enlarger has enlarged both the input (`image`) and the reference as the input's camera would have seen it
(`predicted`). So the way from `image` to the warped reference has two legs: `change`, in which the two photos differ
or the input is damaged, and `detail`, which no enlarger can know. The network weighs each leg in three bands. It
draws nothing of its own, so every detail in the result is the enlarger's or the reference's.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from redetail.networks.base import Layers, Network, conv, to_image, to_map, zeroed
from redetail.networks.darts.blocks import Stage, enlarged
from redetail.networks.darts.config import BlenderConfig
from redetail.networks.darts.evidence import CELL, CHANNELS, level
from redetail.ops.pixels import grey
from redetail.ops.precision import full_precision
from redetail.ops.resize import blur, mirror_to, mirror_to_multiple

_CUTS = (0.9, 2.2)  # the blurs that part the bands
_GAIN = 16  # brings detail, a few levels in 255, near unit size
_MEASURES = 13  # channels
_WEIGHTS = 8  # for each leg, three bands of brightness and its colour


class Blender(Network):
    config: BlenderConfig

    def __init__(self, config: BlenderConfig) -> None:
        super().__init__()
        self.config = config
        fine = config.width // 2
        self.first = conv(CHANNELS + _MEASURES, config.width)
        self.stages = Layers([Stage(config, 2 * CELL**2, first=True)])
        self.norm = nn.LayerNorm(config.width)
        self.coarse, self.fine = conv(config.width, fine, kernel=1), conv(_MEASURES, fine)
        self.mix, self.last = conv(fine, fine), zeroed(conv(fine, _WEIGHTS))

    def forward(self, image: Tensor, warped: Tensor, predicted: Tensor, evidence: Tensor) -> Tensor:
        """The three pictures have the result's size. `evidence` is from `evidence_for`."""
        height, width = image.shape[2:]
        evidence = mirror_to_multiple(evidence, self.config.window)
        size = CELL * evidence.shape[2], CELL * evidence.shape[3]
        legs = torch.stack([warped - predicted, predicted - image], 1)
        brightness = grey(legs)
        colour, planes = legs - brightness, torch.cat([brightness[:, :, 0], grey(image)], 1)
        bands = _bands(planes)
        measures = mirror_to(_measures(bands, colour), size[0] // 2, size[1] // 2)
        view = F.pixel_unshuffle(mirror_to(planes[:, :2], *size) * _GAIN, CELL)

        gate = evidence[:, :1]
        x = to_map(full_precision(self.first, torch.cat([evidence, F.avg_pool2d(measures, 2)], 1)))
        x = to_image(self.norm(self.stages[0](x, view, to_map(gate))))
        y = F.gelu(enlarged(self.coarse(x), 2) + self.fine(measures))
        y = full_precision(self.last, F.gelu(self.mix(y)))
        weights = enlarged((y + 0.5) * enlarged(gate, 2), 2)[..., :height, :width].unflatten(1, (2, 4))
        taken = (weights[:, :, :3] * bands[:, :2]).sum((1, 2))[:, None]
        return image + taken + (weights[:, :, 3:] * colour).sum(1)


def _bands(planes: Tensor) -> Tensor:
    """[B, planes, 3, H, W], the finest first. They add up to the planes."""
    middle, coarse = (blur(planes, sigma) for sigma in _CUTS)
    return torch.stack([planes - middle, middle - coarse, coarse], 2)


def _measures(bands: Tensor, colour: Tensor) -> Tensor:
    """At half size: how strong each band is, and how well the reference agrees with the enlargement."""
    own, added = bands[:, 2, :2], bands[:, :, :2].sum(1)
    squares = [bands[:, :2].flatten(1, 2).square(), colour.square().mean(2), own.square(), added.square()]
    local = blur(F.avg_pool2d(torch.cat([*squares, own * added], 1), 2, ceil_mode=True), 0.7)
    energies, own, added, shared = local.split([8, 2, 2, 2], 1)
    agreement = shared / ((own + 1e-6) * (added + 1e-6)).sqrt()
    return torch.cat([level(energies), level(own), level(added[:, :1]), agreement], 1)
