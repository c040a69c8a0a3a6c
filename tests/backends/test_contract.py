"""PyTorch's tools take effect on every network, on every engine, whether they come before `prepare` or after."""

import copy
from dataclasses import replace
from functools import partial

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrize

from redetail.backends import backend_of, in_fp32
from redetail.networks import build
from redetail.networks.darts import evidence
from tests.helpers import ENGINES, SMALL, SMALL_ALIGNED, SMALL_BLENDER, SMALL_DARTS, SMALL_UNET, prepared, stirred

NETWORKS = {
    "atd": replace(SMALL, window=4),
    "stem": replace(SMALL, window=2, stem=2, head_width=8),
    "cvpr": replace(SMALL, window=4, generation="cvpr", skip=False, head="pixel-shuffle"),
    "atd-u": replace(SMALL_UNET, depths=(1, 1, 1, 1), window=(2, 2, 1, 1)),
    "darts": replace(SMALL_DARTS, depth=1, residual_blocks=1),
    "aligned": replace(SMALL_ALIGNED, depth=1, stages=(1,), base=replace(SMALL, scale=4, depths=(1,), window=4)),
    "blender": SMALL_BLENDER,
}
EXTRA_INPUTS = {
    "darts": [(3, 20, 20)],
    "aligned": [(3, 28, 36), (2, 7, 9)],
    "blender": [(3, 7, 9), (3, 7, 9), (evidence.CHANNELS, 2, 3)],
}


class Case:
    """A network on an engine, and a plain twin that says what it should give."""

    def __init__(self, config, engine):
        self.engine, self.twin = engine, stirred(build(config), 0.05).eval()
        self.network = prepared(copy.deepcopy(self.twin), engine)
        extras = EXTRA_INPUTS.get(config.kind, [])
        self.inputs = tuple(torch.rand(1, *shape) for shape in [(3, 7, 9), *extras])
        self.before = self.result()

    @torch.no_grad()
    def result(self):
        return self.network(*self.inputs)

    def follows(self, change):
        """Both get the change, and the network must then give what the twin gives, and not what it gave."""
        for network in (self.network, self.twin):
            torch.manual_seed(1)
            change(network)
        with torch.no_grad():
            wanted = self.twin(*self.inputs)
        assert (wanted - self.before).abs().max() > 2e-4
        assert close(self.result(), wanted)
        prepared(self.network, self.engine)
        assert close(self.result(), wanted)
        self.before = wanted


def close(a, b):
    return a.shape == b.shape and (a - b).abs().max() < 5e-5


@pytest.fixture(params=NETWORKS)
def config(request):
    return NETWORKS[request.param]


@pytest.fixture(params=["plain", *ENGINES[:2]])
def case(request, config):
    return Case(config, request.param)


def named(network, kind):
    return [name for name, module in network.named_modules() if isinstance(module, kind)]


def last(network, name_end):
    return next(name for name, _ in reversed(list(network.named_modules())) if name.endswith(name_end))


