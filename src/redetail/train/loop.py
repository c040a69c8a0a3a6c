"""A training run, and each of its steps, from top to bottom."""

import math
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from redetail.backends import choose_backend, prepare
from redetail.backends.whole import without_tf32
from redetail.errors import InputError, require
from redetail.train import run_folder
from redetail.train.drawings import drawings
from redetail.train.facades import facades
from redetail.train.graphics import graphics
from redetail.train.images import Examples, Source, cached, prepare_examples
from redetail.train.losses import Reconstruction
from redetail.train.observer import Observer
from redetail.train.pairs import with_references
from redetail.train.processes import Processes
from redetail.train.recipe import Recipe
from redetail.train.samples import Sample, Samples, seeded
from redetail.train.state import State, open_state
from redetail.train.validation import validate

GPU_REPORT_EVERY = 20  # steps; reading a loss waits for the device, and nothing else in a step does


@dataclass(frozen=True)
class Setup:
    """Where and on what a recipe runs."""

    folder: Path
    sources: Sequence[Source]
    data_name: str
    processes: Processes
    precision: str = "auto"
    engine: str = "auto"
    workers: int | None = None  # processes that make samples; by default none on a CPU, and the spare cores on a GPU
    validation: Sequence[Source] = ()  # without these, some of `sources` are held out
    notes: Sequence[str] = ()  # said once the run is accepted, so that a refusal stays one line


@dataclass(frozen=True)
class Result:
    """Scores are on the held-out images."""

    model: str
    steps: int
    psnr: float | None
    left_out: list[str]
    start_psnr: float | None = None
    best: str | None = None
    best_step: int | None = None
    best_psnr: float | None = None


def train(recipe: Recipe, setup: Setup, observer: Observer) -> Result:
    """Run `recipe` to its end, going on from whatever `setup.folder` holds."""
    processes, folder = setup.processes, setup.folder
    least = min(stage.batch for stage in recipe.stages)
    require(least >= processes.count, f"batch must be at least {processes.count}, one a process")
    backend = choose_backend(processes.device, setup.precision, setup.engine)
    require(backend.dtype != torch.float16, "training in fp16 loses small gradients; use bf16 or fp32")
    reconstruction = prepare(Reconstruction(recipe, backend.dtype).to(processes.device), backend)

    with run_folder.claimed(folder) if processes.is_main else nullcontext():
        with processes.main_first():
            state = open_state(folder, recipe, processes.device, observer.say)
            for note in setup.notes:
                observer.say(note)
            examples = _examples(state.recipe, setup, observer)
        recipe = state.recipe
        state.meet_data(setup.data_name, examples, observer.say)
        prepare(state.average, backend)
        network: nn.Module = prepare(state.network, backend, checkpointing=recipe.checkpointing)
        network = processes.wrap(network, has_idle_parts=len(recipe.network.scales) > 1)
        training, held_out = Samples(examples.training, recipe), Samples(examples.held_out, recipe)
        losses: list[float] = []

        def score() -> None:
            scores, pictures = validate(state.average, held_out, reconstruction, processes.device)
            if state.record(scores | ({"loss": sum(losses) / len(losses)} if losses else {})):
                state.save_weights(folder / run_folder.BEST)
            observer.validated(state.history, pictures)
            losses.clear()

        if processes.is_main:
            state.save(folder)
            if not state.history and not state.step:
                score()

        stage, unread, started = None, [], time.perf_counter()
        batches: Iterator[Sample] = iter(())
        while state.progress < 1:
            if stage is None or stage != recipe.stage(state.progress):
                stage = recipe.stage(state.progress)
                batches = training.batches(state.step, stage, processes.share(stage.batch), _workers(setup))
            batch = [part.to(processes.device, non_blocking=processes.device.type == "cuda") for part in next(batches)]
            with without_tf32(processes.device):  # in the backward pass too
                unread.append(take_step(state, network, reconstruction, batch, stage.batch, processes, backend.dtype))

            saving, scoring = state.step % recipe.save_every == 0, state.step % recipe.validate_every == 0
            if batch[0].is_cuda and state.step % GPU_REPORT_EVERY and not (saving or scoring or state.progress >= 1):
                continue
            # All processes must agree on the time, since it can decide the rate and the end.
            elapsed = unread[0].new_tensor(time.perf_counter() - started)
            *read, seconds = processes.mean(torch.stack([*unread, elapsed])).tolist()
            state.seconds += seconds
            _require_finite(sum(read), state, folder)
            losses += read
            rate = recipe.rate * recipe.rate_factor(min(1, state.progress))
            observer.stepped(state.step, state.progress, {"loss": read[-1], "rate": rate})

            finished = state.progress >= 1
            if saving or scoring or finished:
                with torch.no_grad():  # a step with a finite loss can still ruin the weights
                    probe = state.average(*(part[:1] for part in batch[1:]))
                _require_finite(processes.mean(probe.square().mean()).item(), state, folder)
            if processes.is_main and (scoring or finished):
                score()
            if processes.is_main and (saving or scoring or finished):
                state.save(folder)
            unread, started = [], time.perf_counter()

        processes.wait()
        if processes.is_main:
            shutil.rmtree(folder / run_folder.CACHE, ignore_errors=True)  # Windows keeps what is still mapped
    return _result(state, folder, examples.problems)


