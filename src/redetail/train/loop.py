"""A training run, and each of its steps, from top to bottom."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from pathlib import Path

import torch
from torch import Tensor, nn

from redetail.backends import Backend, choose_backend, prepare
from redetail.backends.whole import without_tf32
from redetail.errors import InputError, require
from redetail.train.data import pool
from redetail.train.data.generated import drawings, facades, graphics
from redetail.train.data.images import Examples, Source, cached, prepare_examples
from redetail.train.data.references import with_references
from redetail.train.data.samples import Batch, Samples, seeded
from redetail.train.losses import Objective
from redetail.train.processes import Processes
from redetail.train.recipe import Recipe
from redetail.train.replay import Replayed, Step
from redetail.train.run import folder as files
from redetail.train.run.monitor import Observer
from redetail.train.run.state import Result, State, open_state
from redetail.train.run.validation import validate


@dataclass(frozen=True)
class Setup:
    """Where and on what a recipe runs."""

    folder: Path
    sources: Sequence[Source]
    data_name: str
    processes: Processes
    precision: str = "auto"
    engine: str = "auto"
    workers: int | None = None  # processes that make samples
    validation: Sequence[Source] = ()  # without these, some of `sources` are held out
    notes: Sequence[str] = ()  # said once the run is accepted, so that a refusal stays one line


def train(recipe: Recipe, setup: Setup, observer: Observer) -> Result:
    """Run `recipe` to its end, going on from whatever `setup.folder` holds."""
    processes, folder = setup.processes, setup.folder
    least = min(len(stage.sample_scales) for stage in recipe.by_stage)
    require(least >= processes.count, f"batch must be at least {processes.count}, one a process")
    backend = choose_backend(processes.device, setup.precision, setup.engine)
    require(backend.dtype != torch.float16, "training in fp16 loses small gradients; use bf16 or fp32")
    judge = Objective(recipe.by_stage[-1], backend).to(processes.device)  # of every stage, so that scores compare

    with files.claimed(folder) if processes.is_main else nullcontext():
        with processes.main_first():
            notes = list[str]()
            state = open_state(folder, recipe, processes.device, notes.append)
            sources = observer.track(setup.sources, "reading images")
            examples = prepare_examples(sources, setup.validation, state.recipe, folder / files.CACHE, observer.say)
            state.meet_data(setup.data_name, examples, folder, notes.append)
            observer.say("\n".join([*setup.notes, *notes]))
            if state.is_finished:
                return state.result(folder, examples.problems)
            examples = _with_made_up(examples, state.recipe, folder / files.CACHE, observer)
        prepare(state.average, backend)
        prepare(state.network, backend, checkpointing=recipe.checkpointing)
        held_out, losses = Samples(examples.held_out, state.recipe), list[float]()

        def score() -> None:
            scores, pictures = validate(state.average, held_out, judge, processes.device)
            if state.record(scores | ({"loss": sum(losses) / len(losses)} if losses else {})):
                state.save_weights(folder / files.BEST)
            observer.validated(state.history, pictures)
            losses.clear()

        if processes.is_main and not state.step:
            state.save(folder)
            if not state.history:
                score()
        while state.progress < 1:
            stage = state.recipe.at(state.progress)
            for loss, batch in _steps(stage, state, examples, backend, setup):
                _require_finite(loss, state, folder)
                losses.append(loss)
                observer.stepped(state.step, state.progress, {"loss": loss, "lr": stage.optimiser.lr * state.lr_factor})
                ends_leg = state.progress >= 1 or state.recipe.at(state.progress).losses != stage.losses
                scoring = ends_leg or state.step % recipe.validate_every == 0
                if not (scoring or state.step % recipe.save_every == 0):
                    continue
                _require_finite(_probe(state, batch), state, folder)  # a step with a finite loss can ruin the weights
                if processes.is_main:
                    if scoring:
                        score()
                    if ends_leg and state.progress < 1:
                        state.save_weights(folder / files.end_of_stage(state.recipe.by_stage.index(stage)))
                    state.save(folder)
        processes.wait()
    return state.result(folder, examples.problems)


def _steps(
    stage: Recipe, state: State, examples: Examples, backend: Backend, setup: Setup
) -> Iterator[tuple[float, Batch]]:
    """Takes the steps of one stage, and gives the loss of each, and a batch."""
    processes, device, started = setup.processes, setup.processes.device, time.perf_counter()
    step: Step = partial(take_step, state, stage, Objective(stage, backend).to(device), processes, backend.dtype)
    # A reference network cuts its views on the host, and the wavelet discriminator has a penalty at some steps only.
    is_fixed = not (
        stage.network.needs_reference or (stage.losses.adversarial and stage.losses.discriminator == "wavelet")
    )
    if device.type == "cuda" and processes.count == 1 and is_fixed:
        step = Replayed(step)
    samples = Samples(examples.training, stage, processes.share)
    with closing(pool.batches(samples, state.step, device, setup.workers)) as batches:
        batch = next(batches)
        while state.progress < 1 and state.recipe.at(state.progress) is stage:
            with without_tf32(device) if backend.dtype == torch.float32 else nullcontext():  # in the backward pass too
                loss = step(batch, dials(state, stage).to(device))
            batch = next(batches)  # while a GPU is still at work
            if loss.is_cuda:
                torch.cuda.current_stream().synchronize()
            # All processes must agree on the time, since it can decide the rate and the end.
            processes.add_up([both := torch.stack([loss, loss.new_tensor(time.perf_counter() - started)])])
            loss_value, seconds = both.tolist()
            state.step, state.seconds = state.step + 1, state.seconds + seconds / processes.count
            yield loss_value, batch
            started = time.perf_counter()


def dials(state: State, stage: Recipe) -> Tensor:
    """All that differs from one step to the next, but for the batch: the rate, the average's pace, and four dice."""
    decay = min(stage.optimiser.ema, state.step / (state.step + 9))  # so that a short run forgets its start
    dice = seeded(stage.seed, state.step, 0, 1).uniform(0, 0.999, 4)
    return torch.tensor([state.lr_factor, 1 - decay, *dice], dtype=torch.float32)