class LowRankAdapter(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer
        self.down, self.up = nn.Linear(layer.in_features, 2, False), nn.Linear(2, layer.out_features, False)

    def forward(self, x):
        return self.layer(x) + self.up(self.down(x))


class Tripled(nn.Module):
    def forward(self, weight):
        return 3 * weight


def test_keys_and_parameters_stay(case):
    parameters = list(case.twin.parameters())
    keys = list(case.twin.state_dict())
    prepared(case.twin, case.engine)
    assert list(case.twin.state_dict()) == keys and list(map(id, case.twin.parameters())) == list(map(id, parameters))


def test_a_hook_on_any_module_fires_and_what_it_keeps_is_not_overwritten(case):
    def keep(seen, _, inputs, outputs):
        results = outputs if isinstance(outputs, tuple) else (outputs,)
        seen += [(x, x.clone()) for x in (*inputs, *results) if isinstance(x, torch.Tensor)]

    # One at a time, so that all else stays fused. Layers that differ only in their number are tried once.
    kinds = {name.translate(dict.fromkeys(b"0123456789")): module for name, module in case.network.named_modules()}
    for name, module in kinds.items():
        if type(module).forward is nn.Module.forward:  # a container
            continue
        seen = []
        with module.register_forward_hook(partial(keep, seen)):
            assert close(case.result(), case.before), name
        assert seen and all(torch.equal(kept, copied) for kept, copied in seen), name


def test_hooks_change_inputs_outputs_and_gradients(case):
    proj, fc1 = last(case.twin, "proj"), last(case.twin, "fc1")
    case.follows(lambda network: network.get_submodule(proj).register_forward_hook(lambda _, x, y: y * 5))
    case.follows(lambda network: network.get_submodule(fc1).register_forward_pre_hook(lambda _, x: -5 * x[0]))
    network = prepared(build(case.twin.config), case.engine)
    network.get_submodule(last(network, "fc2")).register_full_backward_pre_hook(lambda _, grads: (0 * grads[0],))
    stirred(network)(*case.inputs).sum().backward()
    assert not network.get_submodule(fc1).weight.grad.any() and network.get_submodule(proj).weight.grad.any()


def test_a_global_hook_sees_every_layer(case):
    seen = set()
    with nn.modules.module.register_module_forward_hook(lambda module, *_: seen.add(module)):
        case.result()
    assert seen >= {case.network.get_submodule(name) for name in named(case.network, nn.Linear | nn.Conv2d)}


def test_a_wrapped_layer_is_used_and_trains(case):
    name = last(case.twin, "proj")
    case.follows(lambda network: network.set_submodule(name, LowRankAdapter(network.get_submodule(name))))
    found, wanted = (
        torch.autograd.grad(network(*case.inputs).square().sum(), network.get_submodule(name).down.weight)[0]
        for network in (case.network, case.twin)
    )
    assert wanted.any() and (found - wanted).norm() < 1e-3 * wanted.norm()


def test_a_parametrisation_is_used(case):
    for name in (last(case.twin, "fc2"), last(case.twin, "last")):
        case.follows(
            lambda net, name=name: parametrize.register_parametrization(net.get_submodule(name), "weight", Tripled())
        )


def test_changed_settings_are_used(case):
    def dilate(network, name):
        layer = network.get_submodule(name)
        layer.dilation, layer.padding = (2, 2), tuple(2 * size for size in layer.padding)

    for name in {
        "first",
        last(case.twin, "last"),
        *[name for name in named(case.twin, nn.Conv2d) if "depthwise" in name][-1:],
    }:
        case.follows(partial(dilate, name=name))
    name = last(case.twin, ("ffn.norm", "mlp_norm"))
    case.follows(lambda network: setattr(network.get_submodule(name), "eps", 5.0))


def test_new_weights_are_used_however_they_come(case):
    def step(network):
        for parameter in network.parameters():
            parameter.grad = torch.randn_like(parameter)
        torch.optim.AdamW(network.parameters(), 0.01, fused=True).step()

    case.follows(lambda network: network.load_state_dict(stirred(build(network.config), 0.05).state_dict()))
    case.follows(step)
    case.follows(lambda network: network.get_submodule(last(network, "fc2")).weight.data.mul_(-5))


def test_autocast_lowers_the_precision_but_not_the_pixels(case):
    with torch.autocast("cpu", torch.bfloat16):
        lowered, trained = case.result(), case.network(*case.inputs)
    assert lowered.dtype == torch.float32 and 1e-6 < (lowered - case.before).abs().mean() < 1e-2
    trained.sum().backward()
    assert case.network.first.weight.grad.isfinite().all()


def test_a_lowered_network_can_run_in_fp32_for_a_while(case):
    prepared(case.network, case.engine, "bf16")
    with in_fp32(case.network):
        assert torch.equal(case.result(), case.before)
    assert torch.equal(case.result(), case.before) == (backend_of(case.network).precision == "fp32")
    assert (backend_of(case.network).precision == "fp32") == (case.engine == "plain")


# Tracing takes two seconds a case, so the quick run traces one network.
traced = pytest.mark.parametrize(
    "config", [pytest.param(name, marks=() if name == "atd" else pytest.mark.slow) for name in NETWORKS], indirect=True
)


@traced
def test_compile_takes_the_whole_graph(case):
    graphs = []
    torch.compiler.reset()
    case.network.compile(fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph)
    assert close(case.result(), case.before) and len(graphs) == 1


@traced
def test_export_holds_the_whole_network(case):
    program = torch.export.export(case.network, case.inputs, strict=False)
    case.inputs = tuple(map(torch.rand_like, case.inputs))
    assert close(program.module()(*case.inputs), case.result())


def test_the_torch_engine_never_waits_for_the_device(config):
    """The meta device has no numbers to give, so `item`, `nonzero` and the like would raise."""
    case = Case(config, "torch")
    result = case.network.to("meta")(*(x.to("meta") for x in case.inputs))
    assert result.shape == case.before.shape
