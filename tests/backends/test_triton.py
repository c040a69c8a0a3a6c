"""The Triton engine against the plain blocks: on a CUDA card if there is one, and else in Triton's interpreter."""

import copy
import pickle
import sys
from dataclasses import replace
from functools import cache

import pytest
import torch

import redetail
from benchmarks.launches import launches
from redetail.backends import check, choose_backend, prepare
from redetail.backends.gpu import kernels, trial
from redetail.backends.gpu.backend import TritonBackend
from redetail.backends.pytorch import TorchBackend
from redetail.networks import build
from redetail.networks.atd.heads import make_head
from redetail.networks.atd.layer import Layer
from redetail.weights.reading import read_checkpoint
from tests.helpers import SMALL, conformance_case, photo, saved_model, stirred

pytest.importorskip("triton")

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
# Settings, and the map's shape. A block of the kernels is 32 tokens in fp32.
LAYERS = {
    "nothing aligned, a short last group": (
        {"width": 18, "heads": 2, "window": 3, "group_size": 12, "entries": 37, "reduced_width": 5,
         "category_width": 3, "kernel": 3, "bias": False},
        (2, 3, 6),
    ),
    "sets of several blocks": ({"window": 6, "group_size": 40, "log_temperature": False}, (1, 12, 6)),
    "cvpr": ({"generation": "cvpr", "width": 10, "window": 4, "group_size": 20, "kernel": 7}, (2, 4, 8)),
    "fewer tokens than a group": ({"window": 2, "cffn": False}, (1, 2, 4)),
    "wide": ({"width": 264, "heads": 3, "window": 2, "entries": 40, "ratio": 0.3}, (1, 2, 2)),
    "sets of 256": ({"window": 16, "group_size": 256, "width": 54}, (1, 16, 32)),
    "sets of 128": ({"group_size": 128, "width": 12}, (1, 8, 24)),
}  # fmt: skip
QUICK = "nothing aligned, a short last group", "sets of several blocks"


@pytest.fixture(autouse=True)
def quick_interpreter(monkeypatch):
    """It patches all of Triton's language again at each call of a helper, which is most of its time. Once will do."""
    from triton.runtime import interpreter

    call, patched = interpreter.InterpretedFunction.__call__, set()

    def once(helper, *arguments, **named):
        first = helper.fn.__module__ not in patched
        patched.add(helper.fn.__module__)
        return call(helper, *arguments, **named) if first else helper.rewrite()(*arguments, **named)

    monkeypatch.setattr(interpreter.InterpretedFunction, "__call__", once)
    builder = interpreter.interpreter_builder
    monkeypatch.setattr(builder, "options", replace(builder.options, sanitize_overflow=False))


@pytest.fixture
def large_blocks(monkeypatch):
    """The interpreter's time goes by the number of blocks."""
    if DEVICE.type == "cpu":
        monkeypatch.setattr("redetail.backends.gpu.kernels.attention.BLOCK_BYTES", 512)


@pytest.fixture
def launched(monkeypatch):
    """The names of the kernels that have run."""
    names, run = [], kernels.runner

    def noted(kernel, *arguments, **constants):
        names.append(kernel.__name__)
        run(kernel, *arguments, **constants)

    monkeypatch.setattr(kernels, "runner", noted)
    return names


def twins(settings=None):
    block = replace(SMALL, **settings or {}).blocks()[0]
    plain = stirred(Layer(block, 1) if block.layers.generation == "journal" else Layer(replace(block, depth=3), 1))
    return plain.to(DEVICE), prepare(copy.deepcopy(plain), TritonBackend())


def inputs_for(layer, *shape):
    width, images = layer.qkv.in_features, shape[0] if layer.refinement else 1
    sizes = (*shape, width), (images, len(layer.tdca.tau) if layer.refinement else layer.acmsa.attention.entries, width)
    return [torch.randn(size).to(DEVICE).requires_grad_() for size in sizes]


