"""ATD-U: the U-shaped network for denoising and JPEG repair (Eq. 9)."""

from dataclasses import replace

import torch
from torch import Tensor

from redetail.networks.atd.config import UNetConfig
from redetail.networks.atd.layer import Block
from redetail.networks.base import Layers, Network, conv, linear, shuffle, to_image, to_map, unshuffle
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
        ops, skips = self.engine, []
        with ops.reusing_buffers():
            shallow = ops.conv(to_map(mirror_to_multiple(image, self.config.multiple)), self.first, exact=True)
            x = ops.copy(shallow)
            for encoder, down in zip(self.encoders, self.downs, strict=True):
                skips.append(encoder(x, ops))
                x = unshuffle(ops.conv(skips[-1], down), 2)
            x = self.middle(x, ops)
            for level, (up, decoder) in enumerate(zip(self.ups, self.decoders, strict=True)):
                x = torch.cat([shuffle(ops.conv(x, up), 2), skips.pop()], -1)
                if level < len(self.reduces):
                    x = ops.linear(x, self.reduces[level])
                x = decoder(x, ops)
            x = ops.conv(self.refine(x, ops), self.after_body, onto=shallow)
            residual = to_image(ops.conv(x, self.last, exact=True))
        return image + residual.narrow(2, 0, image.shape[2]).narrow(3, 0, image.shape[3])
