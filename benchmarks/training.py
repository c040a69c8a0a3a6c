"""A training step of the tiny model: forward, backward and Muon."""

import torch

from benchmarks.measuring import backends_to_compare, cost_of, in_fresh_process, label
from redetail.backends import Backend, prepare
from redetail.networks import build
from redetail.train.optimiser import Optimisers
from redetail.train.recipes import BUILT_IN
from redetail.weights.foreign_names import foreign_names
from tests.plain.atd import PlainATD

RECIPE = BUILT_IN["atd-tiny-x4"]


def against_plain(device: str) -> None:
    plain = None
    for runner in ("plain transcription", *backends_to_compare(device)):
        seconds = in_fresh_process(_step_seconds, runner, device)
        plain = plain or seconds
        rate = RECIPE.data.batch * RECIPE.data.patch**2 / seconds
        print(f"{label(runner)}: {rate:,.0f} input pixels a second, {plain / seconds:.1f}×", flush=True)


def _step_seconds(runner: str | Backend, device: str) -> float:
    run = network = build(RECIPE.network).to(device)
    if runner == "plain transcription":
        names = foreign_names(network)
        run = PlainATD({names[key]: value for key, value in network.named_parameters()}, network.config)
    else:
        prepare(network, runner)
    optimisers = Optimisers(network, RECIPE.optimiser.kind)
    small, target = (
        torch.rand(RECIPE.data.batch, 3, side, side, device=device)
        for side in (RECIPE.data.patch, 4 * RECIPE.data.patch)
    )

    def step() -> None:
        (run(small) - target).abs().mean().backward()
        optimisers.step(RECIPE.optimiser, small.new_ones(()))

    return cost_of(step, device).seconds
