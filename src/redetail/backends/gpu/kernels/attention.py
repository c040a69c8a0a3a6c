"""Self-attention in windows and in groups. Both are sets of token numbers, so one kernel serves both.

It gathers a set's rows of `qkv`, attends, and scatters the result, with no copy in between. `SIDE` is a window's side,
or 0 for groups. `D` is a head's padded width.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from redetail.backends.gpu.kernels import block_for, launch
from redetail.ops.attention import WRAP_PENALTY

BLOCK_BYTES = 128  # of one channel of a block of tokens
SETS_IN_TURN = 8  # for one program of the backward pass, which sums their bias gradients before it writes
_PENALTY = tl.constexpr(WRAP_PENALTY)
_SIZES = ["batch", "height", "width", "shift"]


@triton.jit
def _members(ORDER, which, i, batch, height, width, shift, SIZE: tl.constexpr, SIDE: tl.constexpr):
    """Of members `i` of a set: their tokens, the edges that they wrapped round, and the rows for their gradients.

    Those that fill up a short last group are in two places, so their second gradient gets a row past the end.
    """
    count = height * width
    sets = tl.cdiv(count, SIZE)
    image, within = (which // sets).to(tl.int64), which % sets
    if SIDE:
        y = within // (width // SIDE) * SIDE + i // SIDE + shift
        x = within % (width // SIDE) * SIDE + i % SIDE + shift
        token = image * count + tl.where(y < height, y, y - height) * width + tl.where(x < width, x, x - width)
        region, row = tl.where(y < height, 0, 2) + tl.where(x < width, 0, 1), token
    else:
        place, lacking = within * SIZE + i, sets * SIZE - count
        token = image * count + tl.load(ORDER + image * count + tl.where(place < count, place, place - lacking))
        region, row = i, tl.where(place < count, token, batch.to(tl.int64) * count + image * lacking + place - count)
    return token, region, row


@triton.jit
def _head(START, token, STRIDE: tl.constexpr, D: tl.constexpr, BLOCK_D: tl.constexpr):
    d = tl.arange(0, BLOCK_D)[None, :]
    return tl.load(START + token[:, None] * STRIDE + d, d < D, 0.0)


@triton.jit
def _scores(q, k, scale, BIAS, i, j, q_region, k_region, SIZE: tl.constexpr, SIDE: tl.constexpr, BLOCK: tl.constexpr):
    scores = tl.dot(q, tl.trans(k), input_precision="ieee") * scale
    if SIDE:
        pair = i[:, None] * SIZE + j[None, :]
        bias = tl.load(BIAS + pair, (i[:, None] < SIZE) & (j[None, :] < SIZE), 0.0).to(tl.float32)
        scores += bias + tl.where(q_region[:, None] == k_region[None, :], 0.0, _PENALTY)
    if SIZE % BLOCK:
        scores = tl.where(j[None, :] < SIZE, scores, -float("inf"))
    return scores


@triton.jit(do_not_specialize=_SIZES)
def _forward(
    QKV, ORDER, BIAS, SCALE, OUT, LOG_SUMS, scale, batch, height, width, shift,
    HEADS: tl.constexpr, D: tl.constexpr, SIZE: tl.constexpr, SIDE: tl.constexpr,
    BLOCK: tl.constexpr, BLOCK_D: tl.constexpr,
):  # fmt: skip
    C: tl.constexpr = HEADS * D
    BLOCKS: tl.constexpr = (SIZE + BLOCK - 1) // BLOCK
    program = tl.program_id(0)
    head, which = program // BLOCKS % HEADS, program // (BLOCKS * HEADS)
    i = program % BLOCKS * BLOCK + tl.arange(0, BLOCK)
    if SCALE is not None:
        scale = tl.load(SCALE)
    QKV += head * D
    BIAS += head * SIZE * SIZE
    token, region, row = _members(ORDER, which, tl.minimum(i, SIZE - 1), batch, height, width, shift, SIZE, SIDE)
    q = _head(QKV, token, 3 * C, D, BLOCK_D)
    peak, total = tl.full((BLOCK,), -float("inf"), tl.float32), tl.zeros((BLOCK,), tl.float32)
    mixed = tl.zeros((BLOCK, BLOCK_D), tl.float32)
    for block in range(BLOCKS):
        j = block * BLOCK + tl.arange(0, BLOCK)
        key, k_region, _ = _members(ORDER, which, tl.minimum(j, SIZE - 1), batch, height, width, shift, SIZE, SIDE)
        k, v = _head(QKV + C, key, 3 * C, D, BLOCK_D), _head(QKV + 2 * C, key, 3 * C, D, BLOCK_D)
        scores = _scores(q, k, scale, BIAS, i, j, region, k_region, SIZE, SIDE, BLOCK)
        higher = tl.maximum(peak, tl.max(scores, 1))
        weights, fading = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
        mixed = tl.dot(weights.to(v.dtype), v, mixed * fading[:, None], input_precision="ieee")
        peak, total = higher, total * fading + tl.sum(weights, 1)
    d = tl.arange(0, BLOCK_D)[None, :]
    own = (i < SIZE) & (row == token)
    out = OUT + token[:, None] * (2 * C) + (0 if SIDE else C) + head * D + d
    tl.store(out, (mixed * (1 / total)[:, None]).to(q.dtype), own[:, None] & (d < D))
    tl.store(LOG_SUMS + (which * HEADS + head) * SIZE + i, peak + tl.log(total), i < SIZE)


@triton.jit
def _pair_back(
    QKV, ORDER, BIAS, OUT, DOUT, LOG_SUMS, which, i, j, scale, batch, height, width, shift,
    C: tl.constexpr, D: tl.constexpr, SIZE: tl.constexpr, SIDE: tl.constexpr,
    BLOCK: tl.constexpr, BLOCK_D: tl.constexpr,
):  # fmt: skip
    """For queries `i` and keys `j` of a set: q, k, the output's gradient, the weights, and the scores' gradient."""
    token, region, row = _members(ORDER, which, tl.minimum(i, SIZE - 1), batch, height, width, shift, SIZE, SIDE)
    key, k_region, _ = _members(ORDER, which, tl.minimum(j, SIZE - 1), batch, height, width, shift, SIZE, SIDE)
    q, k = _head(QKV, token, 3 * C, D, BLOCK_D), _head(QKV + C, key, 3 * C, D, BLOCK_D)
    v, dout = _head(QKV + 2 * C, key, 3 * C, D, BLOCK_D), _head(DOUT, token, 2 * C, D, BLOCK_D)
    log_sum = tl.load(LOG_SUMS + i, (i < SIZE) & (row == token), float("inf"))  # a filler asked nothing
    weights = tl.exp(_scores(q, k, scale, BIAS, i, j, region, k_region, SIZE, SIDE, BLOCK) - log_sum[:, None])
    dweights = tl.dot(dout, tl.trans(v), input_precision="ieee")
    if SIZE <= BLOCK:
        mean = tl.sum(weights * dweights, 1)
    else:
        mean = tl.sum(dout.to(tl.float32) * _head(OUT, token, 2 * C, D, BLOCK_D).to(tl.float32), 1)
    return q, k, dout, weights, weights * (dweights - mean[:, None])


@triton.jit
def _put(AT, value, mask, ADD: tl.constexpr):
    if ADD:
        value += tl.load(AT, mask, 0.0).to(tl.float32)
    tl.store(AT, value.to(AT.dtype.element_ty), mask)


@triton.jit(do_not_specialize=_SIZES)
def _backward(
    QKV, ORDER, BIAS, SCALE, OUT, DOUT, LOG_SUMS, DQKV, DBIAS, DSCALE, scale, batch, height, width, shift,
    HEADS: tl.constexpr, D: tl.constexpr, SIZE: tl.constexpr, SIDE: tl.constexpr,
    BLOCK: tl.constexpr, BLOCK_D: tl.constexpr, TURNS: tl.constexpr,
):  # fmt: skip
    """A program owns one block of each of its sets, as queries and as keys. Windows write DQKV; groups add to it."""
    C: tl.constexpr = HEADS * D
    BLOCKS: tl.constexpr = (SIZE + BLOCK - 1) // BLOCK
    program = tl.program_id(0)
    head, first = program // BLOCKS % HEADS, program // (BLOCKS * HEADS) * TURNS
    own, d = program % BLOCKS * BLOCK + tl.arange(0, BLOCK), tl.arange(0, BLOCK_D)[None, :]
    if SCALE is not None:
        scale = tl.load(SCALE)
    QKV += head * D
    OUT += (0 if SIDE else C) + head * D
    DOUT += (0 if SIDE else C) + head * D
    BIAS += head * SIZE * SIZE
    DBIAS += head * SIZE * SIZE
    dbias, sets = tl.zeros((BLOCK, BLOCK), tl.float32), batch * tl.cdiv(height * width, SIZE)
    for turn in range(TURNS):
        which = first + turn
        if which < sets:
            SUMS = LOG_SUMS + (which * HEADS + head) * SIZE
            dq = tl.zeros((BLOCK, BLOCK_D), tl.float32)
            dk, dv = dq, dq
            for block in range(BLOCKS):
                other = block * BLOCK + tl.arange(0, BLOCK)
                q, k, dout, weights, dscores = _pair_back(
                    QKV, ORDER, BIAS, OUT, DOUT, SUMS, which, other, own, scale, batch, height, width, shift,
                    C, D, SIZE, SIDE, BLOCK, BLOCK_D,
                )  # fmt: skip
                dv = tl.dot(tl.trans(weights.to(q.dtype)), dout, dv, input_precision="ieee")
                dk = tl.dot(tl.trans(dscores.to(q.dtype)), q, dk, input_precision="ieee")
                if BLOCKS > 1:
                    q, k, dout, weights, dscores = _pair_back(
                        QKV, ORDER, BIAS, OUT, DOUT, SUMS, which, own, other, scale, batch, height, width, shift,
                        C, D, SIZE, SIDE, BLOCK, BLOCK_D,
                    )  # fmt: skip
                    if SIDE:
                        _add_pairs(DBIAS, own, other, dscores, SIZE)
                elif SIDE:
                    dbias += dscores
                dq = tl.dot(dscores.to(q.dtype), k, dq, input_precision="ieee")
            token, _, row = _members(ORDER, which, tl.minimum(own, SIZE - 1), batch, height, width, shift, SIZE, SIDE)
            if SCALE is not None:
                tl.atomic_add(DSCALE, tl.sum(dq * _head(QKV, token, 3 * C, D, BLOCK_D).to(tl.float32)), sem="relaxed")
            AT, mask = DQKV + row[:, None] * (3 * C) + head * D + d, (own[:, None] < SIZE) & (d < D)
            _put(AT, dq * scale, mask, SIDE == 0)
            _put(AT + C, dk * scale, mask, SIDE == 0)
            _put(AT + 2 * C, dv, mask, SIDE == 0)
    if SIDE > 0 and BLOCKS == 1:
        _add_pairs(DBIAS, own, own, dbias, SIZE)


@triton.jit
def _add_pairs(PAIRS, i, j, values, SIZE: tl.constexpr):
    inside = (i[:, None] < SIZE) & (j[None, :] < SIZE)
    tl.atomic_add(PAIRS + i[:, None] * SIZE + j[None, :], values, inside, sem="relaxed")


def _kinds(qkv: Tensor, bias: Tensor, group_size: int) -> list[tuple[int, dict[str, Any]]]:
    """For windows, then groups: how many sets there are, and the kernel's constants."""
    (batch, height, width, channels), (heads, window, _) = qkv.shape, bias.shape
    head_width, kinds = channels // 3 // heads, []
    for size, side in (window, round(window**0.5)), (min(group_size, height * width), 0):
        block = min(block_for(size), BLOCK_BYTES // qkv.element_size())
        constants = {"HEADS": heads, "D": head_width, "SIZE": size, "SIDE": side, "BLOCK": block}
        kinds.append((batch * triton.cdiv(height * width, size), constants | {"BLOCK_D": block_for(head_width)}))
    return kinds


def _programs(sets: int, constants: dict[str, Any]) -> int:
    return sets * constants["HEADS"] * triton.cdiv(constants["SIZE"], constants["BLOCK"])


class Attention(torch.autograd.Function):
    """[B, H, W, 3C] -> the windows' result beside the groups', [B, H, W, 2C].

    `bias` is [heads, query, key]. `group_scale` takes the place of `scale` in the groups, where it is learned.
    """

    @staticmethod
    def forward(
        ctx: Any, qkv: Tensor, bias: Tensor, group_scale: Tensor | None,
        categories: Tensor, scale: float, shift: int, group_size: int,
    ) -> Tensor:  # fmt: skip
        order = categories.flatten(1).sort(stable=True).indices
        out, log_sums = qkv.new_empty(*qkv.shape[:3], qkv.shape[3] // 3 * 2), []
        ctx.numbers, ctx.kinds = (scale, *qkv.shape[:3], shift), _kinds(qkv, bias, group_size)
        for (sets, constants), learned in zip(ctx.kinds, (None, group_scale), strict=True):
            log_sums.append(qkv.new_empty(sets, len(bias), constants["SIZE"], dtype=torch.float32))
            tensors = qkv, order, bias, learned, out, log_sums[-1]
            launch(_forward, _programs(sets, constants), *tensors, *ctx.numbers, **constants, num_stages=2)
        ctx.save_for_backward(qkv, order, bias, group_scale, out, *log_sums)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, dout: Tensor) -> tuple[Tensor | None, ...]:
        (qkv, order, bias, group_scale, out, *log_sums), dout = ctx.saved_tensors, dout.contiguous()
        (batch, count), tokens = order.shape, order.numel()
        lacking = -count % ctx.kinds[1][1]["SIZE"]
        rows, dbias = qkv.new_empty(tokens + batch * lacking, qkv.shape[3]), torch.zeros_like(bias, dtype=torch.float32)
        dqkv, fillers = rows[:tokens], rows[tokens:].zero_()
        dscale = None if group_scale is None else torch.zeros_like(group_scale)
        for (sets, constants), learned, sums in zip(ctx.kinds, (None, group_scale), log_sums, strict=True):
            programs = _programs(triton.cdiv(sets, SETS_IN_TURN), constants)
            tensors = qkv, order, bias, learned, out, dout, sums, rows, dbias, dscale
            launch(_backward, programs, *tensors, *ctx.numbers, **constants, TURNS=SETS_IN_TURN, num_stages=1)
        if lacking:
            twice = order[:, -lacking:] + torch.arange(0, tokens, count, device=order.device)[:, None]
            dqkv.index_add_(0, twice.flatten(), fillers)
        return dqkv.view_as(qkv), dbias, dscale, None, None, None, None
