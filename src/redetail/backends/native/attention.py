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

    def __init__(
        self, kernels: Kernels, into: tuple[Tensor, Tensor], out_of: tuple[Tensor, Tensor], bias: Tensor
    ) -> None:
        super().__init__(kernels, *into, *out_of, bias)
        weight, offset = into
        split = 3 * weight.shape[1]
        self.qkv = Projection(kernels, weight[:split], offset[:split], normed=True)
        self.query = Projection(kernels.in_fp32(), weight[split:], offset[split:]) if len(weight) > split else None
        self.proj, self.bias = Projection(kernels, *out_of), bias.detach()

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
        kernels, width, joined = self.kernels, x.shape[-1], self.proj.inputs
        self.windows, self.groups = windows, groups
        if self.training:
            attended, qkv = kernels.operands(x, joined), kernels.operands(x, 3 * width)
        else:  # the windows come last, and leave their result where the queries were
            both = kernels.operands(x, joined + 2 * width)
            attended, qkv = both[..., :joined], both[..., -3 * width :]
        self.qkv(x, qkv)

        shortcut, out, categories, queries = x, x if overwrite else kernels.floats(x), None, None
        if self.query:
            shortcut, categories = out, torch.empty(x.shape[:3].numel(), dtype=torch.int32)
            queries = x.new_empty(*x.shape[:3], self.query.outputs) if keep_queries or self.training else None
            for own in _by_dictionary(keys=keys, values=values, x=x, out=out, categories=categories, queries=queries):
                kernels("dictionary", weights=self.query.packed, **own)
        if groups:
            kernels("groups", qkv=qkv, categories=categories, **groups._asdict(), out=attended[..., :width])
        kernels("windows", qkv=qkv, bias=self.bias, **windows._asdict(), out=attended[..., -width:])
        self.proj(attended, out, shortcut)
        return (out, categories, queries), (x, keys, values, learned_scale, qkv, attended, categories, queries)

    def backward(self, kept: Any, grad: Tensor, _: None, queries_grad: Tensor | None) -> Tensors:  # type: ignore[override]
        x, keys, values, learned_scale, qkv, attended, categories, queries = kept
        into, out_of, kernels, width = self.weights[0], self.weights[2], self.kernels, x.shape[-1]
        out_of_grads = self.proj.weight_grads(attended, grad)
        attended_grad = self.proj.input_grad(out_of, grad, kernels.operands(attended))

        into_grad, bias_grad = kernels.operands(x, len(into)), torch.zeros_like(self.bias)
        qkv_grad, own_queries_grad = into_grad[..., : 3 * width], into_grad[..., 3 * width :]
        keys_grad = values_grad = scale_grad = None
        if self.groups:
            settings = {"categories": categories, **self.groups._asdict()}
            kernels("groups_backward", qkv=qkv, **settings, out_grad=attended_grad[..., :width], qkv_grad=qkv_grad)
            if learned_scale is not None:
                scale_grad = (qkv[..., :width].float() * qkv_grad[..., :width]).sum() / learned_scale
        grads = {"out_grad": attended_grad[..., -width:], "qkv_grad": qkv_grad, "bias_grad": bias_grad}
        kernels("windows_backward", qkv=qkv, bias=self.bias, **self.windows._asdict(), **grads, add=bool(self.groups))
        if self.query:
            keys_grad, values_grad = torch.zeros_like(keys), torch.zeros_like(values)
            grads = {"out_grad": grad, "query_grad": own_queries_grad, "key_grad": keys_grad, "value_grad": values_grad}
            for own in _by_dictionary(keys=keys, values=values, queries=queries, **grads):
                kernels("dictionary_backward", **own)
            if queries_grad is not None:
                own_queries_grad += queries_grad

        into_grads = self.qkv.weight_grads(x, into_grad)
        x_grad = self.qkv.through_norm(into, x, into_grad, grad)
        return *into_grads, *out_of_grads, bias_grad, x_grad, keys_grad, values_grad, scale_grad


def _by_dictionary(**tensors: Any) -> Iterator[dict[str, Any]]:
    """All images share the first layer's dictionary. Once it has been refined, each has its own."""
    count = len(tensors["keys"])
    for index in range(count):
        yield {name: None if tensor is None else tensor.chunk(count)[index] for name, tensor in tensors.items()}


class WindowsAlone(Operation):
    def __init__(self, kernels: Kernels, bias: Tensor, windows: Windows) -> None:
        super().__init__(kernels, bias)
        self.settings = {"bias": bias, **windows._asdict()}

    def forward(self, qkv: Tensor) -> tuple[Tensor, Tensors]:
        out = self.kernels.operands(qkv, qkv.shape[-1] // 3)
        self.kernels("windows", qkv=qkv, **self.settings, out=out)
        return out, (qkv,)

    def backward(self, kept: Any, grad: Tensor) -> Tensors:  # type: ignore[override]
        bias_grad, qkv_grad = torch.zeros_like(self.weights[0]), self.kernels.operands(*kept)
        grads = {"out_grad": grad, "qkv_grad": qkv_grad, "bias_grad": bias_grad}
        self.kernels("windows_backward", qkv=kept[0], **self.settings, **grads, add=False)
        return bias_grad, qkv_grad
