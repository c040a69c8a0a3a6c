"""`redetail recipes`."""

from dataclasses import asdict
from typing import Annotated

from typer import Argument

from redetail.cli import flags


def recipes(
    name: Annotated[str | None, Argument(help="A built-in name or a TOML file, to show in full.")] = None,
    as_json: flags.Json = False,
) -> None:
    """List the training recipes, or show one as a TOML file."""
    from redetail.cli.display import print_json, print_table
    from redetail.train.recipes import BUILT_IN, as_toml, find_recipe

    if as_json:
        return print_json(asdict(find_recipe(name)) if name else list(map(asdict, BUILT_IN.values())))
    if name:
        return print(as_toml(find_recipe(name), extends=name if name in BUILT_IN else "smoke"), end="")
    rows = (
        [
            r.name,
            r.network.kind,
            f"×{r.network.scale}",
            r.data.degradation.kind,
            f"{r.minutes:g} min" if r.minutes else f"{r.steps:,}",
            r.init,
        ]
        for r in BUILT_IN.values()
    )
    print_table(["name", "network", "scale", "input", "steps", "starts from"], rows)
