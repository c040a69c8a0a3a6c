import copy
from dataclasses import replace

import numpy as np
import pytest
import torch

from redetail.errors import UsageError
from redetail.networks import build
from redetail.ops import choice
from redetail.ops.native.buffers import Buffers
from redetail.ops.native.library import instruction_sets, kernels
from tests.helpers import SMALL, engine_named, needs_native, stirred


def zeros(*shape):
    return np.zeros(shape, np.float32)


@pytest.mark.parametrize("generation", ["journal", "cvpr"])
@pytest.mark.parametrize("name", instruction_sets())
def test_results_do_not_depend_on_the_threads(name, generation):
    network, image = stirred(build(replace(SMALL, group_size=50, generation=generation))), torch.rand(2, 3, 61, 70)
    network.use(engine_named(name))
    results, before = [], torch.get_num_threads()
    try:
        for threads in (1, 2, 5):
            torch.set_num_threads(threads)
            with torch.no_grad():
                results.append([network(image)])
            if generation == "journal":
                layer = network.blocks[0].layers[1]
                results[-1] += torch.autograd.grad(network(image).sum(), [layer.qkv.weight, layer.ffn.depthwise.weight])
    finally:
        torch.set_num_threads(before)
    assert all(torch.equal(a, b) for other in results[1:] for a, b in zip(results[0], other, strict=True))


@pytest.mark.parametrize("name", instruction_sets())
@pytest.mark.parametrize(
    ("kernel", "arguments", "complaint"),
    [
        ("norm", (zeros(4, 8), zeros(7), zeros(8), zeros(4, 8)), "gain must be 1 x 8"),
        ("norm", (zeros(4, 8), zeros(8), zeros(8), zeros(3, 8)), "out must be 4 x 8"),
        ("norm", (zeros(8, 4).T, zeros(8), zeros(8), zeros(4, 8)), "contiguous"),
        ("norm", (zeros(4, 8)[::-1], zeros(8), zeros(8), zeros(4, 8)), "evenly spaced"),
        ("norm", (None, zeros(8), zeros(8), zeros(4, 8)), "empty"),
        ("convolution", (zeros(1, 2, 2, 3), zeros(4, 3), 3, zeros(4, 4), None, None, False, None, False), "weight"),
        ("depthwise", (zeros(1, 2, 2, 3), zeros(4, 3), 2, zeros(4, 3), None, None, False, None), "odd"),
        ("windows", (zeros(1, 3, 4, 6), zeros(1, 12), 1, 1.0, 2, 0, zeros(12, 2), False), "whole number of windows"),
        ("windows", (zeros(1, 4, 4, 6), zeros(1, 12), 1, 1.0, 2, 2, zeros(16, 2), False), "shift"),
        ("groups", (zeros(1, 1, 2, 6), np.int32([[[0, 5]]]), 1, 1.0, 5, 2, zeros(2, 2), False, False), "out of range"),
        ("groups", (zeros(1, 1, 2, 6), np.int32([[[0]]]), 1, 1.0, 5, 2, zeros(2, 2), False, False), "each pixel"),
        ("groups", (zeros(1, 1, 2, 6), np.int32([[[0, 1]]]), 4, 1.0, 5, 2, zeros(2, 2), False, False), "split evenly"),
    ],
)
def test_wrong_shapes_are_refused(name, kernel, arguments, complaint):
    with pytest.raises(ValueError, match=complaint):
        getattr(kernels(name), kernel)(*arguments, 1)


@needs_native
def test_another_type_is_refused_and_not_converted():
    with pytest.raises(TypeError):
        kernels("portable").norm(zeros(4, 8), zeros(8), zeros(8), np.zeros((4, 8)), 1)


def test_a_buffer_is_reused_only_when_no_view_of_it_lives():
    buffers = Buffers()
    view = buffers.take(100, 8)[:3]
    address = view.data_ptr()
    other = buffers.take(100, 8)
    assert other.data_ptr() != address
    del view
    assert buffers.take(90, 8).data_ptr() == address


@needs_native
def test_a_native_network_can_be_copied_and_leaves_its_input_alone():
    network, image = stirred(build(SMALL)), torch.rand(1, 3, 16, 16)
    network.use(engine_named("portable"))
    kept = image.clone()
    with torch.no_grad():
        assert torch.equal(copy.deepcopy(network)(image), network(image))
    assert torch.equal(image, kept)


def test_without_kernels_torch_is_used_and_native_says_why(monkeypatch):
    monkeypatch.setattr(choice, "instruction_sets", list)
    assert choice.choose_engine(torch.device("cpu")).name == "torch"
    with pytest.raises(UsageError, match="not compiled"):
        choice.choose_engine(torch.device("cpu"), engine="native")


@needs_native
@pytest.mark.parametrize(
    ("features", "precision"), [({"avx2"}, "fp32"), ({"avx512", "bf16"}, "fp32"), ({"avx512", "bf16", "amd"}, "bf16")]
)
def test_auto_lowers_the_precision_only_where_that_is_faster(monkeypatch, features, precision):
    monkeypatch.setattr(choice, "cpu_features", lambda: features)
    assert choice.precision_name(choice.choose_engine(torch.device("cpu"))) == precision


@needs_native
def test_bf16_is_kept_from_the_kernels_of_a_processor_without_it(monkeypatch):
    monkeypatch.setattr(choice, "cpu_features", lambda: {"avx2", "avx512"})
    assert choice.choose_engine(torch.device("cpu"), "bf16").name == "torch"
    with pytest.raises(UsageError, match="no AVX-512 bf16"):
        choice.choose_engine(torch.device("cpu"), "bf16", "native")
