"""The operations of the PyTorch engine on the native kernels. Maps are stored in fp32 whatever the precision."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from redetail.ops.engine import Engine, dictionary_scores
from redetail.ops.native import functions
from redetail.ops.native.calls import Kernels


class NativeEngine(Engine):
    name = "native"

    def __init__(self, instruction_set: str, dtype: torch.dtype = torch.float32, *, recompute: bool = False) -> None:
        super().__init__(dtype, recompute=recompute)
        self._run = Kernels(instruction_set, bf16=dtype == torch.bfloat16)

    @contextmanager
    def reusing_buffers(self) -> Iterator[None]:
        try:
            yield
        finally:
            if not torch.is_grad_enabled():  # training needs the same buffers again at the next step
                self._run.buffers.release()

    def copy(self, x: Tensor) -> Tensor:
        return x if _training() else self._run.output(x, x.shape[-1]).copy_(x)

    def norm(self, x: Tensor, layer: nn.LayerNorm) -> Tensor:
        return self._apply(functions.Norm, x.contiguous(), layer.weight, layer.bias)

    def linear(self, x: Tensor, layer: nn.Linear, *, onto: Tensor | None = None, exact: bool = False) -> Tensor:
        return self._convolve(x, layer.weight[:, None, None], layer.bias, onto=onto, exact=exact)

    def conv(self, x: Tensor, layer: nn.Conv2d, *, onto: Tensor | None = None, exact: bool = False) -> Tensor:
        return self._convolve(x, layer.weight.permute(0, 2, 3, 1), layer.bias, onto=onto, exact=exact)

    def expand(self, x: Tensor, layer: nn.Linear, extra: Tensor | None = None) -> Tensor:
        return self._convolve(x, layer.weight[:, None, None], layer.bias, extra=extra, activate=True)

    def depthwise(self, u: Tensor, layer: nn.Conv2d) -> Tensor:
        taps = layer.weight[:, 0].permute(1, 2, 0).contiguous()
        return self._apply(functions.Depthwise, u.contiguous(), taps, layer.bias, _training())

    def dictionary_attention(
        self, queries: Tensor, keys: Tensor, values: Tensor, onto: Tensor
    ) -> tuple[Tensor, Tensor]:
        if len(keys) > 1:
            images = zip(*(tensor.split(1) for tensor in (queries, keys, values, onto)), strict=True)
            outs, categories = zip(*(self.dictionary_attention(*image) for image in images), strict=True)
            return torch.cat(outs), torch.cat(categories)
        tensors = (tensor.contiguous() for tensor in (queries, keys, values, onto))
        out, category = self._apply(functions.DictionaryAttention, *tensors, _training())
        return out, category

    def dictionary_summary(self, queries: Tensor, keys: Tensor, norm: nn.InstanceNorm1d, x: Tensor) -> Tensor:
        if _training():
            return super().dictionary_summary(queries, keys, norm, x)
        images = zip(queries.flatten(1, 2), keys.expand(len(x), -1, -1), x, strict=True)
        return torch.stack(
            [self._summary(q.contiguous(), k.contiguous(), own.contiguous(), norm) for q, k, own in images]
        )

    def window_attention(self, qkv: Tensor, table: Tensor, side: int, shift: int) -> Tensor:
        # [heads, y offset, x offset] -> [heads, key's x, y offset, query's x]
        bias = table.T.unflatten(1, (2 * side - 1, -1)).unfold(2, side, 1).flip(2).transpose(1, 2)
        rows = bias.flatten(1).contiguous()
        return self._apply(functions.WindowAttention, qkv.contiguous(), rows, side, shift)

    def category_attention(
        self, qkv: Tensor, categories: Tensor, entries: int, heads: int, size: int, scale: Tensor | None = None
    ) -> Tensor:
        tensors = qkv.contiguous(), scale, categories.int().contiguous()
        return self._apply(functions.CategoryAttention, *tensors, entries, heads, size)

    def _apply(self, function: Any, *arguments: object) -> Any:
        return function.apply(*arguments, self._run)

    def _summary(self, queries: Tensor, keys: Tensor, x: Tensor, norm: nn.InstanceNorm1d) -> Tensor:
        # Moments about a rough mean lose no digits to cancellation.
        pivots = dictionary_scores(queries[:: len(queries) // 256 + 1], keys).softmax(-1).mean(0)
        moments = self._run.partial_sums(len(keys), 4)
        self._run("moments", queries, keys, pivots, moments)
        mean, mean_square = moments[..., :2].sum(0).T / len(queries)
        slopes = norm.weight * (mean_square - mean.square() + norm.eps).rsqrt()
        peaks = pivots + torch.where(slopes < 0, moments[..., 2].amin(0), moments[..., 3].amax(0))
        sums = self._run.partial_sums(len(keys), x.shape[-1] + 1)
        self._run("summary", queries, keys, torch.stack([slopes, peaks], 1), x, sums)
        total = sums.sum(0)
        return total[:, :-1] / total[:, -1:]

    def _convolve(
        self,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        *,
        onto: Tensor | None = None,
        extra: Tensor | None = None,
        activate: bool = False,
        exact: bool = False,
    ) -> Tensor:
        tensors = x.contiguous(), weight, bias, None if onto is None else onto.contiguous(), extra
        bf16 = self._run.bf16 and not exact
        return self._apply(functions.Convolution, *tensors, activate, bf16, _training())


_training = torch.is_grad_enabled
