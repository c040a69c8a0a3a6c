import copy
from dataclasses import replace

import pytest
import torch

from redetail.networks import build
from redetail.networks.darts import evidence
from redetail.networks.darts.blocks import DoubleAttention
from tests.helpers import ENGINES, SMALL_ALIGNED, SMALL_BLENDER, SMALL_DARTS, prepared, stirred
from tests.plain.darts import plain_darts


@pytest.mark.parametrize("engine", ENGINES[:2])
@pytest.mark.parametrize("attention", ["gated", "frozen", "self", "cross"])
def test_the_papers_network_matches_its_equations(attention, engine):
    network = stirred(build(replace(SMALL_DARTS, attention=attention))).eval()
    fast = prepared(copy.deepcopy(network), engine)
    for size, reference_size in (((7, 10), (50, 21)), ((1, 1), (3, 40))):
        image, reference = torch.rand(2, 3, *size), torch.rand(2, 3, *reference_size)
        with torch.no_grad():
            assert torch.allclose(fast(image, reference), plain_darts(network, image, reference), atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize("engine", ENGINES[:2])
def test_the_residual_blocks_are_spectrally_normalised(engine):
    block, x = prepared(build(SMALL_DARTS), engine).residual_blocks[0].eval(), torch.randn(1, 16, 5, 5)
    with torch.no_grad():
        before = block(x)
        for weight in (parameter for parameter in block.parameters() if parameter.ndim == 4):
            weight *= 7
        assert torch.allclose(block(x), before, atol=1e-5)
        for layer in (block.first, block.second):
            assert torch.linalg.matrix_norm(layer.weight.flatten(1), 2).item() == pytest.approx(1, abs=0.1)


def test_a_network_says_what_it_takes():
    paper, aligned = build(SMALL_DARTS), build(SMALL_ALIGNED)
    assert [net.config.needs_reference for net in (paper, aligned, aligned.base)] == [True, True, False]
    assert [net.single_image for net in (paper, aligned, aligned.base)] == [None, aligned.base, aligned.base]


def test_lambda_starts_at_one_or_is_frozen_at_zero():
    gated, frozen = (DoubleAttention(replace(SMALL_DARTS, attention=mode)).gate for mode in ("gated", "frozen"))
    assert (gated.tolist(), gated.requires_grad) == ([1] * 4, True)
    assert (frozen.tolist(), frozen.requires_grad) == ([0] * 4, False)


@pytest.mark.parametrize("stages", [(1,), (1, 2), (1, 2, 4)])
def test_the_aligned_network_is_its_base_at_first_and_wherever_nothing_matches(stages):
    network = build(replace(SMALL_ALIGNED, stages=stages))
    stirred(network.base)
    image, warped, sure = torch.rand(1, 3, 9, 7), torch.rand(1, 3, 36, 28), torch.ones(1, 2, 9, 7)
    with torch.no_grad():
        assert torch.equal(network(image, warped, sure), network.base(image))
        stirred(network)
        assert torch.equal(network(image, warped, 0 * sure), network.base(image))
        assert not torch.allclose(network(image, warped, sure), network.base(image), atol=1e-3)


def test_a_closed_gate_lets_nothing_of_the_reference_through():
    attention, x = stirred(DoubleAttention(SMALL_ALIGNED)), torch.randn(1, 8, 8, 16)

    def twice(confidence):
        return [attention(x, torch.randn_like(x), torch.full((1, 8, 8, 1), confidence)) for _ in range(2)]

    assert torch.allclose(*twice(0.0), atol=1e-6)
    assert not torch.allclose(*twice(1.0), atol=1e-3)


def test_each_stage_sees_the_part_of_the_reference_that_training_picks():
    network, seen = build(SMALL_DARTS), []
    for stage in network.stages:
        stage.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[1][0]))
    reference = torch.rand(1, 3, 25, 25)
    network(torch.rand(1, 3, 4, 4), reference, torch.tensor([[[0, 0.999], [0.5, 0], [0.999, 0.25]]]))
    wanted = reference[0, :, :4, 21:], reference[0, :, 9:17, :8], reference[0, :, 9:, 2:18]
    assert all(torch.equal(a, b) for a, b in zip(seen, wanted, strict=True))


def test_a_blender_takes_nothing_at_a_closed_gate_and_at_full_weight_gives_the_reference():
    network, (single, warped, predicted) = build(SMALL_BLENDER), torch.rand(3, 1, 3, 22, 15)
    gate = torch.ones(1, evidence.CHANNELS, 6, 4)
    with torch.no_grad():
        network.last.bias += 0.5
        assert torch.allclose(network(single, warped, predicted, gate), warped, atol=1e-5)
        assert torch.equal(stirred(network)(single, warped, predicted, 0 * gate), single)
