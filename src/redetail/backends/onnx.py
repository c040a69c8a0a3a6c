"""The back end that ONNX export traces.

The two self-attentions become single opaque calls, which `TRANSLATIONS` then spells out in ONNX operators. Tracing
thus makes no assumption about the size, and the sort is a counting sort, with no TopK for TensorRT to cap.
"""

from typing import Any

import torch
from onnx import TensorProto
from onnxscript import opset18
from torch import Tensor

from redetail.backends.base import Backend, StandIn
from redetail.networks.atd.layer import Refinement
from redetail.ops.attention import WRAP_PENALTY, GroupAttention, WindowAttention, dictionary_scores, relative_positions

op: Any = opset18
Value = Any  # a value in the ONNX graph


@torch.library.custom_op("redetail::windows", mutates_args=())
def _windows(qkv: Tensor, bias: Tensor, side: int, shift: int) -> Tensor:
    raise NotImplementedError("this is only traced")


@torch.library.custom_op("redetail::groups", mutates_args=())
def _groups(qkv: Tensor, categories: Tensor, scale: Tensor, entries: int, heads: int, size: int) -> Tensor:
    raise NotImplementedError("this is only traced")


for _operation in (_windows, _groups):
    _operation.register_fake(lambda qkv, *_: qkv.new_empty(*qkv.shape[:3], qkv.shape[3] // 3))


class OnnxWindows(StandIn, WindowAttention, replaces=WindowAttention):
    def forward(self, qkv: Tensor, table: Tensor, shift: int) -> Tensor:
        return _windows(qkv, table[relative_positions(self.side)].permute(2, 0, 1).to(qkv.dtype), self.side, shift)


class OnnxGroups(StandIn, GroupAttention, replaces=GroupAttention):
    def forward(self, qkv: Tensor, categories: Tensor, scale: Tensor | None) -> Tensor:
        if scale is None:
            scale = torch.full((1,), (qkv.shape[3] / 3 / self.heads) ** -0.5)
        return _groups(qkv, categories, scale.to(qkv.dtype), self.entries, self.heads, self.size)


class OnnxRefinement(StandIn, Refinement, replaces=Refinement):
    """Never flattens the map, which would tie the trace to one size."""

    def summary(self, queries: Tensor, keys: Tensor, x: Tensor) -> Tensor:
        attention = dictionary_scores(queries, keys[:, None]).softmax(-1)  # [B, H, W, M]
        centred = attention - attention.mean((1, 2), keepdim=True)
        logits = centred * (self.norm.weight * (centred.square().mean((1, 2), keepdim=True) + self.norm.eps).rsqrt())
        weights = (logits - logits.amax((1, 2), keepdim=True)).exp()  # the norm's offset cancels in a softmax
        return (weights.mT @ x).sum(1) / weights.sum((1, 2))[..., None]


class OnnxBackend(Backend):
    name = "onnx"

    def stand_ins(self) -> list[type[StandIn]]:
        return [OnnxWindows, OnnxGroups, OnnxRefinement]


def _spell_windows(qkv: Value, bias: Value, side: int, shift: int) -> Value:
    heads, width = bias.shape[0], qkv.shape[3] // 3
    size = op.Shape(qkv, start=1, end=3)
    height, length = op.Gather(size, 0), op.Gather(size, 1)
    y = op.Reshape(op.Add(op.Range(0, height, 1), shift), [-1, 1, side, 1])
    x = op.Reshape(op.Add(op.Range(0, length, 1), shift), [1, -1, 1, side])
    tokens = op.Reshape(op.Add(op.Mul(op.Mod(y, height), length), op.Mod(x, length)), [1, -1])
    bias = op.Unsqueeze(bias, [0])
    if shift:
        regions = op.Reshape(op.Add(op.Mul(op.Div(y, height), 2), op.Div(x, length)), [-1, 1, side * side, 1])
        apart = op.Not(op.Equal(regions, op.Transpose(regions, perm=[0, 1, 3, 2])))
        bias = op.Add(bias, op.Mul(op.CastLike(apart, qkv), _like(WRAP_PENALTY, qkv)))
    gathered = op.Gather(op.Reshape(qkv, [0, -1, 3 * width]), op.Squeeze(tokens, [0]), axis=1)
    scale = _like((width / heads) ** -0.5, qkv)
    attended = _attend(gathered, op.Constant(value_ints=[side * side]), heads, width, scale, bias)
    return _as_map(op.Gather(attended, op.Squeeze(_inverse(tokens), [0]), axis=1), qkv)


def _spell_groups(qkv: Value, categories: Value, scale: Value, entries: int, heads: int, size: int) -> Value:
    width = qkv.shape[3] // 3
    category = op.Reshape(categories, [0, -1, 1])
    count = op.Shape(category, start=1, end=2)
    # A token's place is the number of tokens in lower categories, plus the number before it in its own.
    members = op.Cast(op.Equal(category, op.Range(0, entries, 1)), to=TensorProto.INT32)
    lower = op.CumSum(op.ReduceSum(members, [1]), 2, exclusive=1)
    places = op.Cast(
        op.GatherElements(op.Add(op.CumSum(members, 1, exclusive=1), lower), category, axis=2), to=TensorProto.INT64
    )
    order = _inverse(op.Squeeze(places, [2]))
    group = op.Min(count, op.Constant(value_ints=[size]))
    lacking = op.Mod(op.Sub(group, op.Mod(count, group)), group)
    filled = op.Concat(order, op.Slice(order, op.Sub(count, lacking), count, [1]), axis=1)
    gathered = op.GatherND(op.Reshape(qkv, [0, -1, 3 * width]), op.Unsqueeze(filled, [2]), batch_dims=1)
    return _as_map(op.GatherND(_attend(gathered, group, heads, width, scale), places, batch_dims=1), qkv)


def _attend(qkv: Value, set_size: Value, heads: int, width: int, scale: Value, bias: Value = None) -> Value:
    """[B, sets · g, 3C] -> [B, sets · g, C]"""
    shape = op.Concat(
        op.Constant(value_ints=[0, -1]), set_size, op.Constant(value_ints=[3 * heads, width // heads]), axis=0
    )
    split = op.Transpose(op.Reshape(qkv, shape), perm=[0, 1, 3, 2, 4])
    q, k, v = (op.Slice(split, [i * heads], [(i + 1) * heads], [2]) for i in range(3))
    scores = op.MatMul(op.Mul(q, scale), op.Transpose(k, perm=[0, 1, 2, 4, 3]))
    weights = op.Softmax(scores if bias is None else op.Add(scores, bias), axis=-1)
    return op.Reshape(op.Transpose(op.MatMul(weights, v), perm=[0, 1, 3, 2, 4]), [0, -1, width])


def _inverse(permutations: Value) -> Value:
    positions = op.Range(0, op.Gather(op.Shape(permutations), 1), 1)
    return op.ScatterElements(permutations, permutations, op.Expand(positions, op.Shape(permutations)), axis=1)


def _as_map(tokens: Value, qkv: Value) -> Value:
    return op.Reshape(tokens, op.Concat(op.Shape(qkv, end=3), op.Constant(value_ints=[qkv.shape[3] // 3]), axis=0))


def _like(number: float, value: Value) -> Value:
    return op.CastLike(op.Constant(value_float=number), value)


TRANSLATIONS: dict[Any, Any] = {
    torch.ops.redetail.windows.default: _spell_windows,
    torch.ops.redetail.groups.default: _spell_groups,
}
