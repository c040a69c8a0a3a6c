"""The four reconstruction heads (Eq. 8). Their last convolution gives pixels, so it runs in fp32."""

import torch.nn.functional as F
from torch import Tensor, nn

from redetail.networks.atd.config import ATDConfig
from redetail.networks.base import Layers, conv
from redetail.ops.precision import full_precision

HEAD_WIDTH = 64
HIDDEN_SLOPE = 0.1


class OneStepHead(nn.Module):
    """At scale 1 this is also the same-size head.

    After a stem, one linear step would have to draw 8×8 pixels from one token, and its edges come out jagged. So a
    hidden layer may first undo the stem.
    """

    def __init__(self, config: ATDConfig) -> None:
        super().__init__()
        self.stem, self.factor = config.stem, config.scale * (1 if config.head_width else config.stem)
        self.hidden = conv(config.width, config.head_width * config.stem**2) if config.head_width else None
        self.last = conv(config.head_width or config.width, config.channels * self.factor**2)

    def forward(self, y: Tensor) -> Tensor:
        if self.hidden is not None:
            y = F.leaky_relu(F.pixel_shuffle(self.hidden(y), self.stem), HIDDEN_SLOPE)
        return F.pixel_shuffle(full_precision(self.last, y), self.factor)


class PixelShuffleHead(nn.Module):
    def __init__(self, config: ATDConfig) -> None:
        super().__init__()
        self.factor, steps = (3, 1) if config.scale == 3 else (2, config.scale.bit_length() - 1)
        self.first = conv(config.width, HEAD_WIDTH)
        self.steps = Layers(conv(HEAD_WIDTH, HEAD_WIDTH * self.factor**2) for _ in range(steps))
        self.last = conv(HEAD_WIDTH, config.channels)

    def forward(self, y: Tensor) -> Tensor:
        y = F.leaky_relu(self.first(y), 0.01)
        for step in self.steps:
            y = F.pixel_shuffle(step(y), self.factor)
        return full_precision(self.last, y)


class NearestHead(nn.Module):
    def __init__(self, config: ATDConfig) -> None:
        super().__init__()
        self.first = conv(config.width, HEAD_WIDTH)
        self.steps = Layers(conv(HEAD_WIDTH, HEAD_WIDTH) for _ in range(2))
        self.smooth = conv(HEAD_WIDTH, HEAD_WIDTH)
        self.last = conv(HEAD_WIDTH, config.channels)

    def forward(self, y: Tensor) -> Tensor:
        y = F.leaky_relu(self.first(y), 0.01)
        for step in self.steps:
            y = F.leaky_relu(step(F.interpolate(y, scale_factor=2)), 0.2)
        return full_precision(self.last, F.leaky_relu(self.smooth(y), 0.2))


def make_head(config: ATDConfig) -> OneStepHead | PixelShuffleHead | NearestHead:
    if config.head == "pixel-shuffle":
        return PixelShuffleHead(config)
    return NearestHead(config) if config.head == "nearest" else OneStepHead(config)
