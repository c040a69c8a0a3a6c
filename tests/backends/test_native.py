import copy
import multiprocessing
import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch

import redetail
from redetail.backends import choice, choose_backend
from redetail.backends.native import library
from redetail.backends.native.buffers import Buffers
from redetail.backends.native.library import instruction_sets, kernels, precisions
from redetail.errors import UsageError
from redetail.networks import build
from tests.helpers import SMALL, needs_native, photo, prepared, stirred

CPU = torch.device("cpu")


def zeros(*shape):
    return np.zeros(shape, np.float32)


@pytest.mark.parametrize("generation", ["journal", "cvpr"])
@pytest.mark.parametrize(("name", "precision"), [(name, precisions(name)[0]) for name in instruction_sets()])
def test_results_do_not_depend_on_the_threads(name, precision, generation):
    network, image = stirred(build(replace(SMALL, group_size=50, generation=generation))), torch.rand(2, 3, 61, 70)
    prepared(network, name, precision)
    results, before = [], torch.get_num_threads()
    try:
        for threads in (1, 2, 5):
            torch.set_num_threads(threads)
            with torch.no_grad():
                results.append([network(image)])
            if generation == "journal":
                results[-1] += torch.autograd.grad(network(image).sum(), list(network.blocks.parameters()))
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
        (
            "convolution",
            (zeros(1, 2, 2, 3), 3, False, True, zeros(48), None, 1, zeros(4, 4)),
            "weights must be",
        ),
        ("pack", (zeros(4, 6), None, 4, zeros(64)), "split evenly"),
        ("pack", (zeros(4, 6), None, 1, zeros(5)), "weights must be"),
        ("contract", (zeros(1, 2, 2, 3), zeros(1, 80), 2, *[zeros(4, 3)] * 3, None, None), "must be"),
        ("expand", (zeros(1, 1, 1, 2), *[zeros(3, 1)] * 2, np.int32([3]), zeros(1, 2), None), "out of range"),
        ("windows", (zeros(1, 3, 4, 6), zeros(1, 12), 2, 0, 1.0, zeros(12, 2), None, False, None), "whole number"),
        ("windows", (zeros(1, 4, 4, 6), zeros(1, 12), 2, 2, 1.0, zeros(16, 2), None, False, None), "shift"),
        ("groups", (zeros(1, 1, 2, 6), np.int32([0, 5]), 5, 2, 1, 1.0, zeros(2, 2), None), "out of range"),
        ("groups", (zeros(1, 1, 2, 6), np.int32([0]), 5, 2, 1, 1.0, zeros(2, 2), None), "categories must be 1 x 2"),
        ("groups", (zeros(1, 1, 2, 6), np.int32([0, 1]), 5, 2, 4, 1.0, zeros(2, 2), None), "split evenly"),
    ],
)
def test_wrong_shapes_are_refused(name, kernel, arguments, complaint):
    with pytest.raises(ValueError, match=complaint):
        getattr(kernels(name), kernel)(*arguments, "fp32", 1)


@needs_native
def test_another_type_is_refused_and_not_converted():
    with pytest.raises(ValueError, match="out has the wrong type"):
        kernels("portable").norm(zeros(4, 8), zeros(8), zeros(8), np.zeros((4, 8)), "fp32", 1)


def test_a_buffer_is_reused_only_when_no_view_of_it_lives():
    buffers = Buffers()
    view = buffers.take(100, 8)[:3]
    address = view.data_ptr()
    other = buffers.take(100, 8)
    assert other.data_ptr() != address
    del view
    assert buffers.take(90, 8).data_ptr() == address
    assert buffers.take(10, 8, briefly=True).data_ptr() == address


def test_a_buffer_that_cannot_be_had_is_a_memory_error():
    with pytest.raises(MemoryError):
        Buffers().take(1 << 30, 1 << 30)


@needs_native
def test_an_untouched_network_runs_on_the_kernels_and_packs_once(monkeypatch):
    network, image = prepared(stirred(build(SMALL)), "portable"), torch.rand(1, 3, 16, 16)
    for plain in ("conv2d", "layer_norm", "gelu", "scaled_dot_product_attention"):
        monkeypatch.delattr(torch.nn.functional, plain)
    network(image).sum().backward()
    with torch.no_grad():
        first = network(image)
        monkeypatch.delattr("redetail.backends.native.projection.Projection.__init__")
        assert torch.equal(network(image), first)


@needs_native
def test_copies_leave_the_packed_weights_behind():
    network, image = prepared(stirred(build(SMALL)), "portable"), torch.rand(1, 3, 16, 16)
    size = len(pickle.dumps(network))
    with torch.no_grad():
        result = network(image)
        assert len(pickle.dumps(network)) == size
        for twin in (copy.deepcopy(network), pickle.loads(pickle.dumps(network))):
            assert torch.equal(twin(image), result)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("engine", ["auto", "torch"])
def test_a_forked_process_can_use_a_model_that_has_run_on_threads(plain_x2, engine):
    context, before = multiprocessing.get_context("fork"), torch.get_num_threads()
    model, pixels, (received, sent) = redetail.load(plain_x2, "cpu", engine=engine), photo(64, 64), context.Pipe(False)
    child = context.Process(target=lambda: sent.send(model(pixels)))
    torch.set_num_threads(2)
    try:
        expected = model(pixels)
        child.start()
        assert received.poll(30) and np.array_equal(received.recv(), expected)
    finally:
        torch.set_num_threads(before)
        if child.pid:
            child.kill()


def test_without_kernels_torch_is_used_and_native_says_why(monkeypatch):
    monkeypatch.setattr(choice, "instruction_sets", list)
    assert choose_backend(CPU).name == "torch"
    with pytest.raises(UsageError, match="not compiled"):
        choose_backend(CPU, engine="native")


def pretend(monkeypatch, instruction_set, features):
    monkeypatch.setattr(choice, "instruction_sets", lambda: [instruction_set])
    monkeypatch.setattr(library, "cpu_features", lambda: set(features.split()))


@pytest.mark.parametrize(
    ("instruction_set", "features", "precision"),
    [
        ("portable", "", "fp32"),
        ("avx2", "amd", "int16"),
        ("avx512", "", "fp32"),
        ("avx512", "vnni bf16", "int16"),
        ("avx512", "vnni bf16 amd", "bf16"),
    ],
)
def test_auto_lowers_the_precision_only_where_that_is_faster(monkeypatch, instruction_set, features, precision):
    pretend(monkeypatch, instruction_set, features)
    assert choose_backend(CPU).precision == precision
    assert choose_backend(CPU).in_fp32().precision == choose_backend(CPU, "fp32").precision == "fp32"


def test_a_precision_is_kept_from_the_kernels_of_a_processor_without_it(monkeypatch):
    pretend(monkeypatch, "avx512", "")
    assert choose_backend(CPU, "bf16").name == "torch"
    with pytest.raises(UsageError, match="no bf16 on this processor"):
        choose_backend(CPU, "bf16", "native")
    with pytest.raises(UsageError, match="no int16 on this processor"):
        choose_backend(CPU, "int16")


def test_torch_has_no_integers():
    with pytest.raises(UsageError, match="int16 needs the native engine"):
        choose_backend(CPU, "int16", "torch")
