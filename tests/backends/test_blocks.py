"""Each stand-in, on each back end and instruction set, against the plain block: results and gradients."""

import copy

import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from torch import nn

from redetail.backends.native.library import precisions
from redetail.networks.atd.config import ATDConfig, BlockConfig, LayerSettings
from redetail.networks.atd.heads import make_head
from redetail.networks.atd.layer import Layer, Refinement
from redetail.networks.atd.residual import ResidualConv
from redetail.ops.attention import WindowAttention
from tests.helpers import ENGINES, prepared, stirred

every_engine = pytest.mark.parametrize("name", ENGINES)
native_engines = pytest.mark.parametrize("name", ENGINES[1:])

TOLERANCES = {"fp32": 2e-5, "int16": 1e-3, "bf16": 4e-2}

any_precision = st.sampled_from(list(TOLERANCES))
grids = st.tuples(st.integers(1, 2), st.integers(1, 21), st.integers(1, 21))
window_counts = st.tuples(*[st.integers(1, 2)] * 3)
sides = st.sampled_from([1, 2, 3, 5, 8, 16])
widths = st.integers(1, 70)
head_widths = st.sampled_from([3, 8, 12, 16, 35, 54])
layer_settings = st.builds(
    lambda branches, **settings: LayerSettings(
        **dict.fromkeys(["cffn", "acmsa", "tdca"][:branches], False), **settings
    ),
    st.sampled_from([0, 0, 0, 1, 2, 3]),
    generation=st.sampled_from(["journal", "cvpr"]),
    group_size=st.sampled_from([1, 7, 64, 100, 150]),
    kernel=st.sampled_from([1, 3, 5, 7, 9]),
    ratio=st.sampled_from([0.5, 1.0, 2.66]),
    bias=st.booleans(),
)


def agree(name, block, *inputs, precision="fp32"):
    if precision not in (["bf16"] if name == "torch" else precisions(name)):
        precision = "fp32"
    fast, bf16 = prepared(copy.deepcopy(block), name, precision), precision == "bf16"
    tensors = [x.requires_grad_() for x in inputs if isinstance(x, torch.Tensor)]

    def results(module, lowered):
        with torch.autocast("cpu", torch.bfloat16, enabled=lowered):
            outputs = module(*inputs)
        return torch.cat([x.flatten().float() for x in (outputs if isinstance(outputs, tuple) else [outputs])])

    found, wanted = results(fast, bf16), results(block, False)
    weights = torch.randn_like(wanted)
    grads = (
        torch.autograd.grad(out, [*tensors, *module.parameters()], weights, materialize_grads=True)
        for out, module in ((found, fast), (wanted, block))
    )
    with torch.no_grad():
        inferred = results(fast, bf16)
    for a, b in [(found, wanted), (inferred, wanted), *zip(*grads, strict=True)]:
        # A gradient that cancels to nothing still has the rounding of all that went into it.
        floor = (b.numel() if b.numel() > 1 else wanted.numel()) ** 0.5
        assert a.shape == b.shape and (a - b).norm() <= TOLERANCES[precision] * (b.norm() + floor)


def layer_of(settings, heads, head_width, side, entries=8, reduced_width=4, shifted=False):
    config = BlockConfig(settings, heads * head_width, 3, heads, side, entries, reduced_width, 5)
    layer = stirred(Layer(config, index=shifted), config.width**-0.5)
    if layer.acmsa is not None and layer.acmsa.log_scale is not None:
        nn.init.constant_(layer.acmsa.log_scale, -1.5)
    return layer


@every_engine
@given(layer_settings, window_counts, sides, st.integers(1, 3), head_widths, st.data())
def test_layer(name, settings, counts, side, heads, head_width, data):
    entries, reduced_width, shifted, shared, precision = data.draw(
        st.tuples(st.sampled_from([2, 7, 32, 40]), st.integers(4, 20), st.booleans(), st.booleans(), any_precision)
    )
    layer = layer_of(settings, heads, head_width, side, entries, reduced_width, shifted)
    x = torch.randn(counts[0], counts[1] * side, counts[2] * side, heads * head_width) + 1
    assume(layer.refinement is None or x[0, ..., 0].numel() > 8)
    dictionaries = 1 if shared or settings.generation == "journal" else len(x)
    agree(name, layer, x, torch.randn(dictionaries, entries, x.shape[-1]), precision=precision)


