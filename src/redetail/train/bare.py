"""Training on a machine that has only torch, NumPy, Pillow and safetensors.

python -m redetail.train.bare RECIPE --data images.zip -o RUN --minutes 8
"""

import argparse
from pathlib import Path

from redetail.errors import RedetailError
from redetail.train.loop import Setup, train
from redetail.train.observer import Observer, PlainObserver
from redetail.train.packed import packed_sources
from redetail.train.processes import join_processes
from redetail.train.recipes import find_recipe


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
        recipe = find_recipe(flags.recipe, PlainObserver().say, **{name: getattr(flags, name) for name in settings})
        with join_processes(flags.device, flags.precision) as processes:
            setup = Setup(flags.output, packed_sources(flags.data), flags.data.name, processes, flags.precision)
            train(recipe, setup, PlainObserver() if processes.is_main else Observer())
    except RedetailError as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
