"""`redetail pack`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from redetail.cli import flags
from redetail.errors import require


def pack(
    folder: Annotated[Path, Argument(help="A folder of images.")],
    output: Annotated[Path, Option("-o", "--output", help="A .zip file, which `train --data` reads.")],
    quality: Annotated[int, Option(min=1, max=100, help="Of the 4:4:4 JPEGs inside.")] = 96,
    overwrite: flags.Overwrite = False,
) -> None:
    """Pack training images into one small file."""
    from redetail.cli.display import progress_bar
    from redetail.imaging.layouts import find_data
    from redetail.train.data.packed import PACK_SUFFIX, write_pack
    from redetail.train.data.sources import sources_of

    require(output.suffix == PACK_SUFFIX, f"{output}: a pack's name ends in {PACK_SUFFIX}")
    flags.require_free(output, overwrite, [folder])
    with progress_bar() as bar:
        problems = write_pack(
            output, bar.track(sources_of(find_data(folder).keeping().items), description="packing"), quality
        )
    for problem in problems:
        bar.console.print(f"left out {problem}")
    bar.console.print(f"{output}: {output.stat().st_size / 1e6:.1f} MB")
    raise Exit(1 if problems else 0)
