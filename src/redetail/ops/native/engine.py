"""The operations of the PyTorch engine on the native kernels. Maps are stored in fp32 whatever the precision."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

import torch
from torch import Tensor, nn

from redetail.ops.engine import Engine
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
        return cast(Tensor, functions.Norm.apply(x.contiguous(), layer.weight, layer.bias, self._run))

    def linear(self, x: Tensor, layer: nn.Linear, *, onto: Tensor | None = None, exact: bool = False) -> Tensor:
        return self._convolve(x, layer.weight[:, None, None], layer.bias, onto=onto, exact=exact)

    def conv(self, x: Tensor, layer: nn.Conv2d, *, onto: Tensor | None = None, exact: bool = False) -> Tensor:
        return self._convolve(x, layer.weight.permute(0, 2, 3, 1), layer.bias, onto=onto, exact=exact)

    def expand(self, x: Tensor, layer: nn.Linear, extra: Tensor | None = None) -> Tensor:
        return self._convolve(x, layer.weight[:, None, None], layer.bias, extra=extra, activate=True)

    def depthwise(self, u: Tensor, layer: nn.Conv2d) -> Tensor:
        taps = layer.weight[:, 0].permute(1, 2, 0).contiguous()
        return cast(Tensor, functions.Depthwise.apply(u.contiguous(), taps, layer.bias, _training(), self._run))

    def dictionary_attention(
        self, queries: Tensor, keys: Tensor, values: Tensor, onto: Tensor
    ) -> tuple[Tensor, Tensor]:
        if len(keys) > 1:
            images = zip(*(tensor.split(1) for tensor in (queries, keys, values, onto)), strict=True)
            outs, categories = zip(*(self.dictionary_attention(*image) for image in images), strict=True)
            return torch.cat(outs), torch.cat(categories)
        tensors = (tensor.contiguous() for tensor in (queries, keys, values, onto))
        return cast(tuple[Tensor, Tensor], functions.DictionaryAttention.apply(*tensors, _training(), self._run))

    def window_attention(self, qkv: Tensor, table: Tensor, side: int, shift: int) -> Tensor:
        # [heads, y offset, x offset] -> [heads, key's x, y offset, query's x]
        bias = table.T.unflatten(1, (2 * side - 1, -1)).unfold(2, side, 1).flip(2).transpose(1, 2)
        rows = bias.flatten(1).contiguous()
        return cast(Tensor, functions.WindowAttention.apply(qkv.contiguous(), rows, side, shift, self._run))

    def category_attention(
        self, qkv: Tensor, categories: Tensor, entries: int, heads: int, size: int, scale: Tensor | None = None
    ) -> Tensor:
        tensors = qkv.contiguous(), scale, categories.int().contiguous()
        return cast(Tensor, functions.CategoryAttention.apply(*tensors, entries, heads, size, self._run))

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
        return cast(Tensor, functions.Convolution.apply(*tensors, activate, bf16, _training(), self._run))


_training = torch.is_grad_enabled
