"""The steps that work on one row at a time. In training `torch.compile` fuses these; a photo should not wait for it."""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

from redetail.backends.gpu.kernels import aligned, block_for, launch
from redetail.networks.atd.layer import TDCA

BLOCK_NUMBERS = 2048


@triton.jit
def gelu(x):
    return 0.5 * x * (1 + tl.erf(x * 0.7071067811865476))


@triton.jit(do_not_specialize=["count"])
def _add_norm(
    X, CHANGE, GAIN, OFFSET, SUM, NORMED, count,
    C: tl.constexpr, PADDED: tl.constexpr, BLOCK: tl.constexpr, BLOCK_C: tl.constexpr,
):  # fmt: skip
    n, c = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)[:, None], tl.arange(0, BLOCK_C)[None, :]
    mask = (n < count) & (c < C)
    x = tl.load(X + n * C + c, mask, 0.0).to(tl.float32)
    if CHANGE is not None:
        x += tl.load(CHANGE + n * PADDED + c, mask, 0.0).to(tl.float32)
        tl.store(SUM + n * C + c, x, mask)
    if NORMED is not None:
        centred = tl.where(c < C, x - tl.sum(x, 1)[:, None] / C, 0.0)
        unit = centred * tl.rsqrt(tl.sum(centred * centred, 1) / C + 1e-5)[:, None]
        normed = unit * tl.load(GAIN + c, c < C, 0.0) + tl.load(OFFSET + c, c < C, 0.0)
        tl.store(NORMED + n * PADDED + c, normed.to(NORMED.dtype.element_ty), (n < count) & (c < PADDED))


def add_norm(x: Tensor, change: Tensor | None, norm: nn.LayerNorm | None, normed: Tensor | None) -> Tensor:
    """Gives x + change, and writes its norm to `normed`. Both `change` and `normed` may be padded."""
    total, width = x if change is None else torch.empty_like(x), x.shape[-1]
    padded = next(other.shape[-1] for other in (change, normed) if other is not None)
    count, block = x.numel() // width, max(1, BLOCK_NUMBERS // block_for(padded))
    gain, offset = (None, None) if norm is None else (norm.weight.contiguous(), norm.bias.contiguous())
    launch(
        _add_norm, triton.cdiv(count, block), x, change, gain, offset, total, normed, count,
        C=width, PADDED=padded, BLOCK=block, BLOCK_C=block_for(padded),
    )  # fmt: skip
    return total


@triton.jit(do_not_specialize=["count"])
def _activate(
    U, CATEGORIES, EMBEDDINGS, count, C: tl.constexpr, HIDDEN: tl.constexpr, EXTRA: tl.constexpr,
    BLOCK: tl.constexpr, BLOCK_C: tl.constexpr,
):  # fmt: skip
    n, c = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)[:, None], tl.arange(0, BLOCK_C)[None, :]
    u = gelu(tl.load(U + n * C + c, (n < count) & (c < C), 0.0).to(tl.float32))
    category = tl.load(CATEGORIES + n, n < count, 0).to(tl.int32)
    u += tl.load(EMBEDDINGS + category * EXTRA + c - HIDDEN, (c >= HIDDEN) & (c < HIDDEN + EXTRA), 0.0)
    tl.store(U + n * C + c, u.to(U.dtype.element_ty), (n < count) & (c < C))


def activate(u: Tensor, hidden: int, categories: Tensor, embeddings: Tensor) -> Tensor:
    """In place: GELU, and each token's embedding in the zeros that follow its `hidden` channels."""
    count, width = categories.numel(), u.shape[-1]
    block = max(1, BLOCK_NUMBERS // block_for(width))
    launch(
        _activate, triton.cdiv(count, block), u, categories, embeddings, count,
        C=width, HIDDEN=hidden, EXTRA=embeddings.shape[1], BLOCK=block, BLOCK_C=block_for(width),
    )  # fmt: skip
    return u


@triton.jit
def _entries(
    RAW_KEYS, RAW_VALUES, TAU, BIASES, KEYS, VALUES, base, slope, limit, TAUS: tl.constexpr,
    R: tl.constexpr, PADDED_R: tl.constexpr, C: tl.constexpr, PADDED: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    entry, c = tl.program_id(0), tl.arange(0, BLOCK)
    key = tl.load(RAW_KEYS + entry * R + c, c < R, 0.0)
    temperature = base + slope * tl.minimum(tl.maximum(tl.load(TAU + entry % TAUS), 0.0), limit)
    key *= temperature / tl.maximum(tl.sqrt(tl.sum(key * key)), 1e-12)
    tl.store(KEYS + entry * PADDED_R + c, key, c < PADDED_R)
    value = tl.load(RAW_VALUES + entry * C + c, c < C, 0.0)
    value += tl.load(BIASES + c, c < C, 0.0).to(tl.float32) + tl.load(BIASES + PADDED + c, c < C, 0.0).to(tl.float32)
    tl.store(VALUES + entry * PADDED + c, value.to(VALUES.dtype.element_ty), c < PADDED)


def entries(tdca: TDCA, dictionary: Tensor, biases: Tensor) -> tuple[Tensor, Tensor]:
    """`tdca.keys`, and the values plus both rows of `biases`. Both are padded."""
    raw_keys, raw_values = tdca.key(dictionary), tdca.value(dictionary)
    (images, count, reduced), width = raw_keys.shape, raw_values.shape[2]
    keys, values = raw_keys.new_empty(images, count, aligned(reduced)), biases.new_empty(images, count, aligned(width))
    base, slope = (1.0, math.log(count)) if tdca.log_temperature else (0.0, 1.0)
    launch(
        _entries, images * count, raw_keys, raw_values, tdca.tau.contiguous(), biases, keys, values,
        base, slope, float(tdca.tau_limit), TAUS=len(tdca.tau), R=reduced, PADDED_R=aligned(reduced),
        C=width, PADDED=aligned(width), BLOCK=block_for(max(width, reduced)),
    )  # fmt: skip
    return keys, values
