import copy
import multiprocessing
import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad
from torch.nn.attention import SDPBackend, sdpa_kernel

import redetail
from redetail.backends import choice, choose_backend
from redetail.backends.native import library
from redetail.backends.native.buffers import Buffers
from redetail.backends.native.library import compiled, instruction_sets, precisions
from redetail.errors import UsageError
from redetail.networks import build
from tests.helpers import SMALL, needs_native, photo, prepared, stirred

CPU = torch.device("cpu")


def zeros(*shape):
    return np.zeros(shape, np.float32)


NORM = {"x": zeros(4, 8), "gain": zeros(8), "offset": zeros(8), "out": zeros(4, 8)}
CONVOLUTION = {"x": zeros(1, 2, 2, 3), "kernel": 3, "standardised": False, "in_terms": True, "weights": zeros(48)}
CONVOLUTION |= {"shortcut": None, "factor": 1, "out": zeros(4, 4)}
PACK = {"weight": zeros(4, 6), "bias": None, "parts": 1, "packed": zeros(5)}
CONTRACT = {"u": zeros(1, 2, 2, 3), "taps": zeros(1, 80), "kernel": 2, "mixed": None, "slopes": None}
CONTRACT |= dict.fromkeys(["weights", "x", "out"], zeros(4, 3))
EXPAND = {"x": zeros(1, 1, 1, 2), "weights": zeros(3, 1), "embeddings": zeros(3, 1), "categories": np.int32([3])}
EXPAND |= {"u": zeros(1, 2), "slopes": None}
WINDOWS = {"qkv": zeros(1, 4, 4, 6), "bias": zeros(1, 12), "side": 2, "shift": 0, "scale": 1.0}
BACKWARD = {"out_grad": zeros(16, 2), "qkv_grad": None, "add": False, "bias_grad": zeros(1, 12)}
GROUPS = {"qkv": zeros(1, 1, 2, 6), "categories": np.int32([0, 1]), "entries": 5, "size": 2, "heads": 1}
GROUPS |= {"scale": 1.0, "out": zeros(2, 2)}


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
        ("norm", NORM | {"gain": zeros(7)}, "gain must be 1 x 8"),
        ("norm", NORM | {"out": zeros(3, 8)}, "out must be 4 x 8"),
        ("norm", NORM | {"x": zeros(8, 4).T}, "contiguous"),
        ("norm", NORM | {"x": zeros(4, 8)[::-1]}, "evenly spaced"),
        ("norm", NORM | {"x": None}, "empty"),
        ("convolution", CONVOLUTION, "weights must be"),
        ("pack", PACK | {"parts": 4}, "split evenly"),
        ("pack", PACK, "weights must be"),
        ("contract", CONTRACT, "must be"),
        ("expand", EXPAND, "out of range"),
        ("windows", WINDOWS | {"qkv": zeros(1, 3, 4, 6), "out": zeros(12, 2)}, "whole number"),
        ("windows", WINDOWS | {"shift": 2, "out": zeros(16, 2)}, "shift"),
        ("windows_backward", WINDOWS | BACKWARD, "qkv_grad is empty"),
        ("groups", GROUPS | {"categories": np.int32([0, 5])}, "out of range"),
        ("groups", GROUPS | {"categories": np.int32([0])}, "categories must be 1 x 2"),
        ("groups", GROUPS | {"heads": 4}, "split evenly"),
    ],
)
def test_wrong_shapes_are_refused(name, kernel, arguments, complaint):
    with pytest.raises(ValueError, match=complaint):
        getattr(compiled(name), kernel)(**arguments, precision="fp32", threads=1)


@needs_native
def test_another_type_is_refused_and_not_converted():
    with pytest.raises(ValueError, match="out has the wrong type"):
        compiled("portable").norm(**NORM | {"out": np.zeros((4, 8))}, precision="fp32", threads=1)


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


@pytest.mark.parametrize(("fault", "cause"), [("find_spec", "not compiled"), ("import_module", "libgomp")])
def test_without_kernels_torch_is_used_and_native_says_why(monkeypatch, fault, cause):
    def refuse(name):
        raise ImportError("libgomp.so.1: cannot open shared object file")

    monkeypatch.setattr(library, "find_spec", lambda name: fault != "find_spec" or None)
    monkeypatch.setattr(library, "import_module", refuse)
    for name in ("cpu_features", "compiled", "why_missing"):
        monkeypatch.setattr(library, name, getattr(library, name).__wrapped__)
    monkeypatch.setattr(choice, "why_missing", library.why_missing)
    assert choose_backend(CPU).name == choose_backend(CPU, engine="torch").name == "torch"
    with pytest.raises(UsageError, match=cause):
        choose_backend(CPU, engine="native")


@needs_native
def test_a_higher_derivative_is_right_or_refused():
    plain, image, way = stirred(build(SMALL)), torch.rand(1, 3, 8, 8), torch.randn(1, 3, 8, 8)
    network = prepared(copy.deepcopy(plain), "portable")
    for derivative in (torch.autograd.functional.jvp, torch.autograd.functional.vhp):
        with pytest.raises(RuntimeError, match="no second derivatives"):
            derivative(lambda x: network(x).sum(), image, way)
    with sdpa_kernel(SDPBackend.MATH), torch.no_grad(), forward_ad.dual_level():
        own, true = (forward_ad.unpack_dual(net(forward_ad.make_dual(image, way))).tangent for net in (network, plain))
        assert torch.allclose(own, true, atol=1e-3)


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
