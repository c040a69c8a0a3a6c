"""`redetail inspect`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from redetail.cli import flags
from redetail.errors import require


def inspect(
    photo: Annotated[Path | None, Argument(help="Without a photo, the checkpoint is described.")] = None,
    model: flags.Model = None,
    output: Annotated[Path | None, Option("-o", "--output", help="A folder for the pictures.")] = None,
    ref: Annotated[list[Path] | None, Option(help="A reference photo. May repeat.")] = None,
    layer: Annotated[int, Option(help="The layer whose category and entry are drawn, from 0; -1 is the last.")] = -1,
    entry: Annotated[int | None, Option(help="The dictionary entry to draw; by default the most used.")] = None,
    at: Annotated[
        str | None, Option(metavar="X,Y", help="The pixel whose group is drawn; by default the middle.")
    ] = None,
    size: Annotated[str, Option(metavar="WxH", help="The output whose multiply-adds are counted.")] = "1280x640",
    device: flags.Device = "auto",
    group_size: flags.GroupSize = None,
    overwrite: flags.Overwrite = False,
    as_json: flags.Json = False,
) -> None:
    """Draw what a model sees in a photo, or describe it."""
    from redetail.cli.display import print_json, print_table
    from redetail.imaging.read import read_picture
    from redetail.imaging.spaces import WorkingSpace
    from redetail.imaging.write import write_aid
    from redetail.inspection.describe import describe
    from redetail.inspection.dictionary import draw_dictionary
    from redetail.inspection.matches import draw_matches
    from redetail.restore.model import check_references, load
    from redetail.tasks import GENERAL_MODEL, REFERENCE_MODEL

    if photo and not model and photo.suffix in (".pth", ".safetensors"):
        photo, model = None, str(photo)
    name = model or (REFERENCE_MODEL if ref else GENERAL_MODEL)
    if photo is None:
        sides = flags.pair(size, "--size takes WxH, such as 1280x640")
        require(0 < min(sides) <= max(sides) <= 20_000, f"--size must lie in 1..20,000 each way, not {size!r}")
        facts = describe(name, group_size, sides, in_full=as_json)
    else:
        loaded, folder = (
            load(name, device, "fp32", group_size=group_size),
            output or photo.with_name(f"{photo.stem}_inspected"),
        )
        check_references(loaded, len(ref or ()))
        require(not folder.is_file(), f"{folder}: it is a file, where a folder is needed; choose another")
        space = WorkingSpace.of(picture := read_picture(photo))
        pixels, *photos = (space.encode(each).colour for each in (picture, *map(read_picture, ref or ())))
        if ref:
            facts, drawings = draw_matches(loaded.network, pixels, photos, loaded.scale)
        else:
            facts, drawings = draw_dictionary(loaded.network, pixels, layer, entry, flags.place(at))
        paths = {folder / f"{title}.png": drawing for title, drawing in drawings.items()}
        for path in paths:
            flags.require_free(path, overwrite, [photo, *(ref or ())])
        for path, drawing in paths.items():
            write_aid(path, drawing)
        facts["pictures"] = str(folder)
    if as_json:
        return print_json(facts)
    print_table(
        [Path(name).name, ""],
        (
            [key, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)]
            for key, value in facts.items()
        ),
    )
