"""`redetail preview`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from redetail.cli import flags
from redetail.tasks import TASKS


def preview(
    photo: Annotated[Path, Argument(help="The photo to try settings on.")],
    output: Annotated[Path | None, Option("-o", "--output", help="The sheet. By default, beside the photo.")] = None,
    task: Annotated[str, Option(help=f"One of {', '.join(TASKS)}.")] = "upscale",
    models: Annotated[list[str] | None, Option("-m", "--model", help="A model to try. May repeat.")] = None,
    strengths: Annotated[list[float] | None, Option("--strength", help="A strength to try. May repeat.")] = None,
    scale: flags.Scale = None,
    at: Annotated[str | None, Option(metavar="X,Y", help="The crop's middle. By default, a detailed place.")] = None,
    device: flags.Device = "auto",
    precision: flags.Precision = "auto",
    engine: flags.Engine = "auto",
    overwrite: flags.Overwrite = False,
) -> None:
    """Try models and strengths on a crop, side by side."""
    from redetail.batch.options import Options
    from redetail.imaging.formats import output_format

    place = flags.place(at)
    options = Options(task=task, scale=scale, device=device, precision=precision, engine=engine)
    output = output or photo.parent / f"{photo.stem}_preview.png"
    output_format(output.suffix)
    flags.require_free(output, overwrite, [photo])

    from redetail.batch.preview import preview_photo
    from redetail.cli.display import console
    from redetail.imaging.write import write_aid

    sheet = preview_photo(photo, options, models or (), strengths or (), place)
    write_aid(output, sheet)
    console(stderr=True).print(f"{photo} -> {output}")
