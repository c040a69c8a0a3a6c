"""Each fast operation, on each engine and instruction set, against the plain one: results and gradients."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import assume, given
from hypothesis import strategies as st
from torch import nn

from redetail.ops.native.library import cpu_features
from tests.helpers import ENGINES, engine_named, stirred
from tests.plain import atd as plain

pytestmark = pytest.mark.parametrize("name", ENGINES)

grids = st.tuples(st.integers(1, 2), st.integers(1, 21), st.integers(1, 21))
widths = st.integers(1, 70)
head_widths = st.sampled_from([1, 3, 8, 12, 16, 35, 54])
dtypes = st.sampled_from([torch.float32, torch.float32, torch.bfloat16])


def runnable(name, dtype):
    """The kernels trust their caller to ask for bf16 only on a processor that has it."""
    assume(name != "avx512" or dtype == torch.float32 or "bf16" in cpu_features())
    return engine_named(name, dtype)


def agree(fast, slow, inputs, dtype=torch.float32):
    tolerance = 2e-5 if dtype == torch.float32 else 4e-2
    inputs = [tensor.requires_grad_() for tensor in inputs]
    found, wanted = fast().float(), slow()
    weights = torch.randn_like(wanted)
    grads = (torch.autograd.grad(out, inputs, weights) for out in (found, wanted))
    with torch.no_grad():
        inferred = fast().float()
    for a, b in [(found, wanted), (inferred, wanted), *zip(*grads, strict=True)]:
        assert a.shape == b.shape
        assert (a - b).norm() <= tolerance * (
            b.norm() + max(b.numel(), wanted.numel() if b.numel() == 1 else 0) ** 0.5
        )  # a lone gradient sums over all


def on_image(layer, x):
    return F.conv2d(x.permute(0, 3, 1, 2), layer.weight, layer.bias, padding="same", groups=layer.groups).permute(
        0, 2, 3, 1
    )


@given(grids, st.integers(3, 70))
def test_norm(name, grid, width):
    x, layer = torch.randn(*grid, width) + 3, stirred(nn.LayerNorm(width))
    agree(lambda: engine_named(name).norm(x, layer), lambda: layer(x), [x, *layer.parameters()])


@given(grids, widths, widths, st.booleans(), dtypes)
def test_linear(name, grid, inputs, outputs, bias, dtype):
    x, onto, layer = torch.randn(*grid, inputs), torch.randn(*grid, outputs), nn.Linear(inputs, outputs, bias)
    ops = runnable(name, dtype)
    agree(
        lambda: ops.linear(x, layer, onto=onto.clone()), lambda: onto + layer(x), [x, onto, *layer.parameters()], dtype
    )


@given(grids, widths, widths, st.integers(1, 9))
def test_expand(name, grid, inputs, outputs, extra_width):
    x, extra, layer = 3 * torch.randn(*grid, inputs), torch.randn(*grid, extra_width), nn.Linear(inputs, outputs)
    ops = engine_named(name)
    agree(
        lambda: ops.expand(x, layer, extra),
        lambda: torch.cat([F.gelu(layer(x)), extra], -1),
        [x, extra, *layer.parameters()],
    )


@given(grids, widths, widths, st.sampled_from([1, 3]), dtypes)
def test_conv(name, grid, inputs, outputs, kernel, dtype):
    x, layer = torch.randn(*grid, inputs), nn.Conv2d(inputs, outputs, kernel)
    agree(lambda: runnable(name, dtype).conv(x, layer), lambda: on_image(layer, x), [x, *layer.parameters()], dtype)


@given(grids, widths, st.sampled_from([1, 3, 5, 7, 9]), st.booleans())
def test_depthwise(name, grid, width, kernel, bias):
    u, layer = torch.randn(*grid, width), nn.Conv2d(width, width, kernel, groups=width, bias=bias)
    agree(
        lambda: engine_named(name).depthwise(u, layer), lambda: u + F.gelu(on_image(layer, u)), [u, *layer.parameters()]
    )


@given(grids, st.integers(2, 20), widths, st.integers(1, 40), st.booleans(), dtypes)
def test_dictionary_attention(name, grid, reduced, width, entries, shared, dtype):
    count, ops = 1 if shared else grid[0], runnable(name, dtype)
    q, onto = torch.randn(*grid, reduced), torch.randn(*grid, width)
    k, v = 2 * torch.randn(count, entries, reduced), torch.randn(count, entries, width)

    def slow():
        return plain.dictionary_attention(q, k[:, None], v[:, None])

    agree(lambda: ops.dictionary_attention(q, k, v, onto.clone())[0], lambda: onto + slow()[0], [q, k, v, onto], dtype)
    assert torch.equal(ops.dictionary_attention(q, k, v, onto)[1].long(), slow()[1].argmax(-1))


def test_a_tie_goes_to_the_first_entry_and_a_zero_query_is_harmless(name):
    q, k = torch.tensor([[[[1.0, 0], [0, 0]]]]), torch.tensor([[[0.0, 1], [2, 0], [2, 0]]])
    out, categories = engine_named(name).dictionary_attention(q, k, torch.ones(1, 3, 4), torch.zeros(1, 1, 2, 4))
    assert categories.tolist() == [[[1, 0]]]
    assert torch.allclose(out, torch.ones(4))


@given(grids.filter(lambda grid: grid[1] * grid[2] > 2), st.integers(2, 20), widths, st.integers(2, 40))
def test_dictionary_summary(name, grid, reduced, width, entries):
    q, k, x = torch.randn(*grid, reduced), torch.randn(grid[0], entries, reduced), torch.randn(*grid, width)
    norm = stirred(nn.InstanceNorm1d(entries, affine=True), 1.0)

    def slow():
        return norm((F.normalize(q.flatten(1, 2), dim=-1) @ k.mT).softmax(-1).mT).softmax(-1) @ x.flatten(1, 2)

    agree(lambda: engine_named(name).dictionary_summary(q, k, norm, x), slow, [x, norm.weight])


@given(
    st.tuples(*[st.integers(1, 2)] * 3),
    st.sampled_from([1, 2, 3, 5, 8, 16]),
    st.integers(1, 3),
    head_widths,
    st.data(),
    dtypes,
)
def test_window_attention(name, counts, side, heads, head_width, data, dtype):
    shift, ops = data.draw(st.integers(0, side - 1)), runnable(name, dtype)
    qkv = torch.randn(counts[0], counts[1] * side, counts[2] * side, 3 * heads * head_width)
    table = torch.randn((2 * side - 1) ** 2, heads)
    agree(
        lambda: ops.window_attention(qkv, table, side, shift),
        lambda: plain.window_attention(qkv, table, side, shift),
        [qkv, table],
        dtype,
    )


@given(grids, st.sampled_from([1, 2, 30]), st.integers(1, 3), head_widths, st.integers(1, 150), st.booleans(), dtypes)
def test_category_attention(name, grid, entries, heads, head_width, size, learned, dtype):
    qkv, categories, ops = (
        torch.randn(*grid, 3 * heads * head_width),
        torch.randint(entries, grid),
        runnable(name, dtype),
    )
    scale = torch.full((1, 1), 0.7) if learned else None
    agree(
        lambda: ops.category_attention(qkv, categories, entries, heads, size, scale),
        lambda: plain.category_attention(qkv.flatten(1, 2), categories.flatten(1), heads, size, scale).unflatten(
            1, grid[1:]
        ),
        [qkv, scale] if learned and dtype == torch.float32 else [qkv],
        dtype,
    )
