"""Training on a machine that has only torch, NumPy, Pillow and safetensors.

python -m redetail.train.bare RECIPE --data images.zip -o RUN --minutes 8
"""

import argparse
from pathlib import Path

from redetail.errors import RedetailError
from redetail.train.loop import train
from redetail.train.observer import Observer, PlainObserver
from redetail.train.packed import packed_sources
from redetail.train.recipes import find_recipe
from redetail.train.team import assemble
from redetail.train.trainer import Setup


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe")
    parser.add_argument("--data", type=Path, required=True, help="a file made by `redetail pack`")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", default="auto")
    settings = {"steps": int, "minutes": float, "batch": int, "rate": float, "init": str}
    for name, kind in settings.items():
        parser.add_argument(f"--{name}", type=kind)
    flags = parser.parse_args()
    try:
        recipe = find_recipe(flags.recipe, **{name: getattr(flags, name) for name in settings})
        with assemble(flags.device) as team:
            setup = Setup(flags.output, packed_sources(flags.data), flags.data.name, team, flags.precision)
            train(recipe, setup, PlainObserver() if team.leads else Observer())
    except RedetailError as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
