"""Cross-attention to the token dictionary, with each token's category. The scores never reach memory."""

from typing import Any

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import Tensor

from redetail.backends.gpu.kernels import block_for, launch


@triton.jit(do_not_specialize=["count"])
def _look_up(
    QUERIES, KEYS, VALUES, OUT, CATEGORIES, count, M: tl.constexpr, R: tl.constexpr, C: tl.constexpr,
    BLOCK: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_R: tl.constexpr, BLOCK_C: tl.constexpr,
):  # fmt: skip
    """`count` tokens share a dictionary."""
    PARTS: tl.constexpr = (C + BLOCK_C - 1) // BLOCK_C
    # Unit queries and their keys are well within fp16's range, and it has three more bits than bf16.
    SCORED: tl.constexpr = tl.float32 if VALUES.dtype.element_ty == tl.float32 else tl.float16
    part, run, runs = tl.program_id(0) % PARTS, tl.program_id(0) // PARTS, tl.cdiv(count, BLOCK)
    image, n = (run // runs).to(tl.int64), run % runs * BLOCK + tl.arange(0, BLOCK)
    token, r, c = image * count + n, tl.arange(0, BLOCK_R)[None, :], part * BLOCK_C + tl.arange(0, BLOCK_C)[None, :]
    q = tl.load(QUERIES + token[:, None] * R + r, (n[:, None] < count) & (r < R), 0.0).to(tl.float32)
    q = (q / tl.maximum(tl.sqrt(tl.sum(q * q, 1)), 1e-12)[:, None]).to(SCORED)
    peak, total = tl.full((BLOCK,), -float("inf"), tl.float32), tl.zeros((BLOCK,), tl.float32)
    mixed, category = tl.zeros((BLOCK, BLOCK_C), tl.float32), tl.zeros((BLOCK,), tl.int32)
    for start in range(0, M, BLOCK_M):
        m = start + tl.arange(0, BLOCK_M)
        entry = image * M + m[:, None]
        k = tl.load(KEYS + entry * R + r, (m[:, None] < M) & (r < R), 0.0).to(SCORED)
        v = tl.load(VALUES + entry * C + c, (m[:, None] < M) & (c < C), 0.0)
        scores = tl.where(m[None, :] < M, tl.dot(q, tl.trans(k), input_precision="ieee"), -float("inf"))
        best = tl.max(scores, 1)
        category = tl.where(best > peak, tl.min(tl.where(scores == best[:, None], m[None, :], M - 1), 1), category)
        higher = tl.maximum(peak, best)
        weights, fading = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
        mixed = tl.dot(weights.to(v.dtype), v, mixed * fading[:, None], input_precision="ieee")
        peak, total = higher, total * fading + tl.sum(weights, 1)
    mixed *= (1 / total)[:, None]
    tl.store(OUT + token[:, None] * C + c, mixed.to(OUT.dtype.element_ty), (n[:, None] < count) & (c < C))
    if part == 0:
        tl.store(CATEGORIES + token, category.to(CATEGORIES.dtype.element_ty), n < count)


def _results(queries: Tensor, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    narrowest = torch.uint8 if keys.shape[1] <= 256 else torch.int16  # a radix sort takes a pass for each byte
    return values.new_empty(*queries.shape[:3], values.shape[2]), values.new_empty(queries.shape[:3], dtype=narrowest)


def look_up(queries: Tensor, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    """As `DictionaryAttention`. The keys are fp32."""
    out, categories = _results(queries, keys, values)
    (images, entries, reduced), width, exact = keys.shape, values.shape[2], values.dtype == torch.float32
    count, block, block_c = categories.numel() // images, 32 if exact else 128, min(block_for(width), 256)
    launch(
        _look_up, images * triton.cdiv(count, block) * triton.cdiv(width, block_c),
        queries.contiguous(), keys.contiguous(), values.contiguous(), out, categories, count,
        M=entries, R=reduced, C=width, BLOCK=block, BLOCK_M=min(block_for(entries), 32 if exact else 64),
        BLOCK_R=block_for(reduced), BLOCK_C=block_c, num_warps=8, num_stages=2,
    )  # fmt: skip
    return out, categories


def _backward(ctx: Any, dout: Tensor, _: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Makes the weights again. It is all products and sums along rows, which `torch.compile` fuses."""
    queries, keys, values = ctx.saved_tensors
    q, dout = (x.reshape(len(keys), -1, x.shape[3]).squeeze(0) for x in (queries.float(), dout))
    k, v, unit = keys.squeeze(0), values.squeeze(0), F.normalize(q, dim=-1)
    weights, dweights = (unit @ k.mT).softmax(-1), (dout @ v.mT).float()
    dscores = (weights * (dweights - (weights * dweights).sum(-1, keepdim=True))).to(v.dtype)
    dunit = (dscores @ k.to(v.dtype)).float()
    dq = (dunit - unit * (unit * dunit).sum(-1, keepdim=True)) / q.norm(dim=-1, keepdim=True).clamp(min=1e-12)
    dk, dv = dscores.mT @ unit.to(v.dtype), weights.to(v.dtype).mT @ dout
    return dq.to(queries.dtype).view_as(queries), dk.float().view_as(keys), dv.view_as(values)


trained_look_up = torch.library.custom_op("redetail::look_up", look_up, mutates_args=())
trained_look_up.register_fake(_results)
trained_look_up.register_autograd(_backward, setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs))
