from dataclasses import replace

import pytest
import torch

from redetail.networks import build
from redetail.networks.darts.blocks import DoubleAttention
from redetail.networks.darts.config import DARTSConfig
from redetail.ops.engine import Engine
from tests.helpers import ENGINES, SMALL, engine_named, stirred
from tests.plain.darts import plain_darts

PAPER = DARTSConfig(width=16, heads=4, residual_blocks=2, window=4)
ALIGNED = replace(PAPER, base=replace(SMALL, scale=4), closable=True, like_with_like=True)


@pytest.mark.parametrize("engine", ENGINES[:2])
@pytest.mark.parametrize("attention", ["gated", "frozen", "self", "cross"])
def test_the_papers_network_matches_its_equations(attention, engine):
    network = stirred(build(replace(PAPER, attention=attention))).eval()
    network.use(engine_named(engine))
    for size, reference_size in (((7, 10), (50, 21)), ((1, 1), (3, 40))):
        image, reference = torch.rand(2, 3, *size), torch.rand(2, 3, *reference_size)
        with torch.no_grad():
            assert torch.allclose(
                network(image, reference), plain_darts(network, image, reference), atol=2e-4, rtol=1e-4
            )


def test_lambda_starts_at_one_or_is_frozen_at_zero():
    gated, frozen = (DoubleAttention(replace(PAPER, attention=mode)).gate for mode in ("gated", "frozen"))
    assert (gated.tolist(), gated.requires_grad) == ([1] * 4, True)
    assert (frozen.tolist(), frozen.requires_grad) == ([0] * 4, False)


@pytest.mark.parametrize("stages", [(1,), (1, 2), (1, 2, 4)])
def test_the_aligned_network_is_its_base_at_first_and_wherever_nothing_matches(stages):
    network = build(replace(ALIGNED, stages=stages))
    stirred(network.base)
    image, warped, sure = torch.rand(1, 3, 9, 7), torch.rand(1, 3, 36, 28), torch.ones(1, 2, 9, 7)
    with torch.no_grad():
        assert torch.equal(network(image, warped, sure), network.base(image))
        stirred(network)
        assert torch.equal(network(image, warped, 0 * sure), network.base(image))
        assert not torch.allclose(network(image, warped, sure), network.base(image), atol=1e-3)


def test_a_closed_gate_lets_nothing_of_the_reference_through():
    attention, x = stirred(DoubleAttention(ALIGNED)), torch.randn(1, 8, 8, 16)

    def twice(confidence):
        return [attention(x, torch.randn_like(x), torch.full((1, 8, 8, 1), confidence), x, Engine()) for _ in range(2)]

    assert torch.allclose(*twice(0.0), atol=1e-6)
    assert not torch.allclose(*twice(1.0), atol=1e-3)