def take_step(
    state: State,
    network: nn.Module,
    reconstruction: Reconstruction,
    batch: Sample,
    global_batch: int,
    processes: Processes,
    dtype: torch.dtype,
) -> Tensor:
    """One update from this process's share of a batch, in as many pieces as `micro_batch` asks for. Gives the loss."""
    recipe, discriminator = state.recipe, state.discriminator
    pieces = list(zip(*(part.split(recipe.micro_batch or len(part)) for part in batch), strict=True))
    total = batch[0].new_zeros(())
    head = {"scale": recipe.scale_at(state.step)} if len(recipe.network.scales) > 1 else {}
    for index, (target, *inputs) in enumerate(pieces):
        share = len(target) * processes.count / global_batch  # gradients are then averaged over the processes
        with processes.syncing(network, now=index == len(pieces) - 1):
            output = network(*inputs, **head)
            loss = reconstruction(output, target, seeded(recipe.seed, state.step, 0, 2))
            if discriminator is not None:
                loss = loss + recipe.adversarial * discriminator.generator_loss(output, dtype)
            (loss * share).backward()
        total += loss.detach() * share
        if discriminator is not None:
            random = seeded(recipe.seed, state.step, 0, 1)
            (discriminator.own_loss(target, output.detach(), state.step, random, dtype) * share).backward()

    if recipe.clip:
        nn.utils.clip_grad_norm_(state.optimisers.parameters, recipe.clip)
    state.optimisers.step(recipe, state.progress)
    if discriminator is not None:
        for parameter in discriminator.parameters():
            assert parameter.grad is not None
            processes.mean(parameter.grad)
        state.discriminator_optimisers.step(recipe, state.progress)

    with torch.no_grad():
        decay = min(recipe.average, state.step / (state.step + 9))  # so that a short run forgets its start
        torch._foreach_lerp_(list(state.average.parameters()), list(state.network.parameters()), 1 - decay)
        for averaged, current in zip(state.average.buffers(), state.network.buffers(), strict=True):
            averaged.copy_(current)
    state.step += 1
    return total


def _examples(recipe: Recipe, setup: Setup, observer: Observer) -> Examples:
    cache = setup.folder / run_folder.CACHE
    sources = observer.track(setup.sources, "checking images")
    examples = prepare_examples(sources, setup.validation, recipe, cache, observer.say)
    made_up = [*drawings(recipe.drawings), *facades(recipe.facades), *graphics(recipe.graphics)]
    examples.training.extend(cached(source, cache) for source in observer.track(made_up, "drawing"))
    return with_references(examples, recipe, cache, observer) if recipe.network.needs_reference else examples


def _workers(setup: Setup) -> int:
    if setup.workers is not None:
        return setup.workers
    cores = (os.cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
    return 0 if setup.processes.device.type == "cpu" else max(0, min(cores - 1, 16))


def _require_finite(value: float, state: State, folder: Path) -> None:
    if not math.isfinite(value):
        raise InputError(
            f"{folder}: the loss is not finite after step {state.step}; "
            "the last good state is kept, so lower the rate and run the same command again"
        )


def _result(state: State, folder: Path, left_out: list[str]) -> Result:
    start = next((record.get("psnr") for record in state.history if record["step"] == 0), None)
    best = (str(folder / run_folder.BEST), int(state.best["step"]), state.best["psnr"]) if state.best else ()
    return Result(str(folder / run_folder.MODEL), state.step, state.psnr, left_out, start, *best)