@pytest.mark.parametrize("name", [pytest.param(n, marks=[pytest.mark.slow] * (n not in QUICK)) for n in LAYERS])
def test_values_and_every_gradient(name, launched, request):
    settings, shape = LAYERS[name]
    if settings.get("group_size", 0) > 64:
        request.getfixturevalue("large_blocks")
    layers = twins(settings)
    inputs, results = inputs_for(layers[0], *shape), []
    slopes = [torch.randn_like(x) for x in inputs]
    for layer in layers:
        with torch.compiler.set_stance("force_eager"):
            with torch.no_grad():
                restored = layer(*inputs)
            trained, parameters = layer(*inputs), dict(layer.named_parameters())
            parameters.pop("refinement.norm.bias", None)  # it cancels in a softmax
            results.append(
                [*restored, *trained, *torch.autograd.grad(trained, [*inputs, *parameters.values()], slopes)]
            )
    for wanted, found in zip(*results, strict=True):
        assert (found - wanted).norm() <= 1e-3 * wanted.norm()
    assert {"_forward", "_backward", "_look_up", "_convolve", "_kernel_grad", "_add_norm", "_entries"} <= {*launched}


@pytest.mark.slow
def test_half_precision_passes_the_check():
    """In fp16, since the interpreter has no products in bf16."""
    assert 1e-5 < check.disagreement(twins()[0], TritonBackend(torch.float16), gradients=True) < 0.01


@pytest.mark.slow
@pytest.mark.parametrize("case", ["journal-edge-x2", "cvpr-edge-x1"])
@torch.no_grad()
def test_conformance(shared, case, launched, large_blocks):
    path, image, wanted = conformance_case(shared, case)
    network = prepare(read_checkpoint(path).network.to(DEVICE), choose_backend(DEVICE, "fp32", "triton"))
    assert (network(image[:1].to(DEVICE)).cpu() - wanted[:1]).abs().max() < 1e-4
    assert launched.count("_look_up") == 4


@pytest.mark.slow
def test_training_compiles_three_graphs_for_all_layers(monkeypatch):
    from redetail.backends.gpu import layer

    graphs = []
    counted = lambda graph, _: graphs.append(graph) or graph  # noqa: E731
    monkeypatch.setattr(layer, "_fused", cache(lambda f, _: torch.compile(f, fullgraph=True, backend=counted)))
    network = prepare(build(replace(SMALL, window=2, depths=(2, 1))).to(DEVICE), TritonBackend())
    network(torch.rand(1, 3, 2, 4, device=DEVICE))
    assert len(graphs) == 3


def hooked(layer):
    layer.swmsa.proj.register_forward_hook(lambda _, x, y: 5 * y)


def written_through_data(layer):
    layer.ffn.fc2.weight.data.mul_(-5)


@pytest.mark.parametrize(("change", "fused"), [(hooked, False), (written_through_data, True)])
@torch.no_grad()
def test_a_change_takes_effect_at_the_next_pass(change, fused, launched):
    plain, fast = twins({"window": 2})
    inputs = inputs_for(plain, 1, 2, 2)
    before = fast(*inputs)[0]
    change(plain), change(fast), launched.clear()
    assert (fast(*inputs)[0] - plain(*inputs)[0]).abs().max() < 1e-4 < (before - plain(*inputs)[0]).abs().max()
    assert ("_forward" in launched) == fused


@pytest.mark.parametrize("settings", [{"acmsa": False}, {"tdca": False, "acmsa": False, "cffn": False}, {"width": 136}])
@torch.no_grad()
def test_what_the_kernels_do_not_take_runs_in_pytorch(settings, launched):
    plain = stirred(build(replace(SMALL, window=2, depths=(1,), **settings))).to(DEVICE)
    fast, image = prepare(copy.deepcopy(plain), TritonBackend()), torch.rand(1, 3, 2, 4, device=DEVICE)
    assert (fast(image) - plain(image)).abs().max() < 1e-2 and set(launched) == {"_add_norm"}


