"""Run these first on a GPU: `pytest -m gpu --noconftest tests/test_gpu.py`. They import no image library but Pillow."""

import copy
import os
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from redetail.backends import choose_backend, choose_device, prepare
from redetail.backends.gpu.trial import fault_of
from redetail.networks.atd.layer import Layer
from redetail.networks.presets import build_network
from redetail.train.data.images import Source
from redetail.train.loop import Setup, train
from redetail.train.processes import Processes
from redetail.train.recipes import find_recipe
from redetail.train.run.monitor import Observer
from redetail.weights.reading import read_checkpoint

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(choose_device().type == "cpu", reason="needs a GPU")]
needs_triton = pytest.mark.skipif(not (torch.cuda.is_available() and find_spec("triton")), reason="needs Triton")


@pytest.mark.skipif("REDETAIL_TEST_DATA" not in os.environ, reason="set REDETAIL_TEST_DATA")
@pytest.mark.parametrize("engine", ["torch", pytest.param("triton", marks=needs_triton)])
@pytest.mark.parametrize("case", ["journal-classical-x3", "cvpr-light-x4"])
def test_conformance(case, engine):
    folder, device = Path(os.environ["REDETAIL_TEST_DATA"], "conformance", case), choose_device()
    expected, network = load_file(folder / "expected.safetensors"), read_checkpoint(folder / "checkpoint.pth").network
    prepare(network.to(device), choose_backend(device, "fp32", engine))
    with torch.no_grad():
        output = network(expected["input"].float().to(device)).cpu()
    assert (output - expected["output"]).abs().max() < 1e-4


@needs_triton
@pytest.mark.parametrize("preset", ["atd-tiny", "atd-light", "atd", "cvpr-atd-light", "cvpr-atd", "atd-u"])
def test_the_kernels_pass_their_trial_with_gradients(preset):
    kernels, blocks = choose_backend(torch.device("cuda"), "bf16", "triton"), build_network(preset).config.blocks()
    for block in {blocks[0], blocks[-1]}:
        assert fault_of(Layer(block, 1).cuda(), kernels, gradients=True) is None


@needs_triton
def test_a_captured_step_gives_the_plain_networks_gradients():
    torch.manual_seed(0)
    plain, image = build_network("atd-tiny").cuda(), torch.rand(4, 3, 32, 48, device="cuda")
    torch.nn.init.normal_(plain.head.last.weight, std=0.02)
    network = prepare(copy.deepcopy(plain), choose_backend(image.device, "bf16", "triton"))

    def step(network):
        return torch.autograd.grad(network(image).square().mean(), list(network.parameters()))

    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step(network), step(network)
    with torch.cuda.graph(graph, stream=stream):
        found = step(network)
    image.copy_(torch.rand_like(image))
    graph.replay()
    errors = torch.stack([(a - b).norm() / b.norm() for a, b in zip(found, step(plain), strict=True)])
    assert errors.isfinite().all() and errors.median() < 0.05


def test_training_in_bf16(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8).repeat(4, 0).repeat(4, 1)
    sources = [Source(str(number), "", lambda: [pixels]) for number in range(3)]
    setups = (Setup(tmp_path / str(i), sources, "", Processes(choose_device()), "bf16", workers=0) for i in range(2))
    start, later = (
        train(find_recipe("smoke", steps=n), setup, Observer()) for n, setup in zip((1, 60), setups, strict=True)
    )
    assert later.psnr > start.psnr + 0.3