@every_engine
def test_a_tie_goes_to_the_first_entry_and_a_zero_query_is_harmless(name):
    layer = layer_of(LayerSettings(bias=False), 1, 8, 4)
    nn.init.zeros_(layer.tdca.query.weight)
    agree(name, layer, torch.randn(1, 4, 4, 8), torch.randn(1, 8, 8))


@every_engine
@given(window_counts, sides, st.integers(1, 3), head_widths, st.data(), any_precision)
def test_windows(name, counts, side, heads, head_width, data, precision):
    qkv = torch.randn(counts[0], counts[1] * side, counts[2] * side, 3 * heads * head_width)
    table = torch.randn((2 * side - 1) ** 2, heads)
    agree(name, WindowAttention(side), qkv, table, data.draw(st.integers(0, side - 1)), precision=precision)


@native_engines
@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize("level", [-300, -43, -20, 30, 43, 87, 300])
def test_scores_far_from_zero(name, level, precision):
    agree(name, WindowAttention(4), torch.randn(1, 8, 8, 24), torch.randn(49, 2) + level, 2, precision=precision)


@native_engines
@given(grids.filter(lambda grid: grid[1] * grid[2] > 2), st.integers(2, 20), widths, st.integers(2, 40), st.data())
def test_refinement(name, grid, reduced_width, width, entries, data):
    refinement = stirred(Refinement(BlockConfig(LayerSettings(), width, 1, 1, 1, entries, reduced_width, 1)), 1.0)
    queries, keys = torch.randn(*grid, reduced_width), torch.randn(grid[0], entries, reduced_width)
    inputs = torch.randn(1, entries, width), queries, keys, torch.randn(*grid, width)
    agree(name, refinement, *inputs, precision=data.draw(st.sampled_from(["fp32", "int16"])))


@native_engines
@given(grids, st.integers(3, 70))
def test_norm(name, grid, width):
    agree(name, stirred(nn.LayerNorm(width)), torch.randn(*grid, width) + 3)


@native_engines
@given(grids, widths, widths, st.booleans(), any_precision)
def test_linear(name, grid, inputs, outputs, bias, precision):
    agree(name, nn.Linear(inputs, outputs, bias), torch.randn(*grid, inputs), precision=precision)


@pytest.mark.parametrize("name", [name for name in ENGINES[1:] if "int16" in precisions(name)])
@pytest.mark.parametrize("inputs", [16, 17, 2048])
def test_integers_neither_overflow_nor_lose_a_faint_pixel_beside_a_bright_one(name, inputs):
    layer, sizes = nn.Linear(inputs, 16, bias=False), torch.tensor([1e-9, -1.0, 0.0, 1e9])[None, None, :, None]
    nn.init.ones_(layer.weight)  # like the pixels, so that the sums are as large as can be
    fast = prepared(layer, name, "int16")
    assert torch.allclose(fast(sizes.repeat(1, 1, 1, inputs)), sizes * inputs, rtol=2e-3, atol=0)
    assert fast(torch.full((1, 1, 1, inputs), torch.nan)).isnan().all()


@native_engines
@given(grids, widths, widths, st.sampled_from([1, 3, 5]), any_precision)
def test_convolution(name, grid, inputs, outputs, kernel, precision):
    layer = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2)
    agree(name, layer, torch.randn(grid[0], inputs, *grid[1:]), precision=precision)


@native_engines
@pytest.mark.parametrize("bottleneck", [False, True])
def test_residual_convolution(name, bottleneck):
    agree(name, ResidualConv(20, bottleneck), torch.randn(2, 5, 9, 20), torch.randn(2, 5, 9, 20))


@native_engines
@pytest.mark.parametrize(("head", "scale"), [("one-step", 3), ("same-size", 1), ("pixel-shuffle", 4)])
def test_heads(name, head, scale):
    agree(name, make_head(ATDConfig(width=12, head=head, scale=scale)), torch.randn(2, 12, 3, 7))


@native_engines
@pytest.mark.parametrize("factor", [2, 3, 4, 2.5])
def test_bicubic_enlargement(name, factor):
    plain = nn.Upsample(scale_factor=factor, mode="bicubic")
    for image in (torch.rand(2, 3, 5, 7), torch.rand(1, 1, 1, 1)):
        assert torch.allclose(prepared(copy.deepcopy(plain), name)(image), plain(image), atol=2e-6)
