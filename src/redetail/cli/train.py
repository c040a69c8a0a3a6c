"""`redetail train`."""

from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from redetail.cli import flags


def train(
    recipe: Annotated[str, Argument(help="A name from `redetail recipes`, or a TOML file.")],
    data: Annotated[Path, Option(help="A folder of images, a list of pairs, or a pack.")],
    output: Annotated[Path, Option("-o", "--output", help="The run's folder. The same command resumes it.")],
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
    from redetail.train import loop
    from redetail.train.folders import find_sources
    from redetail.train.monitor import Monitor
    from redetail.train.observer import Observer
    from redetail.train.recipes import find_recipe
    from redetail.train.team import assemble
    from redetail.train.trainer import Setup

    chosen = find_recipe(recipe, steps=steps, minutes=minutes, init=init, micro_batch=micro_batch)
    sources = find_sources(data, chosen, leaving_out=output)
    with assemble(device) as team, progress_bar(hidden=not team.leads) as bar, closing(Monitor(output, bar)) as monitor:
        setup = Setup(output, sources, data.resolve().name, team, precision, engine, workers)
        result = loop.train(chosen, setup, monitor if team.leads else Observer())
    if team.leads:
        bar.console.print(f"{result.model}: trained for {result.steps} steps")
        if as_json:
            print_json(asdict(result))
        raise Exit(1 if result.left_out else 0)
