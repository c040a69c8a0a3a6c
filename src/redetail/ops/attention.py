"""The three kinds of attention, on maps of [B, H, W, C].

They have no parameters. Each is a module all the same, so that a hook can watch it and a back end can stand in for it.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from redetail.ops.precision import full_precision

WRAP_PENALTY = -100.0


def attend(qkv: Tensor, heads: int, bias: Tensor | None = None, scale: Tensor | None = None) -> Tensor:
    """softmax(Q Kᵀ · scale + bias) V for each head: [sets, g, 3C] -> [sets, g, C]. The scale is 1/√d if absent."""
    split = qkv.unflatten(-1, (3, heads, -1))
    width = split.shape[-1]
    if qkv.is_cuda and width % 8:  # the fused kernels take no other widths
        split = F.pad(split, (0, -width % 8))
    q, k, v = split.permute(2, 0, 3, 1, 4).unbind()
    if scale is not None:
        q = q * (scale * width**0.5).to(q.dtype)
    return F.scaled_dot_product_attention(q, k, v, bias, scale=width**-0.5)[..., :width].transpose(1, 2).flatten(2)


class WindowAttention(nn.Module):
    """Swin's attention in square windows, which `shift` moves down and to the right."""

    def __init__(self, side: int) -> None:
        super().__init__()
        self.side = side

    def forward(self, qkv: Tensor, table: Tensor, shift: int) -> Tensor:
        """`table` is the relative position bias: [(2·side − 1)², heads]."""
        (batch, height, width, _), side = qkv.shape, self.side
        bias = table[relative_positions(side, table.device)].permute(2, 0, 1)[None]
        if shift:
            regions = wrap_regions(height, width, side, shift, qkv.device).flatten(0, 2)
            bias = (bias + WRAP_PENALTY * apart(regions)).repeat(batch, 1, 1, 1)
        windows = partition(qkv.roll((-shift, -shift), (1, 2)), side).flatten(0, 2)
        attended = attend(windows, table.shape[1], bias).view(batch, height // side, width // side, side, side, -1)
        return attended.transpose(2, 3).reshape(batch, height, width, -1).roll((shift, shift), (1, 2))


def relative_positions(side: int, device: torch.device | None = None) -> Tensor:
    """The bias table's row for each pair in a window: [query, key]."""
    position = torch.arange(side * side, device=device)
    y, x = position // side, position % side
    return (y[:, None] - y + side - 1) * (2 * side - 1) + (x[:, None] - x + side - 1)


def partition(x: Tensor, side: int) -> Tensor:
    """[B, H, W, ...] -> [B, rows of windows, columns of windows, side², ...]"""
    return x.unflatten(1, (-1, side)).unflatten(3, (-1, side)).transpose(2, 3).flatten(3, 4)


def wrap_regions(height: int, width: int, side: int, shift: int, device: torch.device) -> Tensor:
    """Which edges each token of the shifted windows has wrapped around: [1, rows, columns, side²]."""
    below, beyond = (torch.arange(size, device=device) >= size - shift for size in (height, width))
    return partition(2 * below[None, :, None] + beyond, side)


def apart(regions: Tensor) -> Tensor:
    """The pairs that only the wrap-around brought together: [windows, side²] -> [windows, 1, query, key]."""
    return regions[:, None, :, None] != regions[:, None, None, :]


class GroupAttention(nn.Module):
    """Attention in groups of `size` tokens, sorted by category; there are `entries` categories."""

    def __init__(self, entries: int, heads: int, size: int) -> None:
        super().__init__()
        self.entries, self.heads, self.size = entries, heads, size

    def forward(self, qkv: Tensor, categories: Tensor, scale: Tensor | None) -> Tensor:
        groups, places = category_groups(categories, self.size)
        attended = attend(gathered(qkv, groups), self.heads, scale=scale)
        return gathered(attended, places)


def category_groups(categories: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Sort each image's tokens by category and cut the list into equal groups (Eq. 14).

    Returns token numbers [groups, g], and each token's place in them [B, H, W]. The tokens that fill up a short last
    group appear twice; their place is the first.
    """
    batch, count = categories.flatten(1).shape
    size = min(size, count)
    order = categories.flatten(1).sort(stable=True).indices
    filled = torch.cat([order, order[:, count - (-count % size) :]], 1)
    places = order.scatter(1, order, torch.arange(count, device=order.device).expand_as(order))
    if batch > 1:
        image = torch.arange(batch, device=order.device)[:, None]
        filled, places = filled + image * count, places + image * filled.shape[1]
    return filled.view(-1, size), places.view_as(categories)


def gathered(x: Tensor, tokens: Tensor) -> Tensor:
    """Tokens by their number in `x`: [..., C] -> [*tokens.shape, C]"""
    return x.flatten(0, -2).index_select(0, tokens.flatten()).unflatten(0, tokens.shape)


class DictionaryAttention(nn.Module):
    """softmax(unit queries · keys) · values, and each token's best key. Keys and values are [1 or B, M, ·]."""

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        scores = full_precision(dictionary_scores, queries, keys[:, None])
        return scores.softmax(-1) @ values[:, None], scores.argmax(-1)


def dictionary_scores(queries: Tensor, keys: Tensor) -> Tensor:
    """[..., N, d_r] and [..., M, d_r] -> [..., N, M]"""
    return F.normalize(queries, dim=-1) @ keys.mT
