"""Run these first on a GPU: `pytest -m gpu --noconftest tests/test_gpu.py`. They import no image library but Pillow."""

import os
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from redetail.backends import choose_backend, choose_device, prepare
from redetail.train.data.images import Source
from redetail.train.loop import Setup, train
from redetail.train.processes import Processes
from redetail.train.recipes import find_recipe
from redetail.train.run.monitor import Observer
from redetail.weights.reading import read_checkpoint

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(choose_device().type == "cpu", reason="needs a GPU")]


@pytest.mark.skipif("REDETAIL_TEST_DATA" not in os.environ, reason="set REDETAIL_TEST_DATA")
@pytest.mark.parametrize("case", ["journal-classical-x3", "cvpr-light-x4"])
def test_conformance(case):
    folder, device = Path(os.environ["REDETAIL_TEST_DATA"], "conformance", case), choose_device()
    expected, network = load_file(folder / "expected.safetensors"), read_checkpoint(folder / "checkpoint.pth").network
    with torch.no_grad():
        output = prepare(network.to(device), choose_backend(device, "fp32"))(expected["input"].float().to(device)).cpu()
    assert (output - expected["output"]).abs().max() < 1e-4


def test_training_in_bf16(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8).repeat(4, 0).repeat(4, 1)
    sources = [Source(str(number), "", lambda: [pixels]) for number in range(3)]
    setups = (Setup(tmp_path / str(i), sources, "", Processes(choose_device()), "bf16", workers=0) for i in range(2))
    start, later = (
        train(find_recipe("smoke", steps=n), setup, Observer()) for n, setup in zip((1, 60), setups, strict=True)
    )
    assert later.psnr > start.psnr + 0.3
