"""The PyTorch engine, which also defines what every other engine must compute.

Maps are [B, H, W, C] throughout. The residual stream, the norms and whatever decides a category stay fp32;
other products run in the engine's precision. An `onto` argument is added to the result, and an engine may
overwrite it when no gradient is recorded.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from redetail.ops.groups import category_groups
from redetail.ops.windows import relative_positions, window_sets

Result = TypeVar("Result")

CHUNK_NUMBERS = 1 << 19  # of one intermediate result, so that a CPU's cache holds a chunk's work


class Engine:
    name = "torch"

    def __init__(self, dtype: torch.dtype = torch.float32, *, recompute: bool = False) -> None:
        self.dtype = dtype
        self.recompute = recompute

    def run(self, layer: Callable[..., Result], *arguments: object) -> Result:
        """Call a layer, with gradient checkpointing if that is on."""
        if self.recompute and torch.is_grad_enabled():
            result: Result = checkpoint(layer, *arguments, use_reentrant=False)
            return result
        return layer(*arguments)

    @contextmanager
    def reusing_buffers(self) -> Iterator[None]:
        """Mark a stretch of work whose intermediate results have the same few sizes."""
        yield

    def copy(self, x: Tensor) -> Tensor:
        """`x` in a form that may be overwritten."""
        return x

    def norm(self, x: Tensor, layer: nn.LayerNorm) -> Tensor:
        return F.layer_norm(cast(x, layer.weight.dtype), layer.normalized_shape, layer.weight, layer.bias, layer.eps)

    def linear(self, x: Tensor, layer: nn.Linear, *, onto: Tensor | None = None, exact: bool = False) -> Tensor:
        x, weight, bias = self._operands(x, layer, exact)
        return _added(F.linear(x, weight, bias), onto)

    def conv(self, x: Tensor, layer: nn.Conv2d, *, onto: Tensor | None = None, exact: bool = False) -> Tensor:
        """A convolution that keeps the size, by zero padding."""
        x, weight, bias = self._operands(x, layer, exact)
        y = F.conv2d(x.permute(0, 3, 1, 2), weight, bias, padding=layer.kernel_size[0] // 2, groups=layer.groups)
        return _added(y.permute(0, 2, 3, 1), onto)

    def expand(self, x: Tensor, layer: nn.Linear, extra: Tensor | None = None) -> Tensor:
        """GELU(layer(x)), joined with `extra` along channels."""
        hidden = F.gelu(self.linear(x, layer))
        return hidden if extra is None else torch.cat([hidden, cast(extra, hidden.dtype)], -1)

    def depthwise(self, u: Tensor, layer: nn.Conv2d) -> Tensor:
        """u + GELU(layer(u))"""
        return u + F.gelu(self.conv(u, layer))

    def dictionary_attention(
        self, queries: Tensor, keys: Tensor, values: Tensor, onto: Tensor
    ) -> tuple[Tensor, Tensor]:
        """softmax(unit queries · keys) · values, and each token's best key. Keys and values are [1 or B, M, ·]."""
        mixed, categories = [], []
        for chunk in self._chunks(queries.flatten(1, 2), 1, keys.shape[1]):
            scores = dictionary_scores(chunk, keys)
            categories.append(scores.max(-1).indices)
            mixed.append(self._lowered(scores.softmax(-1)) @ self._lowered(values))
        return onto + torch.cat(mixed, 1).view_as(onto), torch.cat(categories, 1).view(onto.shape[:3])

    def dictionary_summary(self, queries: Tensor, keys: Tensor, norm: nn.InstanceNorm1d, x: Tensor) -> Tensor:
        """What each entry saw of `x`: softmax over tokens of its normalised attention, times `x`. [B, M, C]"""
        attention = dictionary_scores(queries.flatten(1, 2), keys).softmax(-1).mT  # [B, M, N]
        return F.instance_norm(attention, weight=norm.weight, bias=norm.bias).softmax(-1) @ x.flatten(1, 2)

    def window_attention(self, qkv: Tensor, table: Tensor, side: int, shift: int) -> Tensor:
        """Multi-head attention in windows; `table` is the relative position bias, [(2·side − 1)², heads]."""
        bias = table[relative_positions(side, table.device)].permute(2, 0, 1)
        out = qkv.new_empty(qkv.shape[:3].numel(), qkv.shape[3] // 3)
        for tokens, set_bias in window_sets(qkv.shape, side, shift, bias):
            set_bias = set_bias.to(qkv.dtype).contiguous()[None]
            for chunk in self._chunks(tokens, 0, side * side * qkv.shape[3]) if len(tokens) else ():
                attended = self._attend(_gathered(qkv, chunk), table.shape[1], bias=set_bias)
                out.index_copy_(0, chunk.flatten(), attended.flatten(0, 1))
        return out.view(*qkv.shape[:3], -1)

    def category_attention(
        self, qkv: Tensor, categories: Tensor, entries: int, heads: int, size: int, scale: Tensor | None = None
    ) -> Tensor:
        """Multi-head attention in groups of `size` tokens, sorted by category. `scale` replaces 1/√(head width)."""
        groups, places = category_groups(categories, size)
        chunks = self._chunks(groups, 0, groups.shape[1] * qkv.shape[3])
        attended = torch.cat([self._attend(_gathered(qkv, chunk), heads, scale=scale) for chunk in chunks])
        return attended.flatten(0, 1).index_select(0, places).view(*qkv.shape[:3], -1)

    def _attend(self, qkv: Tensor, heads: int, *, bias: Tensor | None = None, scale: Tensor | None = None) -> Tensor:
        """[sets, g, 3C] -> [sets, g, C]"""
        split = qkv.unflatten(-1, (3, heads, -1))
        width = split.shape[-1]
        if qkv.is_cuda and width % 8:  # the fused kernels take no other widths
            split = F.pad(split, (0, -width % 8))
        q, k, v = split.permute(2, 0, 3, 1, 4)
        if scale is not None:
            q = q * (scale * width**0.5).to(q.dtype)
        out = F.scaled_dot_product_attention(q, k, v, bias, scale=width**-0.5)
        return out[..., :width].transpose(1, 2).flatten(2)

    def _chunks(self, x: Tensor, axis: int, numbers_each: int) -> tuple[Tensor, ...]:
        if torch.is_grad_enabled():
            return (x,)
        budget = CHUNK_NUMBERS if x.is_cpu else CHUNK_NUMBERS << 7
        return x.split(max(2, budget // numbers_each), axis)

    def _lowered(self, x: Tensor) -> Tensor:
        return x if self.dtype == torch.float32 else x.to(self.dtype)

    def _operands(self, x: Tensor, layer: nn.Linear | nn.Conv2d, exact: bool) -> tuple[Tensor, Tensor, Tensor | None]:
        weight = layer.weight if exact else self._lowered(layer.weight)
        return cast(x, weight.dtype), weight, None if layer.bias is None else cast(layer.bias, weight.dtype)


def cast(x: Tensor, dtype: torch.dtype) -> Tensor:
    """Unlike `to`, this leaves nothing in a traced graph when there is nothing to do."""
    return x if x.dtype == dtype else x.to(dtype)


def dictionary_scores(queries: Tensor, keys: Tensor) -> Tensor:
    """[B, N, d_r] and [1 or B, M, d_r] -> [B, N, M]"""
    return F.normalize(queries, dim=-1) @ keys.mT


def _gathered(qkv: Tensor, tokens: Tensor) -> Tensor:
    return qkv.flatten(0, 2).index_select(0, tokens.flatten()).unflatten(0, tokens.shape)


def _added(y: Tensor, onto: Tensor | None) -> Tensor:
    return y if onto is None else onto + y
