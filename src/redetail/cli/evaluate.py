"""`redetail eval`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from redetail.cli import flags
from redetail.errors import InputError, require

if TYPE_CHECKING:
    from redetail.evaluate.report import SetScores


def evaluate(
    sets: Annotated[list[Path], Argument(metavar="DIR...", help="Folders of clean images or of pairs, or lists.")],
    models: Annotated[
        list[str] | None,
        Option("-m", "--model", help="A model, `bicubic` for none, or `auto` for upscale's default. May repeat."),
    ] = None,
    scale: flags.Scale = None,
    sigma: Annotated[float | None, Option(help="Score denoising, at this much Gaussian noise.")] = None,
    quality: Annotated[
        int | None, Option(help="Score JPEG repair, or with -s enlarging a JPEG, at this quality.")
    ] = None,
    full_chroma: Annotated[bool, Option("--full-chroma", help="Make that repaired JPEG 4:4:4, not 4:2:0.")] = False,
    realistic: Annotated[bool, Option("--realistic", help="Degrade the input mildly, as a camera would.")] = False,
    damaged: Annotated[bool, Option("--damaged", help="Give the input one of six kinds of real-world damage.")] = False,
    kinds: Annotated[
        bool, Option("--kinds", help="Score each kind of input, from clean to ruined, and the tone.")
    ] = False,
    grey: Annotated[bool, Option("--grey", "--gray", help="Make colour images grey first.")] = False,
    distance: Annotated[bool, Option("--distance", help="Add the feature distance. Downloads ResNet-50 once.")] = False,
    references: Annotated[str | None, Option(help="own, all, other, among-others, itself or turned.")] = None,
    seed: Annotated[int, Option(min=0, help="For choosing and turning references.")] = 0,
    tile: Annotated[int, Option(help="Score in tiles of this side; the papers use one piece.")] = 0,
    strength: Annotated[float, Option(min=0, max=1, help="As for upscale.")] = 1.0,
    device: flags.Device = "auto",
    precision: flags.Precision = "auto",
    engine: flags.Engine = "auto",
    group_size: flags.GroupSize = None,
    save: Annotated[Path | None, Option(help="A new folder for the pictures that were scored.")] = None,
    each: Annotated[bool, Option("--each", help="Put each image in the table.")] = False,
    as_csv: Annotated[bool, Option("--csv", help="Print the result as CSV.")] = False,
    as_json: flags.Json = False,
) -> None:
    """Score and compare models by the papers' protocols."""
    from redetail.cli.display import print_json, progress_bar
    from redetail.evaluate import report
    from redetail.evaluate.request import Request
    from redetail.restore.model import Loader

    if save and save.exists():
        require(save.is_dir() and not any(save.iterdir()), f"{save}: it is not empty; choose another --save")
    request = Request(
        scale, sigma, quality, realistic, damaged, kinds, full_chroma, grey, distance, references, seed, tile, strength
    )
    loader = Loader(device, precision, engine)
    runs, findings = [], list(loader.notes)
    for label, name in report.labelled(models or [""]):
        for set_name, path in report.named_sets(sets):
            plan = request.plan(name, path, lambda name, scale: loader.open(name, scale, group_size))
            findings += plan.notes
            runs += [(label or scorer.name, set_name, plan.items, scorer) for scorer in plan.scorers]

    results, failures = [], list[str]()
    with progress_bar() as bar:
        bar.console.print("\n".join(dict.fromkeys(findings)))
        for label, set_name, items, scorer in runs:
            rows = []
            for index in bar.track(range(len(items)), description=f"{label}, {set_name}"):
                try:
                    for row, picture in scorer.rows(items, index):
                        rows.append(row)
                        if save:
                            folder = save / set_name / (scorer.protocol.name if kinds else "")
                            report.save_picture(folder, label, row, picture)
                except InputError as error:
                    if str(error) not in failures:
                        failures.append(str(error))
                        bar.console.print(f"redetail: {error}")
            results += report.grouped(label, scorer.protocol.name, set_name, rows)
    if kinds:
        results += report.over_protocols(results)
    if as_json:
        label, *_, scorer = runs[-1]
        print_json(report.as_json(results, label, scorer.protocol.name) | {"failed": failures})
    elif as_csv:
        print(report.as_csv(results, with_protocol=kinds), end="")
    elif results:
        _print_table(results, each)
    raise Exit(1 if failures else 0)


def _print_table(results: "list[SetScores]", each: bool) -> None:
    """What all rows share is the title, and the rest are columns."""
    from redetail.cli.display import print_table

    facts = {fact: list(dict.fromkeys(getattr(result, fact) for result in results)) for fact in ("model", "protocol")}
    columns = [fact for fact, values in facts.items() if len(values) > 1]
    with_references = any(result.references for result in results)
    metrics = list(dict.fromkeys(metric for result in results for metric in result.means))
    lines = []
    for result in sorted(results, key=lambda result: [other.name for other in results].index(result.name)):
        entries = [(f"  {row.image}", row.reference, row.scores) for row in result.rows if each]
        for name, references, scores in [
            *entries,
            (f"{result.name} ({len(result.rows)})", result.references, result.means),
        ]:
            numbers = [_number(metric, scores[metric]) if metric in scores else "" for metric in metrics]
            lines.append(
                [name, *(getattr(result, fact) for fact in columns), *[references] * with_references, *numbers]
            )
    headings = ["set", *columns, *["references"] * with_references, *(metric.replace("_", " ") for metric in metrics)]
    print_table(headings, lines, ", ".join(values[0] for values in facts.values() if len(values) == 1))


def _number(metric: str, value: float) -> str:
    return f"{value:.{4 if metric.endswith(('ssim', 'distance')) else 2}f}"
