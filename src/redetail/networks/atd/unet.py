"""ATD-U: the U-shaped network for denoising and JPEG repair (Eq. 9)."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from redetail.networks.atd.config import UNetConfig
from redetail.networks.atd.layer import Block
from redetail.networks.base import Layers, Network, conv, linear, to_image, to_map
from redetail.ops.precision import full_precision
from redetail.ops.resize import mirror_to_multiple


class ATDU(Network):
    config: UNetConfig

    def __init__(self, config: UNetConfig) -> None:
        super().__init__()
        self.config = config
        top, second, third, lowest = config.blocks()
        width, bias = config.width, config.bias
        self.first = conv(config.channels, width, bias)
        self.encoders = Layers(Block(level) for level in (top, second, third))
        self.downs = Layers(conv(level.width, level.width // 2, bias) for level in (top, second, third))
        self.middle = Block(lowest)
        self.ups = Layers(conv(level.width, 2 * level.width, bias) for level in (lowest, third, second))
        self.reduces = Layers(linear(2 * level.width, level.width, bias) for level in (third, second))
        self.decoders = Layers(Block(level) for level in (third, second, replace(top, width=2 * width)))
        self.refine = Block(replace(top, width=2 * width, heads=2 * top.heads))
        self.after_body = conv(2 * width, width, bias)
        self.last = conv(width, config.channels, bias)

    def forward(self, image: Tensor) -> Tensor:
        x = shallow = to_map(full_precision(self.first, mirror_to_multiple(image, self.config.multiple)))
        skips = []
        for encoder, down in zip(self.encoders, self.downs, strict=True):
            skips.append(encoder(x))
            x = to_map(F.pixel_unshuffle(down(to_image(skips[-1])), 2))
        x = self.middle(x)
        for level, (up, decoder) in enumerate(zip(self.ups, self.decoders, strict=True)):
            x = torch.cat([to_map(F.pixel_shuffle(up(to_image(x)), 2)), skips.pop()], -1)
            x = decoder(self.reduces[level](x) if level < len(self.reduces) else x)
        residual = full_precision(self.last, to_image(shallow) + self.after_body(to_image(self.refine(x))))
        return image + residual.narrow(2, 0, image.shape[2]).narrow(3, 0, image.shape[3])
