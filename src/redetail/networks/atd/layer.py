"""The one transformer layer of ATD, ATD-light and ATD-U, in both generations. Maps are [B, H, W, C]."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from redetail.networks.atd.config import BlockConfig
from redetail.networks.base import linear, position_table
from redetail.ops.engine import Engine


class TDCA(nn.Module):
    """Token dictionary cross-attention (Eq. 10), whose arg-max is a token's category (Eq. 12)."""

    def __init__(self, config: BlockConfig) -> None:
        super().__init__()
        self.settings = config.layers
        self.query = linear(config.width, config.reduced_width, config.layers.bias)
        self.key = linear(config.width, config.reduced_width, config.layers.bias)
        self.value = linear(config.width, config.width, config.layers.bias)
        cvpr = config.layers.generation == "cvpr"
        self.tau = nn.Parameter(torch.full((config.entries,), 0.5) if cvpr else torch.ones(1))
        self.tau_limit = 1 if cvpr else 3

    def keys(self, dictionary: Tensor) -> Tensor:
        """Unit keys, times the temperature of Eq. 11: [1 or B, M, d_r]."""
        tau = self.tau.clamp(0, self.tau_limit)[:, None]
        temperature = 1 + tau * math.log(dictionary.shape[1]) if self.settings.log_temperature else tau
        return F.normalize(self.key(dictionary), dim=-1) * temperature

    def forward(self, queries: Tensor, dictionary: Tensor, onto: Tensor, ops: Engine) -> tuple[Tensor, Tensor]:
        return ops.dictionary_attention(queries, self.keys(dictionary), self.value(dictionary), onto)


class ACMSA(nn.Module):
    """Adaptive category-based self-attention (Eq. 14 and 15)."""

    def __init__(self, config: BlockConfig) -> None:
        super().__init__()
        self.sizes = config.entries, config.heads, config.layers.group_size
        self.proj = linear(config.width, config.width, config.layers.bias)
        cvpr = config.layers.generation == "cvpr"
        self.log_scale = nn.Parameter(torch.full((1, 1), math.log(10))) if cvpr else None

    def forward(self, qkv: Tensor, categories: Tensor, onto: Tensor, ops: Engine) -> Tensor:
        scale = None if self.log_scale is None else self.log_scale.clamp(max=math.log(100)).exp()
        return ops.linear(ops.category_attention(qkv, categories, *self.sizes, scale), self.proj, onto=onto)


class SWMSA(nn.Module):
    """Swin's attention in plain or shifted windows."""

    def __init__(self, config: BlockConfig, shifted: bool) -> None:
        super().__init__()
        self.window, self.shift = config.window, config.window // 2 * shifted
        self.position_bias = position_table(config.window, config.heads)
        self.proj = linear(config.width, config.width, config.layers.bias)

    def forward(self, qkv: Tensor, onto: Tensor, ops: Engine) -> Tensor:
        return ops.linear(ops.window_attention(qkv, self.position_bias, self.window, self.shift), self.proj, onto=onto)


class CFFN(nn.Module):
    """The category-aware feed-forward network (Eq. 16), or the plain one."""

    def __init__(self, config: BlockConfig) -> None:
        super().__init__()
        settings, hidden = config.layers, int(config.width * config.layers.ratio)
        extra = config.category_width if settings.cffn and settings.generation == "journal" else 0
        self.norm = nn.LayerNorm(config.width)
        self.fc1 = linear(config.width, hidden, settings.bias)
        self.category = linear(config.width, extra, settings.bias) if extra else None
        width = hidden + extra
        self.depthwise = nn.Conv2d(width, width, settings.kernel, groups=width, bias=settings.bias)
        self.fc2 = linear(width, config.width, settings.bias)

    def forward(self, x: Tensor, dictionary: Tensor, categories: Tensor | None, ops: Engine) -> Tensor:
        delta = None
        if self.category is not None and categories is not None:
            delta = F.embedding(categories, self.category(dictionary[0]))
        u = ops.expand(ops.norm(x, self.norm), self.fc1, delta)
        return ops.linear(ops.depthwise(u, self.depthwise), self.fc2, onto=x)


class Refinement(nn.Module):
    """The CVPR generation moves each dictionary entry toward the tokens that attended to it."""

    def __init__(self, config: BlockConfig) -> None:
        super().__init__()
        self.norm = nn.InstanceNorm1d(config.entries, affine=True)
        self.sigma = nn.Parameter(torch.zeros(config.entries, 1))

    def forward(self, dictionary: Tensor, queries: Tensor, keys: Tensor, x: Tensor, ops: Engine) -> Tensor:
        kept = self.sigma.sigmoid()
        return kept * dictionary + (1 - kept) * ops.dictionary_summary(queries, keys, self.norm, x)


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

    def forward(self, x: Tensor, dictionary: Tensor, ops: Engine) -> tuple[Tensor, Tensor]:
        n = ops.norm(x, self.norm)
        qkv = ops.linear(n, self.qkv)
        categories = None
        if self.tdca is not None:
            queries = ops.linear(n, self.tdca.query, exact=True)
            x, categories = self.tdca(queries, dictionary, x, ops)
        del n  # each `del` hands a buffer on to the next step
        if self.acmsa is not None:
            x = self.acmsa(qkv, categories, x, ops)
        x = self.swmsa(qkv, x, ops)
        del qkv
        x = self.ffn(x, dictionary, categories, ops)
        if self.tdca is not None and self.refinement is not None:
            dictionary = self.refinement(dictionary, queries, self.tdca.keys(dictionary), x, ops)
        return x, dictionary


class Block(nn.Module):
    """Layers that share one token dictionary. Without gradients, it may overwrite its input."""

    def __init__(self, config: BlockConfig) -> None:
        super().__init__()
        self.dictionary = nn.Parameter(torch.randn(config.entries, config.width)) if config.layers.tdca else None
        self.layers = nn.ModuleList(Layer(config, index) for index in range(config.depth))

    def forward(self, x: Tensor, ops: Engine) -> Tensor:
        dictionary = None if self.dictionary is None else self.dictionary[None]
        x = x.to(torch.promote_types(x.dtype, torch.float32))  # the residual stream is never lowered
        for layer in self.layers:
            x, dictionary = ops.run(layer, x, dictionary, ops)
        return x
