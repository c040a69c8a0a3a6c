"""The training loop."""

import os
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass

import torch

from redetail.errors import require
from redetail.train.images import prepare
from redetail.train.observer import Observer
from redetail.train.pairs import with_references
from redetail.train.recipe import Recipe
from redetail.train.samples import Sample, Samples
from redetail.train.trainer import MODEL_FILE, Setup, Trainer

CACHE_FOLDER = "decoded-images"


@dataclass(frozen=True)
class Result:
    model: str
    steps: int
    psnr: float | None  # on the held-out images
    left_out: list[str]


def train(recipe: Recipe, setup: Setup, observer: Observer) -> Result:
    """Run `recipe` to its end, going on from whatever `setup.folder` holds."""
    team, cache = setup.team, setup.folder / CACHE_FOLDER
    require(
        all(stage.batch >= team.size for stage in recipe.stages), f"batch must be at least {team.size}, one a process"
    )
    trainer = Trainer(recipe, setup, observer)
    state = trainer.state

    if not team.leads:
        team.wait()  # for the leader to fill the cache
    examples = prepare(observer.track(setup.sources, "checking images"), recipe, cache, observer.say)
    if recipe.network.kind == "darts":
        examples = with_references(examples, recipe, cache, observer)
    training, held_out = Samples(examples.training, recipe), Samples(examples.held_out, recipe)
    if team.leads:
        trainer.save()
        team.wait()

    stage, losses = None, []
    batches: Iterator[Sample] = iter(())
    while state.progress < 1:
        started = time.perf_counter()
        if stage is None or stage != recipe.stage(state.progress):
            stage = recipe.stage(state.progress)
            batches = training.batches(state.step, stage, team.share(stage.batch), _workers(setup))
        batch = next(batches)
        losses.append(trainer.step(batch, stage.batch))
        # All processes must agree on the time, since it can decide the rate and the end.
        state.seconds += team.mean(torch.tensor(time.perf_counter() - started, device=team.device)).item()
        rate = recipe.rate * recipe.rate_factor(min(1, state.progress))
        observer.stepped(state.step, state.progress, {"loss": losses[-1], "rate": rate})

        finished = state.progress >= 1
        if team.leads and (finished or state.step % recipe.validate_every == 0):
            scores, pictures = trainer.validate(held_out)
            state.history.append(
                {"step": state.step, "seconds": state.seconds, "loss": sum(losses) / len(losses)} | scores
            )
            observer.validated(state.history, pictures)
            losses = []
        if finished or state.step % recipe.save_every == 0:
            trainer.check_weights(batch)
            if team.leads:
                trainer.save()

    team.wait()
    if team.leads:
        shutil.rmtree(cache)
    return Result(str(setup.folder / MODEL_FILE), state.step, trainer.score, examples.problems)


def _workers(setup: Setup) -> int:
    if setup.workers is not None:
        return setup.workers
    cores = (os.cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
    return 0 if setup.team.device.type == "cpu" else min(cores - 1, 12)
