"""The command of each task: `redetail upscale`, `restore`, `denoise` and so on."""

import glob
import inspect
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from redetail.cli import flags
from redetail.errors import UsageError, require
from redetail.tasks import TASKS, Task

if TYPE_CHECKING:
    from redetail.batch.options import Options
    from redetail.batch.outcome import Outcome

Length = Annotated[str | None, Option(help="Resample the result to this: pixels, or 15cm, 150mm, 6in.")]


def _flags(
    inputs: Annotated[
        list[str] | None, Argument(metavar="IN...", help="Photos, folders of them, or - for a pipe.")
    ] = None,
    output: Annotated[
        str | None, Option("-o", "--output", help="A file, a folder, or - for a pipe. By default, beside the input.")
    ] = None,
    more_inputs: Annotated[list[str] | None, Option("-i", "--input", help="The same as IN.")] = None,
    scale: flags.Scale = None,
    outscale: Annotated[float | None, Option(help="Resample the result to this factor of the input.")] = None,
    width: Length = None,
    height: Length = None,
    paper: Annotated[str | None, Option(help="Fit this paper, whichever way a photo lies: 10x15cm, 4x6in, A4.")] = None,
    skip_larger: Annotated[
        bool, Option("--skip-larger", help="Leave out pictures that already reach that size.")
    ] = False,
    dpi: Annotated[
        float | None, Option(help="Tag the result with this density. Lengths for print take 300 without it.")
    ] = None,
    ref: Annotated[
        list[str] | None, Option(help="Another photo of the scene, or a folder: a burst, or sharper ones. May repeat.")
    ] = None,
    match_map: Annotated[bool, Option("--match-map", help="Also save a map of what came from the references.")] = False,
    model: flags.Model = None,
    fast: flags.Fast = False,
    strength: Annotated[float, Option(help="From 0, which keeps all grain and texture, to 1, the full repair.")] = 1.0,
    wrap: Annotated[bool, Option("--wrap", help="Keep a tileable texture seamless.")] = False,
    alpha: Annotated[str, Option(help="What alpha holds: transparency, or data such as gloss.")] = "transparency",
    dust: flags.Dust = False,
    dust_map: Annotated[bool, Option("--dust-map", help="Also save a map of the dust that was found.")] = False,
    mask: flags.Mask = None,
    unfade: flags.Unfade = False,
    suffix: Annotated[str | None, Option(help="Added to each output's name.")] = None,
    format: Annotated[
        str | None, Option("--format", "--ext", help="Such as jpg, png or tif. By default, the input's.")
    ] = None,
    quality: Annotated[int | None, Option(help="For lossy formats; 95 by default.")] = None,
    strip: Annotated[bool, Option("--strip", help="Drop all metadata but the colour profile.")] = False,
    keep_dates: Annotated[bool, Option("--keep-dates", help="Give each output its input's modification time.")] = False,
    overwrite: flags.Overwrite = False,
    in_place: Annotated[
        bool, Option("--in-place", help="Replace each picture, keeping the original in redetail-originals.")
    ] = False,
    copy_others: Annotated[
        bool, Option("--copy-others", help="Copy the files that are passed over into the output folder.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Say what would be done, and write nothing.")] = False,
    max_pixels: Annotated[int | None, Option(help="The largest input; a billion by default.")] = None,
    tile: Annotated[
        int | None, Option(help="The side of the pieces that a large image is cut into; 0 is one piece.")
    ] = None,
    device: flags.Device = "auto",
    precision: flags.Precision = "auto",
    engine: flags.Engine = "auto",
    group_size: flags.GroupSize = None,
    no_guards: flags.NoGuards = False,
    shard: Annotated[str, Option(metavar="I/N", help="Do only part I of N, counting from 0.")] = "0/1",
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Work on this Ray cluster; auto is the one running here.")
    ] = None,
    workers: Annotated[int | None, Option(help="How many Ray workers to use.")] = None,
    as_json: flags.Json = False,
) -> None:
    """Those that `_restore` does not name are fields of `Options`."""


