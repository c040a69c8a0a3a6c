from dataclasses import replace

import pytest
import torch

import redetail
from redetail.metrics import psnr
from redetail.ops.pixels import to_tensor
from redetail.ops.resize import resize
from redetail.train.recipes import BUILT_IN
from redetail.train.run.start import starting_network
from tests.helpers import photo


@pytest.mark.parametrize("scale", [2, 3])
@torch.no_grad()
def test_a_start_from_another_scale_draws_the_donors_picture_at_once(scale):
    image, size = to_tensor(photo())[None], (24 * scale, 32 * scale)
    network, _ = starting_network(replace(BUILT_IN[f"atd-tiny-x{scale}"], init="atd-tiny-x4"), lambda message: None)
    wanted = resize(redetail.load("atd-tiny-x4", "cpu", "fp32").network(image), *size)[0]
    assert psnr(network(image)[0], wanted) > psnr(network.enlarge(image)[0], wanted) + 6
