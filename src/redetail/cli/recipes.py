"""`redetail recipes`."""

from dataclasses import asdict
from typing import Annotated

from typer import Argument


def recipes(
    name: Annotated[str | None, Argument(help="A built-in name or a TOML file, to show in full.")] = None,
) -> None:
    """List the training recipes, or show one."""
    from redetail.cli.display import print_json, print_table
    from redetail.train.recipes import BUILT_IN, find_recipe

    if name:
        return print_json(asdict(find_recipe(name)))
    rows = (
        [
            r.name,
            r.network.kind,
            f"×{r.network.scale}",
            r.degradation.kind,
            f"{r.minutes:g} min" if r.minutes else f"{r.steps:,}",
            r.init,
        ]
        for r in BUILT_IN.values()
    )
    print_table(["name", "network", "scale", "input", "steps", "starts from"], rows)