def take_step(
    state: State, stage: Recipe, objective: Objective, processes: Processes, dtype: torch.dtype, batch: Batch,
    dials: Tensor,
) -> Tensor:  # fmt: skip
    """One update, from this process's share of a batch. Gives its share of the loss. It reads no tensor's value."""
    lr_factor, pace, dice = dials[0], dials[1], dials[2:]
    critic = state.discriminator if stage.losses.adversarial else None
    total, whole = dials.new_zeros(()), len(stage.sample_scales)
    for piece in _pieces(batch, stage.micro_batch):
        loss, critic_loss = dials.new_zeros(()), dials.new_zeros(())
        with torch.autocast(dials.device.type, torch.bfloat16, dtype == torch.bfloat16, cache_enabled=False):
            outputs = state.network.at_each_scale({scale: inputs for scale, (_, *inputs) in piece.items()})
            for output, (scale, (true, small, *_)) in zip(outputs, piece.items(), strict=True):
                target, share = objective.target(scale, true, small), len(true) / whole
                loss = loss + share * objective(output, target, small, dice, critic)
                if critic is not None:
                    critic_loss = critic_loss + share * critic.own_loss(
                        target, output.detach(), small, state.step, dice
                    )
        (loss + critic_loss).backward()
        total = total + loss.detach()

    processes.add_up(state.optimisers.gradients())
    if stage.optimiser.clip:
        nn.utils.clip_grad_norm_(state.optimisers.parameters, stage.optimiser.clip)
    state.optimisers.step(stage.optimiser, lr_factor)
    if critic is not None:
        processes.add_up(state.discriminator_optimisers.gradients())
        state.discriminator_optimisers.step(stage.optimiser, lr_factor)

    with torch.no_grad():
        averages = tuple(state.average.parameters())
        gaps = torch._foreach_sub(tuple(state.network.parameters()), averages)
        torch._foreach_mul_(gaps, pace)
        torch._foreach_add_(averages, gaps)
        for averaged, current in zip(state.average.buffers(), state.network.buffers(), strict=True):
            averaged.copy_(current)
    return total


def _pieces(batch: Batch, most: int) -> Iterator[Batch]:
    """Of `most` samples at most, and with few scales in each, since every scale runs a head and the losses again."""
    *starts, total = accumulate((len(sample[0]) for sample in batch.values()), initial=0)
    for first in range(0, total, most := most or total):
        cuts = (slice(max(0, first - start), max(0, first + most - start)) for start in starts)
        piece = {scale: [part[cut] for part in batch[scale]] for scale, cut in zip(batch, cuts, strict=True)}
        yield {scale: sample for scale, sample in piece.items() if len(sample[0])}


def _with_made_up(examples: Examples, recipe: Recipe, cache: Path, observer: Observer) -> Examples:
    data = recipe.data
    if made_up := [
        *drawings.drawings(data.drawings),
        *facades.facades(data.facades),
        *graphics.graphics(data.graphics),
    ]:
        observer.say(f"{recipe.name} adds {len(made_up)} generated pictures to the data")
        examples.training.extend(cached(source, cache) for source in observer.track(made_up, "drawing"))
    return with_references(examples, recipe, cache, observer) if recipe.network.needs_reference else examples


@torch.no_grad()
def _probe(state: State, batch: Batch) -> float:
    scale, (_, *inputs) = next(iter(batch.items()))
    return float(state.average.at_scale(scale)(*(part[:1] for part in inputs)).square().mean())


def _require_finite(value: float, state: State, folder: Path) -> None:
    if not math.isfinite(value):
        raise InputError(
            f"{folder}: the loss is not finite after step {state.step}; "
            "the last good state is kept, so lower the rate (lr) and run the same command again"
        )
