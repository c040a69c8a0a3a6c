"""Each part of a training step against a value that is worked out apart from it."""

import copy
import math
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx

from redetail.backends import choose_backend, prepare
from redetail.migrations import runs as migrations
from redetail.networks import build
from redetail.networks.base import Network
from redetail.train.loop import dials, take_step
from redetail.train.losses import Objective, adversarial
from redetail.train.losses.adversarial import DISCRIMINATORS, UNetDiscriminator, WaveletDiscriminator, haar
from redetail.train.losses.features import VGGDistance
from redetail.train.losses.pixel import pixel_loss
from redetail.train.optimiser import Optimisers, orthogonalise
from redetail.train.processes import Processes
from redetail.train.recipes import BUILT_IN
from redetail.train.run.state import State
from redetail.weights.locate import locate
from redetail.weights.reading import read_checkpoint

CPU, DICE, ONE = torch.device("cpu"), torch.tensor([0.3, 0.9, 0.1, 0.6]), torch.tensor(1.0)
TORCH = choose_backend(CPU, "fp32", "torch")
PLAIN = BUILT_IN["smoke"].extended(optimiser={"warmup": 0, "schedule": "halve", "milestones": []})


class Mixer(nn.Conv2d, Network):
    """The least that can be trained."""

    def __init__(self):
        super().__init__(3, 3, 1)


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("l1", 0.2),
        ("l2", 0.05),
        ("charbonnier", (math.sqrt(0.091) + math.sqrt(0.011)) / 2),
        ("psnr", (math.log(0.0901) + math.log(0.0101)) / 2),
    ],
)
def test_pixel_losses(kind, expected):
    errors = torch.tensor([0.3, -0.1]).view(2, 1, 1, 1).expand(2, 3, 4, 4)
    assert pixel_loss(kind, 0.5 + errors, torch.full_like(errors, 0.5)).item() == pytest.approx(expected, rel=1e-5)


def test_the_three_vgg_losses(vgg):
    weights, images = load_file(vgg), torch.rand(4, 3, 16, 16)
    x = (images - torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)) / torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)
    before_relu = {}
    for stage, numbers in enumerate([(0, 2), (5, 7), (10, 12, 14, 16), (19, 21, 23, 25), (28, 30, 32, 34)], 1):
        for place, n in enumerate(numbers, 1):
            x = F.conv2d(x, weights[f"features.{n}.weight"], weights[f"features.{n}.bias"], padding=1)
            before_relu[stage, place], x = x, x.relu()
        x = F.max_pool2d(x, 2, ceil_mode=True)
    own, true = before_relu[5, 1].relu().chunk(2)
    frobenius = sum((a - b).square().sum().sqrt() for a, b in zip(own, true, strict=True)) / 2
    shares = {(1, 2): 0.1, (2, 2): 0.1, (3, 4): 1, (4, 4): 1, (5, 4): 1}
    l1 = sum(share * (before_relu[tap][:2] - before_relu[tap][2:]).abs().mean() for tap, share in shares.items())
    pairs = [before_relu[tap].relu().chunk(2) for tap in shares]
    lengths = [((a * a).sum(1) + 0.01) * ((b * b).sum(1) + 0.01) for a, b in pairs]
    cosine = sum((((a * b).sum(1) + 0.01) / c.sqrt()).mean() for (a, b), c in zip(pairs, lengths, strict=True)) / 5
    assert VGGDistance("cosine", vgg)(*images.chunk(2)).item() == pytest.approx(1 - cosine.item(), rel=1e-3)
    assert VGGDistance("darts", vgg)(*images.chunk(2)).item() == pytest.approx(frobenius.item(), rel=1e-4)
    assert VGGDistance("real-world", vgg)(*images.chunk(2)).item() == pytest.approx(l1.item(), rel=1e-4)


def test_the_resnet_loss_is_weighted_and_taken_on_a_crop_that_the_dice_move(resnet):
    loss = Objective(PLAIN.extended(losses={"resnet": 0.5, "resnet_weights": str(resnet)}), TORCH)
    output, target = torch.rand(2, 1, 3, 24, 24)
    distance = loss.resnet(*(image[..., 2:18, 7:23] for image in (output, target)))
    assert loss(output, target, target, DICE) == pytest.approx((output - target).abs().mean() + 0.5 * distance)
    assert len({tuple(dials(SimpleNamespace(step=n, lr_factor=1), PLAIN)[2:].tolist()) for n in range(4)}) == 4


