"""Each part of a training step against a value that is worked out apart from it."""

import copy
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import nn

from redetail.migrations import runs as migrations
from redetail.networks import build
from redetail.train import adversarial
from redetail.train.adversarial import UNetDiscriminator, WaveletDiscriminator, haar
from redetail.train.loop import take_step
from redetail.train.losses import Perceptual, Reconstruction, pixel_loss
from redetail.train.optimiser import Optimisers, orthogonalise
from redetail.train.processes import Processes
from redetail.train.recipes import BUILT_IN
from redetail.train.samples import seeded
from redetail.train.state import State

CPU = torch.device("cpu")
PLAIN = replace(BUILT_IN["smoke"], warmup=0.0, schedule="halve", milestones=())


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


def test_both_vgg_losses(vgg):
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
    assert Perceptual("darts", vgg)(*images.chunk(2)).item() == pytest.approx(frobenius.item(), rel=1e-4)
    assert Perceptual("real-world", vgg)(*images.chunk(2)).item() == pytest.approx(l1.item(), rel=1e-4)


def test_the_resnet_loss_is_weighted_and_taken_on_a_crop_that_moves(resnet):
    loss = Reconstruction(replace(PLAIN, perceptual=0.5, perceptual_form="resnet", resnet=str(resnet)))
    output, target = torch.rand(2, 1, 3, 24, 24)
    top, left = seeded(3).randint(8, size=2)
    distance = loss.features(*(image[..., top : top + 16, left : left + 16] for image in (output, target)))
    assert loss(output, target, seeded(3)) == pytest.approx((output - target).abs().mean() + 0.5 * distance)
    assert len({loss(output, target, seeded(seed)).item() for seed in range(4)}) > 2


def newton_schulz(matrix):
    """The same polynomial, on the singular values."""
    u, values, vt = np.linalg.svd(matrix / np.linalg.norm(matrix), full_matrices=False)
    for _ in range(5):
        values = 3.4445 * values - 4.7750 * values**3 + 2.0315 * values**5
    return u * values @ vt


@pytest.mark.parametrize(("version", "decay_factor"), [(2, 1), (1, 2)])
def test_two_steps_of_muon_and_of_adamw_beside_it(version, decay_factor):
    network = nn.ModuleDict({"tall": nn.Linear(3, 12), "head": nn.ModuleDict({"last": nn.Conv2d(2, 4, 3, bias=False)})})
    recipe = replace(PLAIN, rate=0.1, vector_rate=0.01, weight_decay=0.5, betas=(0.8, 0.9))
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
        optimisers.step(recipe, 0.5)
        stored = {"version": version, "recipe": '{"network": {}}', "optimisers": optimisers.state_dict()}
        optimisers.load_state_dict(migrations.state(stored)["optimisers"])
    for parameter, expected in zip(network.parameters(), (tall, bias, last), strict=True):
        assert np.allclose(parameter.detach().reshape(expected.shape), expected, atol=1e-5)


def test_adamw_alone_decays_and_follows_the_schedule():
    layer = nn.Linear(2, 2, bias=False)
    recipe = replace(PLAIN, optimiser="adamw", rate=0.1, weight_decay=0.5, milestones=(0.25,))
    start, layer.weight.grad = layer.weight.detach().clone(), torch.ones(2, 2)
    Optimisers(layer, recipe).step(recipe, 0.5)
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
    loss = take_step(state, network, Reconstruction(recipe), batch, len(batch[0]), Processes(CPU), torch.float32)
    return state, loss, torch.cat([grad.flatten() for grad in grads])


@pytest.mark.parametrize(("step", "decay"), [(1, 0.1), (5000, 0.99)])
def test_the_weight_average(step, decay):
    network = nn.Conv2d(3, 3, 1)
    start = network.weight.detach().clone()
    state, *_ = step_with(replace(PLAIN, rate=0.5, vector_rate=0.5), network, list(torch.rand(2, 2, 3, 4, 4)), step)
    assert (network.weight - start).abs().max() > 0.1 and state.step == step + 1
    assert torch.allclose(state.average.weight, decay * start + (1 - decay) * network.weight, atol=1e-6)


@pytest.mark.parametrize("clip", [0.0, 0.001])
def test_a_step_in_uneven_pieces_has_the_whole_batchs_loss_and_gradient(clip):
    network, (target, image) = nn.Conv2d(3, 3, 1), torch.rand(2, 3, 3, 16, 16)
    recipe = replace(PLAIN, adversarial=0.3, discriminator_width=4, micro_batch=2, clip=clip)
    start = copy.deepcopy(network)
    state, loss, gradient = step_with(recipe, network, [target, image], step=1)
    expected = (start(image) - target).abs().mean() - 0.3 * state.start(start(image)).mean()
    slopes = torch.cat([grad.flatten() for grad in torch.autograd.grad(expected, list(start.parameters()))])
    assert loss.item() == pytest.approx(expected.item(), rel=1e-5)
    assert torch.allclose(gradient, slopes * (clip / slopes.norm() if clip else 1), rtol=1e-3, atol=1e-7)
    assert not torch.equal(state.start.score.weight, state.discriminator.score.weight)