@pytest.mark.parametrize(("head", "scale"), [("pixel-shuffle", 3), ("pixel-shuffle", 8), ("nearest", 4)])
@torch.no_grad()
def test_a_head_in_strips_has_no_seams(head, scale):
    plain, y = make_head(replace(SMALL, head=head, scale=scale)), torch.randn(1, SMALL.width, 70, 2)
    torch.testing.assert_close(prepare(copy.deepcopy(plain), TritonBackend())(y), plain(y), rtol=0, atol=1e-6)


def test_a_third_of_the_launches():
    with torch.device("meta"):
        network, image = redetail.build_network("atd-tiny"), torch.empty(1, 3, 256, 256)
    assert 3 * launches(network, image, TritonBackend()) <= launches(network, image, TorchBackend())


@pytest.fixture
def on_trial(monkeypatch, tmp_path):
    """A model as `auto` prepares it on a card that runs the kernels faster. Its first photo is too small for them."""
    monkeypatch.setattr(trial, "WORK_BEFORE_COMPILING", trial.LEAST_WORK)
    monkeypatch.setattr(check, "CHECKED_SIDE", 4)
    monkeypatch.setattr(check, "seconds", lambda layer, backend, side: 1 if backend.name == "triton" else 2)
    path = saved_model(tmp_path / "m.safetensors", replace(SMALL, window=4, depths=(1,), group_size=16), 0.02)
    model = redetail.load(path, DEVICE.type, "fp16", "torch")
    prepare(model.network, TritonBackend(torch.float16, trial=trial.Trial()))
    return model


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_small_photo_waits_for_no_compiler_and_later_ones_get_the_kernels(on_trial, launched):
    first = on_trial(photo(4, 8))
    assert not launched
    assert abs(on_trial(photo(4, 8)).astype(int) - first).max() <= 1 and launched.count("_look_up") == 2
    on_trial(photo(4, 8))
    assert launched.count("_look_up") == 3  # the check is not made again
    assert not pickle.loads(pickle.dumps(on_trial.network)).backend.trial.is_passed


@pytest.mark.slow
def test_training_is_checked_at_once_even_inside_a_checkpoint(on_trial, launched):
    network = prepare(on_trial.network.requires_grad_(True), on_trial.network.backend, checkpointing=True)
    with torch.compiler.set_stance("force_eager"):
        network(torch.rand(1, 3, 4, 4, device=DEVICE)).sum().backward()
    assert launched.count("_kernel_grad") == 2 and not network.backend.take_notes()


def missing(monkeypatch):
    for name in [
        name for name in sys.modules if name.startswith(("redetail.backends.gpu.k", "redetail.backends.gpu.l"))
    ]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setattr("redetail.backends.gpu.kernels", kernels)  # importing it again would replace it
    monkeypatch.setitem(sys.modules, "triton", None)


def failing(monkeypatch):
    def refuse(*arguments, **constants):
        raise RuntimeError("Failed to find C compiler.\nPlease specify one.")

    monkeypatch.setattr(kernels, "runner", refuse)


def wrong(monkeypatch):
    run = kernels.runner

    def with_flat_groups(kernel, programs, *arguments, **constants):
        if kernel.__name__ == "_forward" and not constants["SIDE"]:
            arguments = *arguments[:6], 0.0, *arguments[7:]
        run(kernel, programs, *arguments, **constants)

    monkeypatch.setattr(kernels, "runner", with_flat_groups)


def slower(monkeypatch):
    monkeypatch.setattr(check, "seconds", lambda layer, backend, side: 2 if backend.name == "triton" else 1)


@pytest.mark.parametrize(
    ("fault", "words"),
    [(missing, "triton is not installed"), (failing, "find C compiler"), (wrong, "off by"), (slower, "slower")],
)
def test_after_a_fault_pytorch_runs_with_one_note(on_trial, monkeypatch, recwarn, fault, words):
    wanted = on_trial(photo(4, 8))
    fault(monkeypatch)
    assert all((on_trial(photo(4, 8)) == wanted).all() for _ in range(2))
    (note,) = (str(warning.message) for warning in recwarn if warning.category is UserWarning)
    assert words in note and "the PyTorch engine was used" in note
