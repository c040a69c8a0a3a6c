"""The back end for CUDA and MPS, and for a CPU without the native kernels.

Only the attentions get stand-ins: they keep their indices and masks, mask only the windows that need it, and work in
chunks. Every layer with weights is still called, so there is nothing that they could ignore. Nothing waits for the
device, so a pass can be compiled whole or captured as a CUDA graph.
"""

from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from redetail.backends.base import Backend, Checkpointed, StandIn, tracing
from redetail.networks.atd.layer import Layer
from redetail.networks.darts.blocks import Block
from redetail.ops import attention as plain
from redetail.ops.attention import DictionaryAttention, GroupAttention, WindowAttention, attend, gathered
from redetail.ops.precision import full_precision

CPU_CHUNK = 1 << 19  # numbers in one intermediate result, so that the cache holds a chunk's work
GPU_CHUNK = 1 << 27


class WindowPlan(NamedTuple):
    positions: Tensor  # [query, key]
    inner: Tensor  # token numbers, [windows, side²]
    edge: Tensor  # those of the last row and column of shifted windows
    apart: Tensor  # [edge windows, 1, query, key]
    places: Tensor  # of each token among the inner windows' and then the edge's: [B, H, W]


def plan_windows(batch: int, height: int, width: int, side: int, shift: int, device: torch.device) -> WindowPlan:
    def edge(windows: Tensor) -> Tensor:
        last = torch.cat([windows[:, -1], windows[:, :-1, -1]], 1).flatten(0, 1)
        return last if shift else last[:0]

    tokens = torch.arange(batch * height * width, device=device).view(batch, height, width)
    windows = plain.partition(tokens.roll((-shift, -shift), (1, 2)), side)
    regions = plain.wrap_regions(height, width, side, shift, device).expand_as(windows)
    inner = (windows[:, :-1, :-1] if shift else windows).flatten(0, 2)
    order = torch.cat([inner, edge(windows)]).flatten()
    places = order.scatter(0, order, tokens.flatten()).view_as(tokens)
    return WindowPlan(plain.relative_positions(side, device), inner, edge(windows), plain.apart(edge(regions)), places)


# A plan made in inference mode could not serve a later pass that trains.
_kept_plan = lru_cache(maxsize=16)(torch.inference_mode(False)(plan_windows))


class TorchWindows(StandIn, WindowAttention, replaces=WindowAttention):
    def forward(self, qkv: Tensor, table: Tensor, shift: int) -> Tensor:
        (batch, height, width, channels), heads = qkv.shape, table.shape[1]
        make_plan = plan_windows if tracing() or type(qkv) is not Tensor else _kept_plan
        plan = make_plan(batch, height, width, self.side, shift, qkv.device)
        bias = table.T.to(qkv.dtype)[None, :, plan.positions].contiguous()
        attended = [attend(gathered(qkv, part), heads, bias) for part in _chunks(plan.inner, self.side**2 * channels)]
        for windows, apart in zip(*(_chunks(x, heads * self.side**4) for x in (plan.edge, plan.apart)), strict=True):
            attended.append(attend(gathered(qkv, windows), heads, bias.add(apart, alpha=plain.WRAP_PENALTY)))
        return gathered(_joined(attended), plan.places)  # MPS has `index_copy_` late, and slowly


class TorchGroups(StandIn, GroupAttention, replaces=GroupAttention):
    def forward(self, qkv: Tensor, categories: Tensor, scale: Tensor | None) -> Tensor:
        groups, places = plain.category_groups(categories, self.size)
        chunks = _chunks(groups, groups.shape[1] * qkv.shape[3])
        return gathered(_joined([attend(gathered(qkv, chunk), self.heads, scale=scale) for chunk in chunks]), places)


class TorchDictionary(StandIn, DictionaryAttention, replaces=DictionaryAttention):
    def forward(self, queries: Tensor, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        mixed, categories = [], []
        for chunk in _chunks(queries.flatten(1, 2), len(queries) * keys.shape[1], axis=1):
            scores = full_precision(plain.dictionary_scores, chunk, keys)
            mixed.append(scores.softmax(-1) @ values)
            categories.append(scores.max(-1).indices)  # on a CPU, several times as fast as argmax
        return _joined(mixed, 1).unflatten(1, queries.shape[1:3]), _joined(categories, 1).view(queries.shape[:3])


class TorchLayer(Checkpointed, Layer, replaces=Layer): ...


class TorchDARTSBlock(Checkpointed, Block, replaces=Block): ...


class TorchBackend(Backend):
    name = "torch"

    def stand_ins(self) -> list[type[StandIn]]:
        return [TorchWindows, TorchGroups, TorchDictionary, TorchLayer, TorchDARTSBlock]


def _chunks(x: Tensor, numbers_each: int, axis: int = 0) -> tuple[Tensor, ...]:
    if not x.shape[axis]:
        return ()
    if torch.is_grad_enabled() or tracing():
        return (x,)
    return x.split(max(2, (CPU_CHUNK if x.is_cpu else GPU_CHUNK) // numbers_each), axis)


def _joined(chunks: list[Tensor], axis: int = 0) -> Tensor:
    return chunks[0] if len(chunks) == 1 else torch.cat(chunks, axis)
