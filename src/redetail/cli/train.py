"""`redetail train`."""

import os
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from redetail.cli import flags
from redetail.errors import require

if TYPE_CHECKING:
    from redetail.train.run.state import Result


def train(
    data: Annotated[Path, Option(help="A folder of images or of pairs, a list, or a pack.")],
    output: Annotated[Path, Option("-o", "--output", help="The run's folder. The same command resumes it.")],
    recipe: Annotated[
        str | None, Argument(help="A name from `redetail recipes`, or a TOML file. A fine-tune needs none.")
    ] = None,
    validation: Annotated[
        Path | None, Option(help="Images or pairs to score the run on. By default some of the data.")
    ] = None,
    steps: Annotated[int | None, Option(help="How many steps the whole run takes.")] = None,
    minutes: Annotated[float | None, Option(help="How long the whole run takes, in place of steps.")] = None,
    init: Annotated[str | None, Option(help="The model to fine-tune, or for a recipe to start from.")] = None,
    scale: Annotated[
        int | None, Option("-s", "--scale", min=1, max=8, help="The scale to fine-tune. Ready pairs set it themselves.")
    ] = None,
    micro_batch: Annotated[int | None, Option(help="The most samples that a device takes at once.")] = None,
    workers: Annotated[int | None, Option(min=0, help="Processes that make samples.")] = None,
    device: flags.Device = "auto",
    precision: flags.Precision = "auto",
    engine: flags.Engine = "auto",
    as_json: flags.Json = False,
) -> None:
    """Train or fine-tune a model."""
    from redetail.cli.display import print_json, progress_bar

    with progress_bar(hidden=os.environ.get("RANK", "0") != "0") as bar:
        task = bar.add_task("starting", total=1)  # torch takes seconds to load
        from redetail.export.authors import why_not_in_spandrel
        from redetail.train import loop
        from redetail.train.data.sources import find_sources, scale_of_pairs
        from redetail.train.processes import join_processes
        from redetail.train.recipes import find_recipe
        from redetail.train.run.folder import STATE
        from redetail.train.run.monitor import Monitor, Observer
        from redetail.train.run.state import recipe_version

        is_new, notes = not (output / STATE).exists(), list[str]()
        for given in filter(None, (data, validation)):
            mixed = is_new and given.resolve() == output.resolve()
            require(not mixed, f"{output}: it holds the data, and a run needs a folder of its own; choose another -o")
        settings = {"steps": steps, "minutes": minutes, "init": init, "micro_batch": micro_batch}
        chosen = find_recipe(recipe, notes.append, scale or scale_of_pairs(data), recipe_version(output), **settings)
        require(scale in (None, chosen.scales[0]), f"--scale is for a fine-tune; {recipe} has scales of its own")
        notes += filter(None, [why_not_in_spandrel(chosen.network)] if recipe and is_new else [])
        sources = find_sources(data, chosen, notes.append)
        held_out = find_sources(validation, chosen, notes.append) if validation else []
        with join_processes(device, precision, engine) as processes, closing(Monitor(output, bar, task)) as monitor:
            name = data.resolve().name
            setup = loop.Setup(output, sources, name, processes, precision, engine, workers, held_out, notes)
            result = loop.train(chosen, setup, monitor if processes.is_main else Observer())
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