@pytest.mark.parametrize(("side", "share"), [(6, 0.2), (24, 0.1)])
def test_the_conditional_critic_adds_a_fixed_share_of_the_features_gradient(resnet, side, share):
    losses = {"resnet": 0.5, "resnet_weights": str(resnet), "adversarial": 0.2, "discriminator": "conditional"}
    objective, critic = Objective(PLAIN.extended(losses=losses), TORCH), DISCRIMINATORS["conditional"](3, 4)
    (output, target), small = torch.rand(2, 2, 3, 24, 24), torch.rand(2, 3, side, side)
    output.requires_grad_()
    terms = objective(output, target, small, DICE, critic), objective(output, target, small, DICE)
    terms += pixel_loss("l1", output, target), critic.generator_loss(output, small)
    whole, without, pixel, push = (torch.autograd.grad(term, output)[0] for term in terms)
    assert terms[0].item() == pytest.approx(terms[1].item())
    assert torch.allclose(whole - without, push * share * (without - pixel).norm() / push.norm(), atol=1e-8, rtol=1e-3)


def test_a_teachers_output_is_the_target_at_the_scales_that_it_teaches():
    recipe = PLAIN.extended(network={"other_scales": [1]}, losses={"teacher": "atd-general", "teacher_scales": [2]})
    objective, (true, small) = Objective(recipe, TORCH), torch.rand(2, 1, 3, 8, 8)
    expected = read_checkpoint(locate("atd-general")).network(small, 2).clamp(0, 1)
    assert (
        torch.allclose(objective.target(2, true, small), expected, atol=1e-4)
        and objective.target(1, true, small) is true
    )


def test_several_heads_on_one_pass_of_the_trunk_give_what_each_gives_alone():
    network, images = (
        read_checkpoint(locate("atd-fast")).network,
        {4: torch.rand(2, 3, 9, 20), 1: torch.rand(1, 3, 9, 20)},
    )
    outputs = network.at_each_scale({scale: [image] for scale, image in images.items()})
    for output, (scale, image) in zip(outputs, images.items(), strict=True):
        assert torch.allclose(output, network(image, scale), atol=1e-4)


@pytest.mark.slow
def test_the_defaults_step_is_one_graph_that_reads_no_value_and_serves_later_steps(vgg, resnet):
    """As a card does it: warm up, record one step, and replay that with another batch and other dials."""
    losses = {"vgg_weights": str(vgg), "resnet_weights": str(resnet), "discriminator_width": 4, "teacher": "atd-fast"}
    stage = BUILT_IN["atd-general"].extended(network={"depths": [2]}, losses=losses, optimiser={"clip": 1}).at(1)
    objective, ends = Objective(stage, TORCH), []
    for recorded in (False, True):
        torch.manual_seed(0)
        state = State(stage, prepare(build(stage.network), TORCH), CPU)
        step = partial(take_step, state, stage, objective, Processes(CPU), torch.float32)
        first, second, third = (
            ({s: [torch.rand(1, 3, 8 * s, 8 * s), torch.rand(1, 3, 8, 8)] for s in (4, 1)}, torch.rand(6))
            for _ in "abc"
        )
        step(*first)
        if recorded:
            step = make_fx(lambda batch, dials: step(batch, dials))(*second)  # noqa: B023
            seen = {node.target.overloadpacket.__name__ for node in step.graph.nodes if hasattr(node.target, "tags")}
            assert {"_fused_adamw_", "convolution_backward"} <= seen
            assert not seen & {"_local_scalar_dense", "nonzero", "equal", "lift_fresh_copy", "bincount"}
        else:
            step(*second)
        with torch.set_grad_enabled(not recorded):
            ends.append([step(*third), *state.average.parameters(), *state.discriminator.parameters()])
    torch.testing.assert_close(*ends)


def newton_schulz(matrix):
    """The same polynomial, on the singular values."""
    u, values, vt = np.linalg.svd(matrix / np.linalg.norm(matrix), full_matrices=False)
    for _ in range(5):
        values = 3.4445 * values - 4.7750 * values**3 + 2.0315 * values**5
    return u * values @ vt