class LinearCritic(WaveletDiscriminator):
    """Its score is a product with fixed slopes, so that each term of the loss can be worked out by hand."""

    def __init__(self, slopes):
        nn.Module.__init__(self)
        self.slopes = nn.Parameter(slopes)

    def forward(self, image):
        return (image * self.slopes).sum((1, 2, 3))


def test_hinge_balanced_consistency_and_lazy_r1(monkeypatch):
    monkeypatch.setattr(adversarial, "_augmented", lambda images, random: 1.1 * images)
    critic = LinearCritic(torch.full((1, 2, 2), 0.5))
    real, generated = (torch.tensor(levels).view(2, 1, 1, 1).expand(2, 1, 2, 2) for levels in ([0.2, 0.9], [0.1, -0.7]))
    hinge = (0.6 + 0) / 2 + (1.2 + 0) / 2  # the scores are 0.4 and 1.8, and 0.2 and -1.4
    consistency = 10 * (0.04**2 + 0.18**2) / 2 + 10 * (0.02**2 + 0.14**2) / 2
    r1 = 16 * 10 / 2 * (4 * 0.5**2)
    losses = [critic.own_loss(real, generated, step, seeded(0)).item() for step in (1, 8, 16)]
    assert losses == pytest.approx([hinge + consistency, hinge + consistency, hinge + consistency + r1])
    assert critic.generator_loss(generated).item() == pytest.approx(0.6)


def test_haar_bands():
    assert haar(torch.tensor([[[[1.0, 2], [4, 8]]]])).flatten().tolist() == [7.5, -2.5, -4.5, 1.5]


def test_the_u_net_has_spectral_norm_and_the_logistic_loss():
    discriminator, (real, generated) = UNetDiscriminator(3, 4), torch.rand(2, 2, 3, 20, 28)
    for layer in [*discriminator.downs, *discriminator.ups, discriminator.last]:
        assert torch.linalg.matrix_norm(layer.weight.flatten(1), 2).item() == pytest.approx(1, abs=0.06)
    nn.init.constant_(discriminator.eval().score.bias, 0.7)
    real_odds, generated_odds = discriminator(real).sigmoid(), discriminator(generated).sigmoid()
    assert real_odds.shape == (2, 1, 10, 14)
    expected = -real_odds.log().mean() - (1 - generated_odds).log().mean()
    assert discriminator.own_loss(real, generated, 0, seeded(0)).item() == pytest.approx(expected.item(), rel=1e-5)
    assert discriminator.generator_loss(generated).item() == pytest.approx(
        -generated_odds.log().mean().item(), rel=1e-5
    )


@pytest.mark.parametrize("kind", [WaveletDiscriminator, UNetDiscriminator])
def test_a_discriminator_learns(kind):
    real, generated, discriminator = torch.rand(2, 3, 16, 16), torch.full((2, 3, 16, 16), 0.5), kind(3, 4)
    optimiser = torch.optim.Adam(discriminator.parameters(), 5e-3)
    for step in range(25):
        optimiser.zero_grad()
        discriminator.own_loss(real, generated, step, seeded(step)).backward()
        optimiser.step()
    assert discriminator.generator_loss(generated) > discriminator.generator_loss(real) + 0.2


def test_a_step_shows_the_discriminator_the_right_sides_and_leaves_nothing_behind(monkeypatch):
    network, (target, image), shown = nn.Conv2d(3, 3, 1), torch.rand(2, 2, 3, 16, 16), []
    network.register_buffer("calls", torch.zeros(()))
    network.register_forward_hook(lambda module, *_: setattr(module, "calls", module.calls + 1))
    own_loss = WaveletDiscriminator.own_loss
    monkeypatch.setattr(WaveletDiscriminator, "own_loss", lambda *given: shown.append(given[1]) or own_loss(*given))
    state, *_ = step_with(replace(PLAIN, adversarial=0.3, discriminator_width=4), network, [target, image], step=1)
    assert torch.equal(*shown, target) and state.average.calls == 1
    assert all(parameter.grad is None for parameter in (*network.parameters(), *state.discriminator.parameters()))


def test_the_cosine_schedule():
    recipe = replace(PLAIN, schedule="cosine", milestones=(0.2,))
    assert [recipe.rate_factor(at) for at in (0.1, 0.4, 0.8)] == pytest.approx([1, 0.85355, 0.14645], abs=1e-5)


def test_the_average_is_what_is_saved(tmp_path):
    state = State(PLAIN, build(PLAIN.network), CPU)
    state.data = {"name": "test", "training": ""}
    state.average.first.bias.fill_(7)
    state.save(tmp_path)
    assert load_file(tmp_path / "model.safetensors")["first.bias"].eq(7).all()


@pytest.mark.parametrize(("perceptual", "improved"), [(0.0, [True, True, False]), (1.0, [True, False, True])])
def test_the_best_is_by_psnr_or_else_by_a_perceptual_loss(perceptual, improved):
    state = State(replace(PLAIN, perceptual=perceptual), nn.Conv2d(3, 3, 1), CPU)
    assert [state.record({"psnr": value, "held_out_loss": value}) for value in (2, 3, 1)] == improved