def command_for(task: Task) -> Callable[..., None]:
    def command(**values: Any) -> None:
        _restore(task=task.name, **{name: value for name, value in values.items() if value is not None})

    unfit = [] if task.enlarges else ["scale", "outscale"]
    unfit += [] if task.takes_references else ["ref", "match_map"]
    unfit += [] if task.fast_model else ["fast"]
    unfit += [] if task.mends_prints else ["dust", "dust_map", "mask", "unfade"]
    parameters = [flag for flag in inspect.signature(_flags).parameters.values() if flag.name not in unfit]
    command.__signature__, command.__doc__ = inspect.Signature(parameters), task.summary  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def expanded(names: Sequence[str]) -> list[Path]:
    """Windows' shells leave `*` and `?` to the program. Brackets are common in names, so they mean nothing."""
    found = []
    for name in names:
        matches = [] if os.path.lexists(name) else glob.glob(name.replace("[", "[[]"))  # noqa: PTH207
        found += [_path(match) for match in sorted(matches) or [name]]
    return found


def _path(name: str) -> Path:
    """`./-` is a file, though `Path` would shorten it to a pipe."""
    return Path(name).absolute() if name != "-" and Path(name) == Path("-") else Path(name)


def _restore(
    *, shard: str, dry_run: bool, as_json: bool, no_guards: bool, inputs: Sequence[str] = (),
    more_inputs: Sequence[str] = (), output: str | None = None, ref: Sequence[str] = (), ray: str | None = None,
    workers: int | None = None, **settings: Any,
) -> None:  # fmt: skip
    from redetail.batch.api import restore_folder
    from redetail.batch.options import Options
    from redetail.batch.pipes import is_stream
    from redetail.cli.display import print_json, progress_bar
    from redetail.cli.progress import ProgressLine

    if not (part := re.fullmatch(r"(\d+)/(\d+)", shard.strip())):
        raise UsageError(f"--shard takes I/N, such as 0/4, not {shard!r}")
    options = Options(ref=expanded(ref), guards=not no_guards, **settings)
    paths, target = expanded([*inputs, *more_inputs]), None if output is None else _path(output)
    is_piped = any(map(is_stream, [target] if target else paths))
    require(not (is_piped and as_json), "the pipe carries the picture alone; give -o a file")
    with progress_bar() as bar:
        progress = ProgressLine(bar, options.task, lambda: not ray and _could_be_faster(options))
        outcomes = restore_folder(
            paths, target, options, dry_run=dry_run, shard=(int(part[1]), int(part[2])), ray=ray, workers=workers,
            on_progress=progress.show_share, on_picture=progress.show_picture,
            on_outcome=lambda outcome: bar.console.print(text) if (text := _describe(outcome)) else None,
        )  # fmt: skip
    counts: Counter[str] = Counter(outcome.status for outcome in outcomes)
    statuses = "planned" if dry_run else "done", *["copied"] * options.copy_others, "skipped", "failed", "ignored"
    totals = {status: counts[status] for status in statuses}
    if as_json:
        files = [{name: value for name, value in vars(outcome).items() if name != "data"} for outcome in outcomes]
        print_json({**totals, "files": files})
    for line in _closing_lines(outcomes, totals):
        bar.console.print(line)
    raise Exit(1 if counts["failed"] else 0)


def _could_be_faster(options: "Options") -> bool:
    if not TASKS[options.task].fast_model or options.fast or options.model:
        return False
    from redetail.backends import choose_device

    return choose_device(options.device, options.precision, options.engine, lambda note: None).type == "cpu"


def _closing_lines(outcomes: list["Outcome"], totals: dict[str, int]) -> Iterator[str]:
    from redetail.batch.plan import ignored_suffixes

    if len(outcomes) > 1:
        suffixes = ", ".join(ignored_suffixes(outcomes))
        yield ", ".join(f"{count} {status}" for status, count in totals.items()) + (suffixes and f" ({suffixes})")
        if totals.get("done", 0) > 20:  # their lines have scrolled away
            yield from (f"  {outcome.cause}" for outcome in outcomes if outcome.cause)
    elif totals["skipped"] and not outcomes[0].notes:
        yield f"{outcomes[0].output}: skipped, since it is up to date"


def _describe(outcome: "Outcome") -> str | None:
    if outcome.cause:
        return " ".join(["redetail:", *outcome.cause.splitlines()])
    if not outcome.model and outcome.status == "planned":
        return f"{outcome.input} -> {outcome.output} (a copy)"
    if outcome.status in ("ignored", "skipped", "copied"):
        return f"{outcome.input}: {outcome.status}, since {outcome.notes[0]}" if outcome.notes else None
    helped = () if outcome.helped is None else (f"references helped in {outcome.helped:.0%} of the picture",)
    pictures = (f"{outcome.pictures} pictures",) if outcome.pictures > 1 else ()
    facts = f"model {outcome.model}", *pictures, *helped, *outcome.notes
    return f"{outcome.input} -> {outcome.output} ({'; '.join(facts)})"