@pytest.mark.parametrize(("version", "decay_factor"), [(2, 1), (1, 2)])
def test_two_steps_of_muon_and_of_adamw_beside_it(version, decay_factor):
    network = nn.ModuleDict({"tall": nn.Linear(3, 12), "head": nn.ModuleDict({"last": nn.Conv2d(2, 4, 3, bias=False)})})
    recipe = PLAIN.extended(optimiser={"lr": 0.1, "vector_lr": 0.01, "weight_decay": 0.5, "betas": [0.8, 0.9]})
    optimisers = State(recipe, network, CPU).optimisers
    tall, bias, last = (
        parameter.detach().flatten(1 if parameter.ndim > 1 else 0).numpy().copy() for parameter in network.parameters()
    )
    momenta, mean, square = [0, 0], 0, 0
    for step in (1, 2):
        for parameter in network.parameters():
            parameter.grad = torch.randn_like(parameter)
        tall_grad, bias_grad, last_grad = (parameter.grad.numpy().copy() for parameter in network.parameters())
        updates = []
        for index, grad in enumerate((tall_grad, last_grad.reshape(4, -1))):
            momenta[index] = 0.95 * momenta[index] + grad
            updates.append(newton_schulz(grad + 0.95 * momenta[index]))
        tall = tall * (1 - 0.1 * 0.5 * (decay_factor if step > 1 else 1)) - 0.1 * math.sqrt(12 / 3) * updates[0]
        last = last * (1 - 0.01 * 0.5) - 0.01 * updates[1]
        mean, square = 0.8 * mean + 0.2 * bias_grad, 0.9 * square + 0.1 * bias_grad**2
        bias = bias - 0.01 * mean / (1 - 0.8**step) / np.sqrt(square / (1 - 0.9**step))
        optimisers.step(recipe.optimiser, ONE)
        stored = {"version": version, "recipe": '{"network": {}}', "optimisers": optimisers.state_dict()}
        optimisers.load_state_dict(migrations.state(stored)["optimisers"])
    for parameter, expected in zip(network.parameters(), (tall, bias, last), strict=True):
        assert np.allclose(parameter.detach().reshape(expected.shape), expected, atol=1e-5)


def test_adamw_alone_decays_and_follows_the_schedule():
    layer = nn.Linear(2, 2, bias=False)
    settings = replace(PLAIN.optimiser, kind="adamw", lr=0.1, weight_decay=0.5)
    start, layer.weight.grad = layer.weight.detach().clone(), torch.ones(2, 2)
    Optimisers(layer, "adamw").step(settings, ONE / 2)
    assert torch.allclose(layer.weight, start * (1 - 0.05 * 0.5) - 0.05, atol=1e-6)


@pytest.mark.parametrize("shape", [(8, 30), (30, 8)])
def test_muon_brings_singular_values_near_one(shape):
    values = torch.linalg.svdvals(orthogonalise(torch.randn(3, *shape) * torch.tensor([1e-6, 1, 1e3])[:, None, None]))
    assert values.min() > 0.6 and values.max() < 1.25


def step_with(recipe, network, batch, step=0):
    """The state after one step, the loss, and the gradients that the optimiser was given."""
    state = State(recipe, network, CPU)
    state.step, grads, update = step, [], state.optimisers.step

    def spy(*arguments):
        grads.extend(parameter.grad.clone() for parameter in network.parameters())
        update(*arguments)

    state.optimisers.step, state.start = spy, copy.deepcopy(state.discriminator)
    stage = recipe.extended(data={"batch": len(batch[0])})
    settings = state, stage, Objective(stage, TORCH), Processes(CPU), torch.float32
    loss = take_step(*settings, {1: batch}, dials(state, stage))
    return state, loss, torch.cat([grad.flatten() for grad in grads])


@pytest.mark.parametrize(("step", "decay"), [(1, 0.1), (5000, 0.99)])
def test_the_weight_average(step, decay):
    network = Mixer()
    start = network.weight.detach().clone()
    state, *_ = step_with(
        PLAIN.extended(optimiser={"lr": 0.5, "vector_lr": 0.5}), network, list(torch.rand(2, 2, 3, 4, 4)), step
    )
    assert (network.weight - start).abs().max() > 0.1
    assert torch.allclose(state.average.weight, decay * start + (1 - decay) * network.weight, atol=1e-6)


@pytest.mark.parametrize("clip", [0.0, 0.001])
def test_a_step_in_uneven_pieces_has_the_whole_batchs_loss_and_gradient(clip):
    network, (target, image) = Mixer(), torch.rand(2, 3, 3, 16, 16)
    recipe = PLAIN.extended(
        losses={"adversarial": 0.3, "discriminator_width": 4}, optimiser={"clip": clip}, micro_batch=2
    )
    start = copy.deepcopy(network)
    state, loss, gradient = step_with(recipe, network, [target, image], step=1)
    expected = (start(image) - target).abs().mean() - 0.3 * state.start(start(image), image).mean()
    slopes = torch.cat([grad.flatten() for grad in torch.autograd.grad(expected, list(start.parameters()))])
    assert loss.item() == pytest.approx(expected.item(), rel=1e-5)
    assert torch.allclose(gradient, slopes * (clip / slopes.norm() if clip else 1), rtol=1e-3, atol=1e-7)
    assert not torch.equal(state.start.score.weight, state.discriminator.score.weight)


class LinearCritic(WaveletDiscriminator):
    """Its score is a product with fixed slopes, so that each term of the loss can be worked out by hand."""

    def __init__(self, slopes):
        nn.Module.__init__(self)
        self.slopes = nn.Parameter(slopes)

    def forward(self, image, small):
        return (image * self.slopes).sum((1, 2, 3))


