"""`redetail upscale`, `denoise` and `dejpeg`."""

import glob
import os
import re
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from redetail.cli import flags
from redetail.errors import UsageError

if TYPE_CHECKING:
    from redetail.batch.outcome import Outcome


@dataclass(frozen=True)
class Call:
    inputs: list[Path]
    output: Path | None
    options: dict[str, Any]
    spread: dict[str, Any]
    as_json: bool


def shared(
    inputs: Annotated[list[Path] | None, Argument(metavar="IN...", help="Photos, or folders of them.")] = None,
    output: Annotated[
        Path | None, Option("-o", "--output", help="A file or a folder. By default, beside the input.")
    ] = None,
    more_inputs: Annotated[list[Path] | None, Option("-i", "--input", help="The same as IN.")] = None,
    model: flags.Model = None,
    strength: Annotated[float, Option(help="From 0, which keeps all grain and texture, to 1, the full repair.")] = 1.0,
    wrap: Annotated[bool, Option("--wrap", help="Keep a tileable texture seamless.")] = False,
    suffix: Annotated[str | None, Option(help="Added to each output's name.")] = None,
    format: Annotated[
        str | None, Option("--format", "--ext", help="jpg, png, tif, webp, avif, bmp or ppm. By default, the input's.")
    ] = None,
    quality: Annotated[int | None, Option(help="For lossy formats; 95 by default.")] = None,
    strip: Annotated[bool, Option("--strip", help="Drop all metadata but the colour profile.")] = False,
    overwrite: flags.Overwrite = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Say what would be done, and write nothing.")] = False,
    max_pixels: Annotated[int | None, Option(help="The largest input; a billion by default.")] = None,
    tile: Annotated[
        int | None, Option(help="The side of the pieces that a large image is cut into; 0 is one piece.")
    ] = None,
    device: flags.Device = "auto",
    precision: flags.Precision = "auto",
    engine: flags.Engine = "auto",
    group_size: flags.GroupSize = None,
    shard: Annotated[str, Option(metavar="I/N", help="Do only part I of N, counting from 0.")] = "0/1",
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Work on this Ray cluster; auto is the one running here.")
    ] = None,
    workers: Annotated[int | None, Option(help="How many Ray workers to use.")] = None,
    as_json: flags.Json = False,
) -> Call:
    if not (part := re.fullmatch(r"(\d+)/(\d+)", shard.strip())):
        raise UsageError(f"--shard takes I/N, such as 0/4, not {shard!r}")
    options = {
        "model": model, "suffix": suffix, "format": format, "quality": quality, "strip": strip, "overwrite": overwrite,
        "max_pixels": max_pixels, "tile": tile, "device": device, "precision": precision, "engine": engine,
        "group_size": group_size, "strength": strength, "wrap": wrap,
    }  # fmt: skip
    spread = {"dry_run": dry_run, "shard": (int(part[1]), int(part[2])), "ray": ray, "workers": workers}
    given = {name: value for name, value in options.items() if value is not None}
    return Call(expanded([*(inputs or ()), *(more_inputs or ())]), output, given, spread, as_json)


def expanded(paths: list[Path]) -> list[Path]:
    """Windows' shells leave `*` and `?` to the program. Brackets are common in names, so they mean nothing."""
    found = []
    for path in paths:
        matches = [] if os.path.lexists(path) else glob.glob(str(path).replace("[", "[[]"))  # noqa: PTH207
        found += sorted(map(Path, matches)) or [path]
    return found


@flags.with_flags_of(shared)
def upscale(
    call: Call,
    scale: flags.Scale = None,
    ref: Annotated[
        list[Path] | None, Option(help="A sharp photo of the same thing, or a folder of them. May repeat.")
    ] = None,
    match_map: Annotated[bool, Option("--match-map", help="Also save a map of what came from the references.")] = False,
    outscale: Annotated[float | None, Option(help="Resample the result to this factor of the input.")] = None,
    width: Annotated[int | None, Option(help="Resample the result to this width.")] = None,
    height: Annotated[int | None, Option(help="Resample the result to this height.")] = None,
) -> None:
    """Enlarge photos."""
    _restore(
        call,
        task="upscale",
        scale=scale,
        ref=expanded(ref or []),
        match_map=match_map,
        outscale=outscale,
        width=width,
        height=height,
    )


@flags.with_flags_of(shared)
def denoise(call: Call) -> None:
    """Remove the noise of cameras and the grain of film."""
    _restore(call, task="denoise")


@flags.with_flags_of(shared)
def dejpeg(call: Call) -> None:
    """Remove JPEG's blocks and ringing."""
    _restore(call, task="dejpeg")


def _restore(call: Call, **own: Any) -> None:
    from redetail.batch.options import Options
    from redetail.cli.display import print_json, progress_bar

    options = Options(**call.options, **own)
    from redetail.batch.api import restore_folder  # only now, so that a wrong flag need not wait for torch

    with progress_bar() as bar:
        task = bar.add_task(options.task, total=1)
        outcomes = restore_folder(
            call.inputs,
            call.output,
            options,
            on_progress=lambda share: bar.update(task, completed=share),
            on_outcome=lambda outcome: bar.console.print(line) if (line := _describe(outcome)) else None,
            **call.spread,
        )
    counts = Counter(outcome.status for outcome in outcomes)
    totals = {
        status: counts[status]
        for status in ("planned" if call.spread["dry_run"] else "done", "skipped", "failed", "ignored")
    }
    if call.as_json:
        print_json(totals | {"files": [asdict(outcome) for outcome in outcomes]})
    if len(outcomes) > 1:
        bar.console.print(", ".join(f"{count} {status}" for status, count in totals.items()))
        if counts["done"] > 20:  # their lines have scrolled away
            for outcome in (outcome for outcome in outcomes if outcome.cause):
                bar.console.print(f"  {outcome.cause}")
    elif counts["skipped"]:
        bar.console.print(f"{outcomes[0].output}: skipped, since it is up to date")
    raise Exit(1 if counts["failed"] else 0)


def _describe(outcome: "Outcome") -> str | None:
    if outcome.cause:
        return " ".join(["redetail:", *outcome.cause.splitlines()])
    if outcome.status in ("ignored", "skipped"):
        return f"{outcome.input}: {outcome.status}, since {outcome.notes[0]}" if outcome.notes else None
    matched = () if outcome.matched is None else (f"{outcome.matched:.0%} of the picture found a match",)
    return f"{outcome.input} -> {outcome.output} ({'; '.join([f'model {outcome.model}', *matched, *outcome.notes])})"
