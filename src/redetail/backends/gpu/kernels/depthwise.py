"""The FFN's depthwise convolution of a map, [B, H, W, C]. Its kernel is [side, side, C]."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from redetail.backends.gpu.kernels import launch
from redetail.backends.gpu.kernels.rows import gelu

ROWS = 4  # that one program gives, so that it loads each input for several outputs
BLOCK_NUMBERS = 1024  # 16 bytes for each thread
STEPS = 32  # blocks that one program sums for the kernel's gradient


@triton.jit
def _line(AT, y, height, stride, mask):
    return tl.load(AT + y * stride, tl.where((y >= 0) & (y < height), mask, False), 0.0).to(tl.float32)


@triton.jit
def _finish(X, Y, y, height, stride, mask, total, ACTIVATE: tl.constexpr):
    if y < height:
        if ACTIVATE:
            total = _line(X, y, height, stride, mask) + gelu(total)
        tl.store(Y + y * stride, total.to(Y.dtype.element_ty), mask)


@triton.jit(do_not_specialize=["height", "width"])
def _convolve(
    X, KERNEL, BIAS, Y, height, width, C: tl.constexpr, SIDE: tl.constexpr, ACTIVATE: tl.constexpr,
    BLOCK: tl.constexpr, BLOCK_C: tl.constexpr,
):  # fmt: skip
    PARTS: tl.constexpr = (C + BLOCK_C - 1) // BLOCK_C
    program, runs, bands = tl.program_id(0), tl.cdiv(width, BLOCK), tl.cdiv(height, 4)
    c = program % PARTS * BLOCK_C + tl.arange(0, BLOCK_C)[None, :]
    x = program // PARTS % runs * BLOCK + tl.arange(0, BLOCK)[:, None]
    band, stride = program // PARTS // runs, width.to(tl.int64) * C
    y, at = band % bands * 4, band // bands * height * stride + x * C + c
    sum0 = tl.zeros((BLOCK, BLOCK_C), tl.float32)
    if BIAS is not None:
        sum0 += tl.load(BIAS + c, c < C, 0.0).to(tl.float32)
    sum1, sum2, sum3, top = sum0, sum0, sum0, y - SIDE // 2
    for across in range(SIDE):
        offset = across - SIDE // 2
        AT, mask = X + at + offset * C, (x + offset >= 0) & (x + offset < width) & (c < C)
        line0 = _line(AT, top, height, stride, mask)
        line1 = _line(AT, top + 1, height, stride, mask)
        line2 = _line(AT, top + 2, height, stride, mask)
        for down in tl.static_range(SIDE):
            line3 = _line(AT, top + down + 3, height, stride, mask)
            # Loaded at the block's full shape, so that it needs no change of layout.
            tap = tl.load(KERNEL + (down * SIDE + across) * C + c + 0 * x, c < C, 0.0).to(tl.float32)
            sum0, sum1, sum2, sum3 = sum0 + line0 * tap, sum1 + line1 * tap, sum2 + line2 * tap, sum3 + line3 * tap
            line0, line1, line2 = line1, line2, line3
    inside = (x < width) & (c < C)
    _finish(X + at, Y + at, y, height, stride, inside, sum0, ACTIVATE)
    _finish(X + at, Y + at, y + 1, height, stride, inside, sum1, ACTIVATE)
    _finish(X + at, Y + at, y + 2, height, stride, inside, sum2, ACTIVATE)
    _finish(X + at, Y + at, y + 3, height, stride, inside, sum3, ACTIVATE)


@triton.jit(do_not_specialize=["pixels", "height", "width"])
def _kernel_grad(
    X, DY, SUMS, pixels, height, width, C: tl.constexpr, SIDE: tl.constexpr, STEPS: tl.constexpr,
    BLOCK: tl.constexpr, BLOCK_C: tl.constexpr,
):  # fmt: skip
    """One row of the kernel's gradient, over one run of pixels."""
    PARTS: tl.constexpr = (C + BLOCK_C - 1) // BLOCK_C
    program = tl.program_id(0)
    down, run = program % SIDE, program // (SIDE * PARTS)
    c = program // SIDE % PARTS * BLOCK_C + tl.arange(0, BLOCK_C)
    sums = ()
    for _ in tl.static_range(SIDE):
        sums += (tl.zeros((BLOCK, BLOCK_C), tl.float32),)  # type: ignore[assignment]
    for step in range(STEPS):
        n = (run * STEPS + step) * BLOCK + tl.arange(0, BLOCK)[:, None]
        y, x = n // width % height + down - SIDE // 2, n % width - SIDE // 2
        mask = (n < pixels) & (y >= 0) & (y < height) & (c[None, :] < C)
        dy = tl.load(DY + n.to(tl.int64) * C + c[None, :], mask, 0.0).to(tl.float32)
        AT = X + (n + (down - SIDE // 2) * width - SIDE // 2).to(tl.int64) * C + c[None, :]
        later = ()
        for across in tl.static_range(SIDE):
            seen = tl.load(AT + across * C, mask & (x + across >= 0) & (x + across < width), 0.0)
            later += (sums[across] + dy * seen.to(tl.float32),)  # type: ignore[assignment]
        sums = later
    for across in tl.static_range(SIDE):
        tl.store(SUMS + ((run * SIDE + down) * SIDE + across) * C + c, tl.sum(sums[across], 0), c < C)


def _blocks(channels: int) -> tuple[int, int]:
    """Pixels and channels."""
    block_c = 64 if -channels % 64 < 32 else 32
    return BLOCK_NUMBERS // block_c, block_c


def convolve(x: Tensor, kernel: Tensor, bias: Tensor | None, activate: bool = False) -> Tensor:
    """With `activate`, it gives x + GELU(convolution)."""
    (batch, height, width, channels), y = x.shape, x.new_empty(x.shape)
    block, block_c = _blocks(channels)
    launch(
        _convolve, batch * triton.cdiv(height, ROWS) * triton.cdiv(width, block) * triton.cdiv(channels, block_c),
        x.contiguous(), kernel.contiguous(), bias, y, height, width,
        C=channels, SIDE=len(kernel), ACTIVATE=activate, BLOCK=block, BLOCK_C=block_c, num_stages=1,
    )  # fmt: skip
    return y


@torch.library.custom_op("redetail::depthwise", mutates_args=())
def trained_convolve(x: Tensor, kernel: Tensor) -> Tensor:
    return convolve(x, kernel, None)


@torch.library.custom_op("redetail::depthwise_kernel_grad", mutates_args=())
def kernel_grad(x: Tensor, dy: Tensor, side: int) -> Tensor:
    batch, height, width, channels = x.shape
    (block, block_c), pixels = _blocks(channels), batch * height * width
    sums = x.new_empty(triton.cdiv(pixels, STEPS * block), side, side, channels, dtype=torch.float32)
    launch(
        _kernel_grad, len(sums) * side * triton.cdiv(channels, block_c),
        x.contiguous(), dy.contiguous(), sums, pixels, height, width,
        C=channels, SIDE=side, STEPS=STEPS, BLOCK=block, BLOCK_C=block_c, num_stages=1,
    )  # fmt: skip
    return sums.sum(0).to(x.dtype)


def _backward(ctx: Any, dy: Tensor) -> tuple[Tensor, Tensor]:
    x, kernel = ctx.saved_tensors
    return trained_convolve(dy, kernel.flip(0, 1)), kernel_grad(x, dy, len(kernel))


kernel_grad.register_fake(lambda x, dy, side: x.new_empty(side, side, x.shape[3]))
trained_convolve.register_fake(lambda x, kernel: x.new_empty(x.shape))
trained_convolve.register_autograd(_backward, setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs))
