"""`redetail preview`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from redetail.cli import flags
from redetail.errors import InputError
from redetail.tasks import TASKS


def preview(
    photo: Annotated[Path, Argument(help="The photo to try settings on, or a folder for a contact sheet.")],
    output: Annotated[
        Path | None, Option("-o", "--output", help="The sheet, or its folder. By default, beside the photo.")
    ] = None,
    task: Annotated[str, Option(help=f"One of {', '.join(TASKS)}.")] = "upscale",
    models: Annotated[list[str] | None, Option("-m", "--model", help="A model to try. May repeat.")] = None,
    strengths: Annotated[list[float] | None, Option("--strength", help="A strength to try. May repeat.")] = None,
    scale: flags.Scale = None,
    fast: flags.Fast = False,
    dust: flags.Dust = False,
    mask: flags.Mask = None,
    unfade: flags.Unfade = False,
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
    options = Options(
        task=task, scale=scale, fast=fast, dust=dust, mask=mask, unfade=unfade, device=device, precision=precision,
        engine=engine,
    )  # fmt: skip
    if not output or not output.suffix or output.is_dir():
        name = photo.resolve().name if photo.is_dir() else photo.stem
        output = (output or photo.parent) / f"{name}_preview.png"
    output_format(output.suffix)
    flags.require_free(output, overwrite, filter(None, [photo, mask]))

    from redetail.batch.preview import preview as draw_sheet
    from redetail.cli.display import console
    from redetail.imaging.write import write_aid

    failures: list[InputError] = []
    sheet = draw_sheet(
        photo, options, models=models or (), strengths=strengths or (), at=place, on_failure=failures.append
    )
    write_aid(output, sheet)
    for line in (*(f"redetail: {failure}" for failure in failures), f"{photo} -> {output}"):
        console(stderr=True).print(line)
    raise Exit(1 if failures else 0)
