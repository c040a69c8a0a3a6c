"""The one transformer layer of ATD, ATD-light and ATD-U, in both generations. Maps are [B, H, W, C]."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from redetail.networks.atd.config import BlockConfig
from redetail.networks.base import Layers, linear, position_table, to_image, to_map
from redetail.ops.attention import DictionaryAttention, GroupAttention, WindowAttention, dictionary_scores
from redetail.ops.precision import autocasting, full_precision


class TDCA(nn.Module):
    """Token dictionary cross-attention (Eq. 10), whose arg-max is a token's category (Eq. 12)."""

    def __init__(self, config: BlockConfig) -> None:
        super().__init__()
        settings, cvpr = config.layers, config.layers.generation == "cvpr"
        self.query = linear(config.width, config.reduced_width, settings.bias)
        self.key = linear(config.width, config.reduced_width, settings.bias)
        self.value = linear(config.width, config.width, settings.bias)
        self.attention = DictionaryAttention()
        self.tau = nn.Parameter(torch.full((config.entries,), 0.5) if cvpr else torch.ones(1))
        self.tau_limit, self.log_temperature = 1 if cvpr else 3, settings.log_temperature

    def keys(self, dictionary: Tensor) -> Tensor:
        """Unit keys, times the temperature of Eq. 11: [1 or B, M, d_r]."""
        tau = self.tau.clamp(0, self.tau_limit)[:, None]
        temperature = 1 + tau * math.log(dictionary.shape[1]) if self.log_temperature else tau
        return F.normalize(self.key(dictionary), dim=-1) * temperature

    def forward(self, x: Tensor, dictionary: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        queries, keys = full_precision(self.query, x), full_precision(self.keys, dictionary)
        enhanced, categories = self.attention(queries, keys, self.value(dictionary))
        return enhanced, categories, queries, keys


class ACMSA(nn.Module):
    """Adaptive category-based self-attention (Eq. 14 and 15)."""

    def __init__(self, config: BlockConfig) -> None:
        super().__init__()
        self.attention = GroupAttention(config.entries, config.heads, config.layers.group_size)
        self.proj = linear(config.width, config.width, config.layers.bias)
        cvpr = config.layers.generation == "cvpr"
        self.log_scale = nn.Parameter(torch.full((1, 1), math.log(10))) if cvpr else None

    def scale(self) -> Tensor | None:
        return None if self.log_scale is None else self.log_scale.clamp(max=math.log(100)).exp()

    def forward(self, qkv: Tensor, categories: Tensor) -> Tensor:
        return self.proj(self.attention(qkv, categories, self.scale()))


class SWMSA(nn.Module):
    """Swin's attention in plain or shifted windows."""

    def __init__(self, config: BlockConfig, shifted: bool) -> None:
        super().__init__()
        self.attention, self.shift = WindowAttention(config.window), config.window // 2 * shifted
        self.position_bias = position_table(config.window, config.heads)
        self.proj = linear(config.width, config.width, config.layers.bias)

    def forward(self, qkv: Tensor) -> Tensor:
        return self.proj(self.attention(qkv, self.position_bias, self.shift))


class CFFN(nn.Module):
    """The category-aware feed-forward network (Eq. 16), or the plain one."""

    def __init__(self, config: BlockConfig) -> None:
        super().__init__()
        settings, hidden = config.layers, int(config.width * config.layers.ratio)
        extra = config.category_width if settings.cffn and settings.generation == "journal" else 0
        self.norm = nn.LayerNorm(config.width)
        self.fc1 = linear(config.width, hidden, settings.bias)
        self.category = linear(config.width, extra, settings.bias) if extra else None
        width, kernel = hidden + extra, settings.kernel
        self.depthwise = nn.Conv2d(width, width, kernel, padding=kernel // 2, groups=width, bias=settings.bias)
        self.fc2 = linear(width, config.width, settings.bias)

    def forward(self, x: Tensor, dictionary: Tensor, categories: Tensor) -> Tensor:
        u = F.gelu(self.fc1(self.norm(x)))
        if self.category is not None:
            u = torch.cat([u, F.embedding(categories, self.category(dictionary[0]))], -1)
        return self.fc2(u + F.gelu(to_map(self.depthwise(to_image(u)))))


class Refinement(nn.Module):
    """The CVPR generation moves each dictionary entry toward the tokens that attended to it."""

    def __init__(self, config: BlockConfig) -> None:
        super().__init__()
        self.norm = nn.InstanceNorm1d(config.entries, affine=True)
        self.sigma = nn.Parameter(torch.zeros(config.entries, 1))

    def summary(self, queries: Tensor, keys: Tensor, x: Tensor) -> Tensor:
        attention = dictionary_scores(queries.flatten(1, 2), keys).softmax(-1).mT  # [B, M, N]
        return self.norm(attention).softmax(-1) @ x.flatten(1, 2)

    def forward(self, dictionary: Tensor, queries: Tensor, keys: Tensor, x: Tensor) -> Tensor:
        return full_precision(self.summary, queries, keys, x).lerp(dictionary, self.sigma.sigmoid())


class Layer(nn.Module):
    """X + TDCA + AC-MSA + SW-MSA (Eq. 7), then the FFN. Returns the map, and the dictionary for the next layer."""

    def __init__(self, config: BlockConfig, index: int) -> None:
        super().__init__()
        settings = config.layers
        self.norm = nn.LayerNorm(config.width)
        self.qkv = linear(config.width, 3 * config.width, settings.bias)
        self.tdca = TDCA(config) if settings.tdca else None
        self.acmsa = ACMSA(config) if settings.acmsa else None
        self.swmsa = SWMSA(config, shifted=index % 2 == 1)
        self.ffn = CFFN(config)
        refines = settings.generation == "cvpr" and settings.tdca and index < config.depth - 1
        self.refinement = Refinement(config) if refines else None

    def forward(self, x: Tensor, dictionary: Tensor) -> tuple[Tensor, Tensor]:
        normed, categories = self.norm(x), None
        if self.tdca is not None:
            enhanced, categories, queries, keys = self.tdca(normed, dictionary)
            x = x + enhanced
        qkv = self.qkv(normed)
        if self.acmsa is not None:
            x = x + self.acmsa(qkv, categories)
        x = x + self.swmsa(qkv)
        del normed, qkv
        x = x + self.ffn(x, dictionary, categories)
        if self.refinement is not None:
            dictionary = self.refinement(dictionary, queries, keys, x)
        return x, dictionary


class LayerStack(Layers[Layer]):
    def forward(self, x: Tensor, dictionary: Tensor | None) -> Tensor:
        for layer in self:
            x, dictionary = layer(x, dictionary)
        return x


class Block(nn.Module):
    """Layers that share one token dictionary."""

    def __init__(self, config: BlockConfig) -> None:
        super().__init__()
        self.dictionary = nn.Parameter(torch.randn(config.entries, config.width)) if config.layers.tdca else None
        self.layers = LayerStack(Layer(config, index) for index in range(config.depth))

    def forward(self, x: Tensor) -> Tensor:
        x = x.float() if autocasting(x) else x  # the residual stream is never lowered
        return self.layers(x, None if self.dictionary is None else self.dictionary[None])
