"""The four reconstruction heads (Eq. 8). Their last convolution gives pixels, so it runs in fp32."""

import torch.nn.functional as F
from torch import Tensor, nn

from redetail.networks.atd.config import ATDConfig
from redetail.networks.base import Layers, conv, shuffle, to_image, to_map
from redetail.ops.engine import Engine

HEAD_WIDTH = 64


class OneStepHead(nn.Module):
    """At scale 1 this is also the same-size head."""

    def __init__(self, config: ATDConfig) -> None:
        super().__init__()
        self.factor = config.scale * config.stem
        self.last = conv(config.width, config.channels * self.factor**2)

    def forward(self, y: Tensor, ops: Engine) -> Tensor:
        return shuffle(ops.conv(y, self.last, exact=True), self.factor)


class PixelShuffleHead(nn.Module):
    def __init__(self, config: ATDConfig) -> None:
        super().__init__()
        self.factor, steps = (3, 1) if config.scale == 3 else (2, config.scale.bit_length() - 1)
        self.first = conv(config.width, HEAD_WIDTH)
        self.steps = Layers(conv(HEAD_WIDTH, HEAD_WIDTH * self.factor**2) for _ in range(steps))
        self.last = conv(HEAD_WIDTH, config.channels)

    def forward(self, y: Tensor, ops: Engine) -> Tensor:
        y = F.leaky_relu(ops.conv(y, self.first), 0.01)
        for step in self.steps:
            y = shuffle(ops.conv(y, step), self.factor)
        return ops.conv(y, self.last, exact=True)


class NearestHead(nn.Module):
    def __init__(self, config: ATDConfig) -> None:
        super().__init__()
        self.first = conv(config.width, HEAD_WIDTH)
        self.steps = Layers(conv(HEAD_WIDTH, HEAD_WIDTH) for _ in range(2))
        self.smooth = conv(HEAD_WIDTH, HEAD_WIDTH)
        self.last = conv(HEAD_WIDTH, config.channels)

    def forward(self, y: Tensor, ops: Engine) -> Tensor:
        y = F.leaky_relu(ops.conv(y, self.first), 0.01)
        for step in self.steps:
            y = F.leaky_relu(ops.conv(to_map(F.interpolate(to_image(y), scale_factor=2)), step), 0.2)
        return ops.conv(F.leaky_relu(ops.conv(y, self.smooth), 0.2), self.last, exact=True)


def make_head(config: ATDConfig) -> OneStepHead | PixelShuffleHead | NearestHead:
    if config.head == "pixel-shuffle":
        return PixelShuffleHead(config)
    return NearestHead(config) if config.head == "nearest" else OneStepHead(config)
