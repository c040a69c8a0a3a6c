"""`redetail eval`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from redetail.cli import flags
from redetail.errors import InputError

if TYPE_CHECKING:
    from redetail.evaluate.report import SetScores


def evaluate(
    sets: Annotated[list[Path], Argument(metavar="DIR...", help="Folders of clean images, or lists of them.")],
    model: Annotated[str | None, Option("-m", "--model", help="A model, or `bicubic` for none.")] = None,
    scale: flags.Scale = None,
    sigma: Annotated[float | None, Option(help="Score denoising, at this much Gaussian noise.")] = None,
    quality: Annotated[
        int | None, Option(help="Score JPEG repair, or with -s enlarging a JPEG, at this quality.")
    ] = None,
    realistic: Annotated[bool, Option("--realistic", help="Spoil the input as a camera would.")] = False,
    grey: Annotated[bool, Option("--grey", "--gray", help="Make colour images grey first.")] = False,
    references: Annotated[str | None, Option(help="own, all, other, among-others or turned.")] = None,
    seed: Annotated[int, Option(min=0, help="For choosing and turning references.")] = 0,
    tile: Annotated[int, Option(help="Score in tiles of this side; the papers use one piece.")] = 0,
    device: flags.Device = "auto",
    precision: flags.Precision = "auto",
    engine: flags.Engine = "auto",
    group_size: flags.GroupSize = None,
    each: Annotated[bool, Option("--each", help="Put each image in the table.")] = False,
    as_csv: Annotated[bool, Option("--csv", help="Print the result as CSV.")] = False,
    as_json: flags.Json = False,
) -> None:
    """Score a model by the papers' protocols."""
    from functools import partial

    from redetail.cli.display import print_json, progress_bar
    from redetail.evaluate import report
    from redetail.evaluate.request import Request
    from redetail.evaluate.scoring import find_set
    from redetail.restore.model import load

    found = [(path.resolve().name, find_set(path)) for path in sets]
    has_references = all(item.partners for _, items in found for item in items)
    request = Request(model, scale, sigma, quality, realistic, grey, references, has_references, seed, tile)
    name, scorer = request.scorer(
        partial(load, device=device, precision=precision, engine=engine, group_size=group_size)
    )

    results, failures = [], []
    with progress_bar() as bar:
        for set_name, items in found:
            rows = []
            for index in bar.track(range(len(items)), description=set_name):
                try:
                    rows += list(scorer.rows(items, index))
                except InputError as error:
                    failures.append(str(error))
                    bar.console.print(f"redetail: {error}")
            results += report.grouped(set_name, rows)
    if as_json:
        print_json(
            {"model": name, "protocol": scorer.protocol.name, "sets": report.as_json(results), "failed": failures}
        )
    elif as_csv:
        print(report.as_csv(results), end="")
    elif results:
        _print_table(f"{name}, {scorer.protocol.name}", results, each)
    raise Exit(1 if failures else 0)


def _print_table(title: str, results: "list[SetScores]", each: bool) -> None:
    from redetail.cli.display import print_table

    metrics = list(results[0].means)
    lines = []
    for result in results:
        lines += [(f"  {row.image}", row.reference, row.scores) for row in result.rows if each]
        lines.append((f"{result.name} ({len(result.rows)})", result.references, result.means))
    columns = 2 if results[0].references else 1
    print_table(
        ["set", "references"][:columns] + [metric.replace("_", " ") for metric in metrics],
        (
            [name, references][:columns] + [f"{scores[metric]:.{4 if 'ssim' in metric else 2}f}" for metric in metrics]
            for name, references, scores in lines
        ),
        title,
    )
