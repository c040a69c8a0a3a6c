"""One step, one validation and one save: what the loop is made of."""

import math
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from redetail.errors import InputError, require
from redetail.metrics import psnr
from redetail.ops.choice import choose_engine
from redetail.ops.pixels import quantise
from redetail.train.images import Source
from redetail.train.losses import Perceptual, pixel_loss
from redetail.train.observer import Observer
from redetail.train.recipe import Recipe
from redetail.train.samples import Sample, Samples, seeded
from redetail.train.start import starting_network
from redetail.train.state import State, read_state
from redetail.train.team import Team
from redetail.weights.card import Card, Task
from redetail.weights.format import blank_network, write_weights
from redetail.weights.locate import locate

MODEL_FILE = "model.safetensors"


@dataclass(frozen=True)
class Setup:
    """Where and on what a recipe runs."""

    folder: Path
    sources: list[Source]
    data_name: str
    team: Team
    precision: str = "auto"
    engine: str = "auto"
    workers: int | None = None  # processes that make samples; by default none on a CPU, and the spare cores on a GPU


class Trainer:
    def __init__(self, recipe: Recipe, setup: Setup, observer: Observer) -> None:
        self.recipe, self.setup, self.team = recipe, setup, setup.team
        engine = choose_engine(self.team.device, setup.precision, setup.engine)
        require(engine.dtype != torch.float16, "training in fp16 loses small gradients; use bf16 or fp32")
        engine.recompute = recipe.checkpointing

        stored = read_state(setup.folder, recipe, observer.say)
        taken = not stored and (setup.folder / MODEL_FILE).exists()
        require(not taken, f"{setup.folder}: it holds a model but no run to resume; choose another -o")
        torch.manual_seed(recipe.seed)
        network = blank_network(recipe.network) if stored else starting_network(recipe, observer.say)
        self.state = State(recipe, network, self.team.device)
        if stored:
            self.state.restore(stored)
            observer.say(f"going on from step {self.state.step}")
        network.use(engine)
        self.state.average.use(engine)
        self.wrapped = self.team.wrap(network)
        self.perceptual = None
        if recipe.perceptual:
            self.perceptual = Perceptual(recipe.perceptual_form, locate(recipe.vgg)).to(self.team.device)

    def step(self, batch: Sample, global_batch: int) -> float:
        """One update, from this process's share of a batch, taken in as many pieces as `micro_batch` asks for."""
        recipe, state, team = self.recipe, self.state, self.team
        pieces = list(
            zip(*(part.to(team.device).split(recipe.micro_batch or len(part)) for part in batch), strict=True)
        )
        total = torch.zeros((), device=team.device)
        for index, (target, *inputs) in enumerate(pieces):
            weight = len(target) * team.size / global_batch  # gradients are then averaged over the processes
            with team.syncing(self.wrapped, now=index == len(pieces) - 1):
                output = self.wrapped(*inputs)
                loss = self._loss(output, target) * weight
                loss.backward()
            total += loss.detach()
            if state.discriminator is not None:
                random = seeded(recipe.seed, state.step, 0, 1)
                (state.discriminator.own_loss(target, output, state.step, random) * weight).backward()

        parameters = state.optimisers.parameters
        norm = torch.nn.utils.get_total_norm([p.grad for p in parameters if p.grad is not None], foreach=True)
        mean_loss = team.mean(total).item()
        self._require_finite(mean_loss + norm.item())
        if recipe.clip:
            torch.nn.utils.clip_grads_with_norm_(parameters, recipe.clip, norm, foreach=True)
        state.optimisers.step(recipe, state.progress)
        if state.discriminator is not None:
            for parameter in state.discriminator.parameters():
                assert parameter.grad is not None
                team.mean(parameter.grad)
            state.discriminator_optimisers.step(recipe, state.progress)
        state.update_average()
        state.step += 1
        return mean_loss

    @torch.no_grad()
    def check_weights(self, batch: Sample) -> None:
        """A step with a finite loss can still ruin the weights, and those must not replace the saved ones."""
        output = self.state.average(*(part[:1].to(self.team.device) for part in batch[1:]))
        self._require_finite(self.team.mean(output.square().mean()).item())

    def _require_finite(self, value: float) -> None:
        if not math.isfinite(value):
            raise InputError(
                f"{self.setup.folder}: the loss is not finite after step {self.state.step}; "
                "the last good state is kept, so lower the rate and run the same command again"
            )

    def _loss(self, output: Tensor, target: Tensor) -> Tensor:
        loss = pixel_loss(self.recipe.loss, output, target)
        if self.perceptual is not None:
            loss = loss + self.recipe.perceptual * self.perceptual(output, target)
        if self.state.discriminator is not None:
            loss = loss + self.recipe.adversarial * self.state.discriminator.generator_loss(output)
        return loss

    @torch.no_grad()
    def validate(self, held_out: Samples) -> tuple[dict[str, float], list[list[Tensor]]]:
        pictures = []
        for index in range(len(held_out.examples)):
            target, *inputs = held_out.whole(index)
            output = self.state.average(*(image[None].to(self.team.device) for image in inputs))
            pictures.append([inputs[0], quantise(output[0].cpu()), target])
        scores = [min(psnr(output, target), 100.0) for _, output, target in pictures]
        return {"psnr": sum(scores) / len(scores)} if scores else {}, pictures

    @property
    def score(self) -> float | None:
        return self.state.history[-1].get("psnr") if self.state.history else None

    def save(self) -> None:
        scores = () if self.score is None else (("held-out training images", round(self.score, 3)),)
        recipe = f"{self.recipe.name}, {self.state.step} steps"
        card = Card(_task(self.recipe), data=self.setup.data_name, recipe=recipe, scores=scores)
        self.state.save(self.setup.folder)
        write_weights(self.setup.folder / MODEL_FILE, self.state.average, card)


def _task(recipe: Recipe) -> Task:
    if recipe.network.scale > 1:
        return "reference" if recipe.network.kind == "darts" else "upscale"
    tasks: dict[str, Task] = {"noise": "denoise", "camera": "denoise", "jpeg": "dejpeg"}
    return tasks.get(recipe.degradation.kind, "restore")