def test_hinge_balanced_consistency_and_lazy_r1(monkeypatch):
    monkeypatch.setattr(adversarial, "_augmented", lambda images, random: 1.1 * images)
    critic = LinearCritic(torch.full((1, 2, 2), 0.5))
    real, generated = (torch.tensor(levels).view(2, 1, 1, 1).expand(2, 1, 2, 2) for levels in ([0.2, 0.9], [0.1, -0.7]))
    hinge = (0.6 + 0) / 2 + (1.2 + 0) / 2  # the scores are 0.4 and 1.8, and 0.2 and -1.4
    consistency = 10 * (0.04**2 + 0.18**2) / 2 + 10 * (0.02**2 + 0.14**2) / 2
    r1 = 16 * 10 / 2 * (4 * 0.5**2)
    losses = [critic.own_loss(real, generated, real, step, DICE).item() for step in (1, 8, 16)]
    assert losses == pytest.approx([hinge + consistency, hinge + consistency, hinge + consistency + r1])
    assert critic.generator_loss(generated, generated).item() == pytest.approx(0.6)


def test_haar_bands():
    assert haar(torch.tensor([[[[1.0, 2], [4, 8]]]])).flatten().tolist() == [7.5, -2.5, -4.5, 1.5]


def test_the_u_net_has_spectral_norm_and_the_logistic_loss():
    discriminator, (real, generated) = UNetDiscriminator(3, 4), torch.rand(2, 2, 3, 20, 28)
    for layer in [*discriminator.downs, *discriminator.ups, discriminator.last]:
        assert torch.linalg.matrix_norm(layer.weight.flatten(1), 2).item() == pytest.approx(1, abs=0.06)
    nn.init.constant_(discriminator.eval().score.bias, 0.7)
    real_odds, generated_odds = discriminator(real, real).sigmoid(), discriminator(generated, real).sigmoid()
    assert real_odds.shape == (2, 1, 10, 14)
    expected = -real_odds.log().mean() - (1 - generated_odds).log().mean()
    assert discriminator.own_loss(real, generated, real, 0, DICE).item() == pytest.approx(expected.item(), rel=1e-5)
    assert discriminator.generator_loss(generated, generated).item() == pytest.approx(
        -generated_odds.log().mean().item(), rel=1e-5
    )


@pytest.mark.parametrize("kind", DISCRIMINATORS.values())
def test_a_discriminator_learns(kind):
    real, generated, discriminator = torch.rand(2, 3, 16, 16), torch.full((2, 3, 16, 16), 0.5), kind(3, 4)
    optimiser = torch.optim.Adam(discriminator.parameters(), 5e-3)
    for step in range(25):
        optimiser.zero_grad()
        discriminator.own_loss(real, generated, generated, step, DICE).backward()
        optimiser.step()
    assert discriminator.generator_loss(generated, generated) > discriminator.generator_loss(real, generated) + 0.2


def test_a_step_shows_the_discriminator_the_right_sides_and_leaves_nothing_behind(monkeypatch):
    network, (target, image), shown = Mixer(), torch.rand(2, 2, 3, 16, 16), []
    network.register_buffer("calls", torch.zeros(()))
    network.register_forward_hook(lambda module, *_: setattr(module, "calls", module.calls + 1))
    own_loss = WaveletDiscriminator.own_loss
    monkeypatch.setattr(WaveletDiscriminator, "own_loss", lambda *given: shown.append(given[1]) or own_loss(*given))
    state, *_ = step_with(
        PLAIN.extended(losses={"adversarial": 0.3, "discriminator_width": 4}), network, [target, image], step=1
    )
    assert torch.equal(*shown, target) and state.average.calls == 1
    assert all(parameter.grad is None for parameter in (*network.parameters(), *state.discriminator.parameters()))


def test_the_cosine_schedule():
    recipe = PLAIN.extended(optimiser={"schedule": "cosine", "milestones": [0.2]})
    assert [recipe.lr_factor(at) for at in (0.1, 0.4, 0.8)] == pytest.approx([1, 0.85355, 0.14645], abs=1e-5)


def test_the_average_is_what_is_saved(tmp_path):
    state = State(PLAIN, build(PLAIN.network), CPU)
    state.step = 1
    state.average.first.bias.fill_(7)
    state.save(tmp_path)
    assert load_file(tmp_path / "model.safetensors")["first.bias"].eq(7).all()


@pytest.mark.parametrize(("perceptual", "improved"), [(0.0, [True, True, False]), (1.0, [True, False, True])])
def test_the_best_is_by_psnr_or_else_by_a_perceptual_loss(perceptual, improved):
    state = State(PLAIN.extended(losses={"vgg": perceptual}), Mixer(), CPU)
    assert [state.record({"psnr": value, "held_out_loss": value}) for value in (2, 3, 1)] == improved
