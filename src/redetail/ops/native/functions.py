"""Each kernel with its gradient. `training` says whether a backward pass may follow; if not, `onto` is overwritten."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function
from torch.autograd.function import once_differentiable

from redetail.ops.native.calls import Kernels

Grads = tuple[Tensor | None, ...]


class Norm(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, gain: Tensor, offset: Tensor, run: Kernels) -> Tensor:
        out = run.output(x, len(gain))
        run("norm", x, gain, offset, out)
        ctx.save_for_backward(x, gain)
        ctx.run = run
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Grads:
        (x, gain), run = ctx.saved_tensors, ctx.run
        x_grad, sums = run.output(x, len(gain)), run.partial_sums(2, len(gain))
        run("norm_backward", x, gain, grad.contiguous(), x_grad, sums)
        return x_grad, *sums.sum(0), None


class Convolution(Function):
    """`weight` is [outputs, k, k, inputs]. With `activate`, GELU follows, and `extra` is joined along channels."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        onto: Tensor | None,
        extra: Tensor | None,
        activate: bool,
        bf16: bool,
        training: bool,
        run: Kernels,
    ) -> Tensor:
        outputs, kernel = weight.shape[:2]
        if extra is not None:
            out = run.output(x, outputs + extra.shape[-1])
            out[..., outputs:] = extra
        else:
            out = run.output(x, outputs) if training or onto is None else onto
        slope = run.output(x, outputs) if activate and training else None
        run("convolution", x, _rows(weight), kernel, out[..., :outputs], bias, onto, activate, slope, bf16)
        ctx.save_for_backward(x, weight, slope)
        ctx.run, ctx.bf16 = run, bf16
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Grads:
        (x, weight, slope), run = ctx.saved_tensors, ctx.run
        outputs, kernel = weight.shape[:2]
        grad = grad.contiguous()
        inner = grad if slope is None else torch.mul(grad[..., :outputs], slope, out=run.output(x, outputs))
        x_grad = None
        if ctx.needs_input_grad[0]:
            x_grad, reverse = run.output(x, x.shape[-1]), weight.transpose(0, 3).flip(1, 2)
            run("convolution", inner, _rows(reverse), kernel, x_grad, None, None, False, None, ctx.bf16)
        weight_sums, bias_sums = run.partial_sums(outputs, weight[0].numel()), run.partial_sums(outputs)
        run("convolution_weight_grad", x, kernel, inner, weight_sums, bias_sums, ctx.bf16)
        return _wanted(ctx, x_grad, weight_sums.sum(0).view(weight.shape), bias_sums.sum(0), grad, grad[..., outputs:])


class Depthwise(Function):
    """u + GELU(depthwise(u)), where `weight` is [k, k, channels]."""

    @staticmethod
    def forward(ctx: Any, u: Tensor, weight: Tensor, bias: Tensor | None, training: bool, run: Kernels) -> Tensor:
        out, slope = run.output(u, u.shape[-1]), run.output(u, u.shape[-1]) if training else None
        run("depthwise", u, weight, len(weight), out, bias, u, True, slope)
        ctx.save_for_backward(u, weight, slope)
        ctx.run = run
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Grads:
        (u, weight, slope), run = ctx.saved_tensors, ctx.run
        kernel, _, width = weight.shape
        inner, u_grad = torch.mul(grad, slope, out=run.output(u, width)), run.output(u, width)
        run("depthwise", inner, weight.flip(0, 1), kernel, u_grad, None, grad.contiguous(), False, None)
        sums = run.partial_sums(kernel * kernel + 1, width)
        run("depthwise_weight_grad", u, kernel, inner, sums)
        total = sums.sum(0)
        return _wanted(ctx, u_grad, total[:-1].view(weight.shape), total[-1])


class DictionaryAttention(Function):
    """For images that share one dictionary."""

    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, keys: Tensor, values: Tensor, onto: Tensor, training: bool, run: Kernels
    ) -> tuple[Tensor, Tensor]:
        out = run.output(onto, onto.shape[-1]) if training else onto
        categories = torch.empty(onto.shape[:3], dtype=torch.int32)
        run("dictionary", queries, keys, values, onto, out, categories, run.bf16)
        ctx.save_for_backward(queries, keys, values)
        ctx.mark_non_differentiable(categories)
        ctx.run = run
        return out, categories

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor, _: None) -> Grads:
        (queries, keys, values), run = ctx.saved_tensors, ctx.run
        query_grad = run.output(queries, queries.shape[-1])
        key_sums, value_sums = run.partial_sums(*keys.shape), run.partial_sums(*values.shape)
        run("dictionary_backward", queries, keys, values, grad.contiguous(), query_grad, key_sums, value_sums, run.bf16)
        return _wanted(ctx, query_grad, key_sums.sum(0), value_sums.sum(0), grad)


class WindowAttention(Function):
    """`bias` is [heads, key's x · y offset · query's x]."""

    @staticmethod
    def forward(ctx: Any, qkv: Tensor, bias: Tensor, side: int, shift: int, run: Kernels) -> Tensor:
        out = run.output(qkv, qkv.shape[-1] // 3)
        ctx.settings = len(bias), (out.shape[-1] / len(bias)) ** -0.5, side, shift
        run("windows", qkv, bias, *ctx.settings, out, run.bf16)
        ctx.save_for_backward(qkv, bias)
        ctx.run = run
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Grads:
        (qkv, bias), run = ctx.saved_tensors, ctx.run
        qkv_grad, sums = run.output(qkv, qkv.shape[-1]), run.partial_sums(bias.numel())
        run("windows_backward", qkv, bias, *ctx.settings, grad.contiguous(), qkv_grad, sums, run.bf16)
        return _wanted(ctx, qkv_grad, sums.sum(0).view(bias.shape))


class CategoryAttention(Function):
    @staticmethod
    def forward(
        ctx: Any,
        qkv: Tensor,
        scale: Tensor | None,
        categories: Tensor,
        entries: int,
        heads: int,
        size: int,
        run: Kernels,
    ) -> Tensor:
        out = run.output(qkv, qkv.shape[-1] // 3)
        ctx.settings = heads, (out.shape[-1] / heads) ** -0.5 if scale is None else scale.item(), entries, size
        # A learned scale reaches 100, which would magnify bf16's rounding of the scores as much.
        ctx.precision = run.bf16 and scale is None, run.bf16
        run("groups", qkv, categories, *ctx.settings, out, *ctx.precision)
        ctx.save_for_backward(qkv, scale, categories)
        ctx.run = run
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Grads:
        (qkv, scale, categories), run = ctx.saved_tensors, ctx.run
        qkv_grad, width = run.output(qkv, qkv.shape[-1]), grad.shape[-1]
        run("groups_backward", qkv, categories, *ctx.settings, grad.contiguous(), qkv_grad, *ctx.precision)
        scale_grad = None if scale is None else (qkv[..., :width] * qkv_grad[..., :width]).sum() / scale
        return _wanted(ctx, qkv_grad, scale_grad)


def _rows(weight: Tensor) -> Tensor:
    return weight.flatten(1).contiguous()


def _wanted(ctx: Any, *grads: Tensor | None) -> Grads:
    """One gradient for each input: those given, where they are needed, and None for the rest."""
    return tuple(grads[i] if needed else None for i, needed in enumerate(ctx.needs_input_grad))
