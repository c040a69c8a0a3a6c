"""ATD and ATD-light: the residual-in-residual network (Eq. 5, 6 and 8)."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from redetail.networks.atd.config import ATDConfig, BlockConfig
from redetail.networks.atd.heads import make_head
from redetail.networks.atd.layer import Block
from redetail.networks.base import Layers, Network, conv, favour_detail, to_image, to_map, zeroed
from redetail.ops.precision import full_precision
from redetail.ops.resize import mirror_to_multiple


class ResidualConv(nn.Module):
    """One convolution or a bottleneck of three, added to a shortcut."""

    def __init__(self, width: int, bottleneck: bool) -> None:
        super().__init__()
        narrow = width // 4
        self.inner = Layers([conv(width, narrow), conv(narrow, narrow, kernel=1)] if bottleneck else [])
        self.last = conv(narrow if bottleneck else width, width)

    def forward(self, x: Tensor, shortcut: Tensor) -> Tensor:
        y = to_image(x)
        for layer in self.inner:
            y = F.leaky_relu(layer(y), 0.2)
        return shortcut + to_map(self.last(y))


class ResidualBlock(Block):
    def __init__(self, config: BlockConfig, bottleneck: bool) -> None:
        super().__init__(config)
        self.conv = ResidualConv(config.width, bottleneck)
        self.norm = nn.LayerNorm(config.width) if config.layers.generation == "journal" else None

    def forward(self, x: Tensor) -> Tensor:
        x = self.conv(super().forward(x), x)
        return x if self.norm is None else self.norm(x)


class OtherScale(nn.Module):
    """What `ATD` has for its own scale, under the same names."""

    def __init__(self, config: ATDConfig) -> None:
        super().__init__()
        self.head, self.enlarge = make_head(config), _bicubic(config.scale)
        zeroed(self.head.last)


def _bicubic(scale: int) -> nn.Module:
    return nn.Upsample(scale_factor=scale, mode="bicubic") if scale > 1 else nn.Identity()


class ATD(Network):
    config: ATDConfig
    mean: Tensor

    def __init__(self, config: ATDConfig) -> None:
        super().__init__()
        self.config = config
        mean = config.mean if config.subtract_mean and config.channels == 3 else [0.0]
        self.register_buffer("mean", torch.tensor(mean)[:, None, None], persistent=False)
        self.first = conv(config.channels * config.stem**2, config.width)
        self.first_norm = nn.LayerNorm(config.width)
        self.blocks = Layers(ResidualBlock(block, config.bottleneck) for block in config.blocks())
        self.last_norm = nn.LayerNorm(config.width)
        self.after_body = ResidualConv(config.width, config.bottleneck)
        self.head = make_head(config)
        if config.skip:
            self.enlarge = _bicubic(config.scale)
            zeroed(self.head.last)
            favour_detail(self.first)
        if config.other_scales:
            self.others = nn.ModuleDict({f"x{s}": OtherScale(config.at_scale(s)) for s in config.other_scales})

    def forward(self, image: Tensor, scale: int | None = None) -> Tensor:
        return self._picture(self._features(image), image, scale or self.config.scale)

    def at_each_scale(self, inputs: Mapping[int, Sequence[Tensor]]) -> list[Tensor]:
        images = [image for (image,) in inputs.values()]
        features = self._features(torch.cat(images)).split([len(image) for image in images])
        return [self._picture(*parts) for parts in zip(features, images, inputs, strict=True)]

    def _features(self, image: Tensor) -> Tensor:
        centred = F.pixel_unshuffle(mirror_to_multiple(image, self.config.multiple) - self.mean, self.config.stem)
        x = self.first_norm(to_map(full_precision(self.first, centred)))
        for block in self.blocks:
            x = block(x)
        # Making F₀ again is cheaper than holding it in memory all along.
        return self.after_body(self.last_norm(x), to_map(full_precision(self.first, centred)))

    def _picture(self, x: Tensor, image: Tensor, scale: int) -> Tensor:
        config = self.config
        end: Any = self if scale == config.scale else self.others[f"x{scale}"]
        x = end.head(to_image(x))
        x = x.narrow(2, 0, image.shape[2] * scale).narrow(3, 0, image.shape[3] * scale)
        if config.skip:
            return x + end.enlarge(image)
        return x + (image if config.head == "same-size" else self.mean)

    def at_scale(self, scale: int) -> "ATD":
        if not self.config.other_scales:
            return self
        single = copy.copy(self)
        single._modules = {name: part for name, part in self._modules.items() if name != "others"}
        if scale != self.config.scale:
            single._modules |= self.others[f"x{scale}"]._modules
        single.config = self.config.at_scale(scale)
        return single
