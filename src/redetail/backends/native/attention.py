"""The first half of an ATD layer on the kernels: x + TDCA + AC-MSA + SW-MSA."""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from redetail.backends.native.kernels import Kernels
from redetail.backends.native.operation import Operation, Tensors
from redetail.backends.native.projection import Projection


class Windows(NamedTuple):
    side: int
    shift: int
    scale: float


class Groups(NamedTuple):
    entries: int
    size: int
    heads: int
    scale: float


def bias_rows(table: Tensor, side: int) -> Tensor:
    """The position bias as `native/windows.h` reads it: [heads, key's x · y offset · query's x]."""
    return table.T.index_select(1, _table_rows(side))


@cache
@torch.inference_mode(False)
def _table_rows(side: int) -> Tensor:
    key_x, y_offset, query_x = torch.cartesian_prod(*(torch.arange(size) for size in (side, 2 * side - 1, side))).T
    return y_offset * (2 * side - 1) + query_x - key_x + side - 1


class Branches(Operation):
    """`into` gives qkv and then any dictionary queries. `out_of` takes the groups' result, if any, and the windows'."""

    def __init__(self, run: Kernels, into: tuple[Tensor, Tensor], out_of: tuple[Tensor, Tensor], bias: Tensor) -> None:
        super().__init__(run, *into, *out_of, bias)
        weight, offset = into
        split = 3 * weight.shape[1]
        self.qkv = Projection(run, weight[:split], offset[:split], normed=True)
        self.query = Projection(run.in_fp32(), weight[split:], offset[split:]) if len(weight) > split else None
        self.proj, self.bias = Projection(run, *out_of), bias.detach()

    def forward(
        self,
        x: Tensor,
        keys: Tensor | None,
        values: Tensor | None,
        learned_scale: Tensor | None,
        windows: Windows,
        groups: Groups | None,
        overwrite: bool,
        keep_queries: bool,
    ) -> tuple[Any, Tensors]:
        """Gives the new map, the categories, and the dictionary's queries. `groups` holds the scale's value."""
        run, width, joined = self.run, x.shape[-1], self.proj.inputs
        self.windows, self.groups = windows, groups
        if self.training:
            attended, qkv = run.operands(x, joined), run.operands(x, 3 * width)
        else:  # the windows come last, and leave their result where the queries were
            both = run.operands(x, joined + 2 * width)
            attended, qkv = both[..., :joined], both[..., -3 * width :]
        self.qkv(x, qkv)

        shortcut, out, categories, queries = x, x if overwrite else run.floats(x), None, None
        if self.query:
            shortcut, categories = out, torch.empty(x.shape[:3].numel(), dtype=torch.int32)
            queries = torch.empty(*x.shape[:3], self.query.outputs) if keep_queries or self.training else None
            for own_keys, own_values, own_x, *results in _by_dictionary(keys, values, x, out, categories, queries):
                run("dictionary", own_x, self.query.packed, own_keys, own_values, *results)
        if groups:
            run("groups", qkv, categories, *groups, attended[..., :width], None)
        run("windows", qkv, self.bias, *windows, attended[..., -width:], None, False, None)
        self.proj(attended, out, shortcut)
        return (out, categories, queries), (x, keys, values, learned_scale, qkv, attended, categories, queries)

    def backward(self, kept: Any, grad: Tensor, _: None, queries_grad: Tensor | None) -> Tensors:  # type: ignore[override]
        x, keys, values, learned_scale, qkv, attended, categories, queries = kept
        into, out_of, run, width = self.weights[0], self.weights[2], self.run, x.shape[-1]
        out_of_grads = self.proj.weight_grads(attended, grad)
        attended_grad = self.proj.input_grad(out_of, grad, run.operands(attended))

        into_grad, bias_grad = run.operands(x, len(into)), torch.zeros_like(self.bias)
        qkv_grad, own_queries_grad = into_grad[..., : 3 * width], into_grad[..., 3 * width :]
        keys_grad = values_grad = scale_grad = None
        if self.groups:
            run("groups", qkv, categories, *self.groups, attended_grad[..., :width], qkv_grad)
            if learned_scale is not None:
                scale_grad = (qkv[..., :width].float() * qkv_grad[..., :width]).sum() / learned_scale
        run(
            "windows",
            qkv,
            self.bias,
            *self.windows,
            attended_grad[..., -width:],
            qkv_grad,
            bool(self.groups),
            bias_grad,
        )
        if self.query:
            keys_grad, values_grad = torch.zeros_like(keys), torch.zeros_like(values)
            parts = _by_dictionary(keys, values, queries, grad, own_queries_grad, keys_grad, values_grad)
            for own_keys, own_values, own_queries, *grads in parts:
                run("dictionary_backward", own_queries, own_keys, own_values, *grads)
            if queries_grad is not None:
                own_queries_grad += queries_grad

        into_grads = self.qkv.weight_grads(x, into_grad)
        x_grad = self.qkv.through_norm(into, x, into_grad, grad)
        return *into_grads, *out_of_grads, bias_grad, x_grad, keys_grad, values_grad, scale_grad


def _by_dictionary(keys: Any, *others: Any) -> Iterator[tuple[Any, ...]]:
    """All images share the first layer's dictionary. Once it has been refined, each has its own."""
    shares = ([None] * len(keys) if tensor is None else tensor.chunk(len(keys)) for tensor in (keys, *others))
    return zip(*shares, strict=True)


class WindowsAlone(Operation):
    def __init__(self, run: Kernels, bias: Tensor, windows: Windows) -> None:
        super().__init__(run, bias)
        self.settings = bias, *windows

    def forward(self, qkv: Tensor) -> tuple[Tensor, Tensors]:
        out = self.run.operands(qkv, qkv.shape[-1] // 3)
        self.run("windows", qkv, *self.settings, out, None, False, None)
        return out, (qkv,)

    def backward(self, kept: Any, grad: Tensor) -> Tensors:  # type: ignore[override]
        bias_grad, qkv_grad = torch.zeros_like(self.weights[0]), self.run.operands(*kept)
        self.run("windows", *kept, *self.settings, grad, qkv_grad, False, bias_grad)
        return bias_grad, qkv_grad
