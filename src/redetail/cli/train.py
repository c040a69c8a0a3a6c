"""`redetail train`."""

from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from redetail.cli import flags
from redetail.errors import require

if TYPE_CHECKING:
    from redetail.train.loop import Result


def train(
    recipe: Annotated[str, Argument(help="A name from `redetail recipes`, or a TOML file.")],
    data: Annotated[Path, Option(help="A folder of images or of pairs, a list, or a pack.")],
    output: Annotated[Path, Option("-o", "--output", help="The run's folder. The same command resumes it.")],
    validation: Annotated[
        Path | None, Option(help="Images or pairs to score the run on. By default some of the data.")
    ] = None,
    steps: Annotated[int | None, Option(help="How many steps the whole run takes.")] = None,
    minutes: Annotated[float | None, Option(help="How long the whole run takes, in place of steps.")] = None,
    init: Annotated[str | None, Option(help="Fine-tune this model, with its own architecture.")] = None,
    micro_batch: Annotated[int | None, Option(help="The most samples that a device takes at once.")] = None,
    workers: Annotated[int | None, Option(min=0, help="Processes that make samples.")] = None,
    device: flags.Device = "auto",
    precision: flags.Precision = "auto",
    engine: flags.Engine = "auto",
    as_json: flags.Json = False,
) -> None:
    """Train or fine-tune a model."""
    from redetail.cli.display import print_json, progress_bar
    from redetail.export.authors import why_not_in_spandrel
    from redetail.train import loop, run_folder
    from redetail.train.folders import find_sources
    from redetail.train.monitor import Monitor
    from redetail.train.observer import Observer
    from redetail.train.processes import join_processes
    from redetail.train.recipes import find_recipe

    for given in filter(None, (data, validation)):
        mixed = given.resolve() == output.resolve() and not (output / run_folder.STATE).exists()
        require(not mixed, f"{output}: it holds the data, and a run needs a folder of its own; choose another -o")
    with (
        join_processes(device, precision, engine) as processes,
        progress_bar(hidden=not processes.is_main) as bar,
        closing(Monitor(output, bar)) as monitor,
    ):
        observer, notes = monitor if processes.is_main else Observer(), list[str]()
        chosen = find_recipe(recipe, notes.append, steps=steps, minutes=minutes, init=init, micro_batch=micro_batch)
        if not (output / run_folder.STATE).exists():
            notes += filter(None, [why_not_in_spandrel(chosen.network)])
        sources = find_sources(data, chosen, notes.append)
        held_out = find_sources(validation, chosen, notes.append) if validation else []
        setup = loop.Setup(output, sources, data.resolve().name, processes, precision, engine, workers, held_out, notes)
        result = loop.train(chosen, setup, observer)
    if processes.is_main:
        bar.console.print(_summary(result))
        if as_json:
            print_json(asdict(result))
        raise Exit(1 if result.left_out else 0)


def _summary(result: "Result") -> str:
    lines = [f"{result.model}: trained for {result.steps} steps"]
    if result.psnr is not None and result.start_psnr is not None:
        lines[0] += f", from {result.start_psnr:.2f} to {result.psnr:.2f} dB on the held-out images"
    if result.best_step == 0:
        lines.append("it did not help: no step scored better than the start")
    elif result.best_step not in (None, result.steps):
        lines.append(f"{result.best}: step {result.best_step} was the best, with {result.best_psnr:.2f} dB")
    return "\n".join(lines)
