"""DARTS's transformer: gated double attention between two streams, in stages. Maps are [B, H, W, C]."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from redetail.networks.base import conv, linear, position_table, to_image, to_map
from redetail.networks.darts.config import BlockSettings
from redetail.ops.attention import WindowAttention
from redetail.ops.precision import full_precision


class DoubleAttention(nn.Module):
    """A = (1 − σ(λ)) · softmax(Q K_lrᵀ/√d + B) + σ(λ) · softmax(Q K_refᵀ/√d + B), and the result is A · V_ref.

    Both terms are window attentions with the same values, so they are computed as such and mixed afterwards.
    """

    def __init__(self, config: BlockSettings) -> None:
        super().__init__()
        self.config = config
        width, mode = config.width, config.attention
        self.query = linear(width, width)
        self.own_key = linear(width, width) if mode != "cross" else None
        self.own_value = linear(width, width) if mode == "self" or config.closable else None
        self.reference_key = linear(width, width) if mode != "self" else None
        self.reference_value = linear(width, width) if mode != "self" else None
        self.position_bias = position_table(config.window, config.heads)
        self.gate = nn.Parameter(torch.full((config.heads,), float(mode == "gated")), mode == "gated")  # λ
        self.windows = WindowAttention(config.window)
        self.proj = linear(width, width)

    def forward(self, x: Tensor, reference: Tensor | None, confidence: Tensor | None) -> Tensor:
        gate = self.gate.sigmoid().repeat_interleave(self.config.width // self.config.heads)
        values = None if self.own_value is None else self.own_value(x)
        keys = [] if self.own_key is None else [(self.own_key(x), False)]
        if reference is not None and self.reference_key is not None and self.reference_value is not None:
            keys.append((self.reference_key(reference), True))
            theirs = self.reference_value(reference)
            if values is None or confidence is None:
                values = theirs
            else:
                values, gate = values + confidence.to(values.dtype) * (theirs - values), gate * confidence
        assert values is not None
        queries = self.query(x)
        terms = [self._attend(queries, key, is_reference, values) for key, is_reference in keys]
        return self.proj(terms[0] if len(terms) == 1 else terms[0] + gate * (terms[1] - terms[0]))

    def _attend(self, queries: Tensor, keys: Tensor, is_reference: bool, values: Tensor) -> Tensor:
        """The first half of the heads sees the input in plain windows, and the second half in shifted ones."""
        shift = self.config.window // 2
        halves = zip(*(tensor.chunk(2, -1) for tensor in (queries, keys, values, self.position_bias)), strict=True)
        results = []
        for own_shift, (q, k, v, bias) in zip((0, shift), halves, strict=True):
            if self.config.like_with_like:
                results.append(self.windows(torch.cat([q, k, v], -1), bias, own_shift))
                continue
            # The reference's windows are shifted just where the input's are not.
            other_shift = own_shift if self.config.attention == "self" else shift - own_shift
            key_shift = other_shift if is_reference else own_shift
            qkv = torch.cat([_rolled(q, own_shift), _rolled(k, key_shift), _rolled(v, other_shift)], -1)
            results.append(_rolled(self.windows(qkv, bias, 0), -own_shift))
        return torch.cat(results, -1)


class Block(nn.Module):
    def __init__(self, config: BlockSettings) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(config.width)
        self.reference_norm = nn.LayerNorm(config.width) if config.attention != "self" else None
        self.attention = DoubleAttention(config)
        self.mlp_norm = nn.LayerNorm(config.width)
        self.fc1 = linear(config.width, int(config.width * config.ratio))
        self.fc2 = linear(int(config.width * config.ratio), config.width)

    def forward(self, x: Tensor, reference: Tensor | None, confidence: Tensor | None) -> Tensor:
        if reference is not None and self.reference_norm is not None:
            reference = self.reference_norm(reference)
        x = x + self.attention(self.norm(x), reference, confidence)
        return x + self.fc2(F.gelu(self.fc1(self.mlp_norm(x))))


class Embedding(nn.Module):
    """A view of the reference, pixel by pixel."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.conv, self.first_norm = conv(channels, width), nn.LayerNorm(width)
        self.linear, self.last_norm = linear(width, width), nn.LayerNorm(width)

    def forward(self, view: Tensor) -> Tensor:
        x = self.first_norm(to_map(full_precision(self.conv, view)))
        return full_precision(self.last_norm, self.linear(x))


class Upsampling(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.linear = nn.LayerNorm(width), linear(width, width)
        self.position_gain = nn.Parameter(torch.zeros(1))

    def forward(self, x: Tensor) -> Tensor:
        x = self.linear(self.norm(to_map(enlarged(to_image(x), 2))))
        return x + self.position_gain * position_code(x)


class Stage(nn.Module):
    def __init__(self, config: BlockSettings, view_channels: int, first: bool) -> None:
        super().__init__()
        self.upsampling = None if first else Upsampling(config.width)
        self.embedding = Embedding(view_channels, config.width) if config.attention != "self" else None
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.depth))

    def forward(self, x: Tensor, view: Tensor, confidence: Tensor | None) -> Tensor:
        if self.upsampling is not None:
            x = self.upsampling(x)
        reference = None if self.embedding is None else self.embedding(view)
        for block in self.blocks:
            x = block(x, reference, confidence)
        return x


def position_code(like: Tensor) -> Tensor:
    """Sines and cosines of the row, then of the column: [H, W, C]."""
    (_, height, width, channels), device = like.shape, like.device
    frequencies = 10000 ** -(torch.arange(channels // 4, device=device) / (channels // 4))
    rows, columns = (torch.arange(size, device=device)[:, None] * frequencies for size in (height, width))
    y, x = (torch.cat([angles.sin(), angles.cos()], 1) for angles in (rows, columns))
    return torch.cat([y[:, None].expand(-1, width, -1), x.expand(height, -1, -1)], 2)


def enlarged(image: Tensor, factor: int) -> Tensor:
    return image if factor == 1 else F.interpolate(image, scale_factor=factor, mode="bilinear")


def _rolled(x: Tensor, shift: int) -> Tensor:
    return x.roll((-shift, -shift), (1, 2)) if shift else x
