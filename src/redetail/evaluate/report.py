"""Scores as JSON and CSV, and the pictures that earned them."""

import csv
import io
import itertools
import math
import re
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from torch import Tensor

from redetail.evaluate.scoring import Row
from redetail.imaging.write import write_aid
from redetail.ops.pixels import to_pixels


@dataclass(frozen=True)
class SetScores:
    model: str
    protocol: str
    name: str
    references: str
    rows: list[Row]

    @property
    def means(self) -> dict[str, float]:
        return {metric: fmean(row.scores[metric] for row in self.rows) for metric in self.rows[0].scores}


def labelled(models: list[str]) -> list[tuple[str, str]]:
    """Each model under its file's name, or its whole path where names repeat, as those of two runs do."""
    unique = list(dict.fromkeys(models))
    names = [Path(model).name for model in unique]
    return [(name if names.count(name) == 1 else model, model) for name, model in zip(names, unique, strict=True)]


def named_sets(paths: list[Path]) -> list[tuple[str, Path]]:
    """Each set once, under its own name and as many of the folders above it as tell it from the others."""
    given = {path.resolve().parts[1:]: path for path in paths}

    def name(parts: tuple[str, ...]) -> str:
        endings = (parts[-length:] for length in range(1, len(parts) + 1))
        return "/".join(next((end for end in endings if sum(other[-len(end) :] == end for other in given) == 1), parts))

    return [(name(parts), path) for parts, path in given.items()]


def grouped(model: str, protocol: str, name: str, rows: list[Row]) -> list[SetScores]:
    """One result for each kind of reference that the set was scored with."""
    groups = dict.fromkeys(row.group for row in rows)
    return [SetScores(model, protocol, name, group, [row for row in rows if row.group == group]) for group in groups]


def over_protocols(results: list[SetScores]) -> list[SetScores]:
    """For each model and set, all its rows as one result."""
    rows: dict[tuple[str, str, str], list[Row]] = {}
    for result in results:
        rows.setdefault((result.model, result.name, result.references), []).extend(result.rows)
    return [SetScores(model, "all kinds", name, references, own) for (model, name, references), own in rows.items()]


def save_picture(folder: Path, model: str, row: Row, picture: Tensor) -> None:
    """All models' pictures of one image lie side by side. None replaces another, whatever their names."""
    stem = re.sub(r"[/\\:]", "_", " - ".join(filter(None, (row.image, row.group, model))))
    paths = (folder / f"{stem}{f' ({number})' * (number > 1)}.png" for number in itertools.count(1))
    write_aid(next(path for path in paths if not path.exists()), to_pixels(picture))


def as_json(results: list[SetScores], last_model: str, last_protocol: str) -> dict[str, Any]:
    """Every model is under `models`, and the last is at the top too. JSON has no infinity: a perfect PSNR is null."""

    def record(name: str, references: str, scores: dict[str, float]) -> dict[str, Any]:
        numbers = {metric: value if math.isfinite(value) else None for metric, value in scores.items()}
        return {"name": name} | ({"references": references} if references else {}) | numbers

    def of_model(model: str, protocol: str) -> dict[str, Any]:
        sets = [
            record(result.name, result.references, result.means)
            | {
                "protocol": result.protocol,
                "images": [record(row.image, row.reference, row.scores) for row in result.rows],
            }
            for result in results
            if result.model == model
        ]
        return {"model": model, "protocol": protocol, "sets": sets}

    protocols = {result.model: result.protocol for result in results}
    return of_model(last_model, last_protocol) | {"models": [of_model(*entry) for entry in protocols.items()]}


def as_csv(results: list[SetScores], with_protocol: bool = False) -> str:
    """A row for each image, then one with no image for the set's mean. Several models get a first column."""
    metrics = list(dict.fromkeys(metric for result in results for metric in result.means))
    first = 0 if len({result.model for result in results}) > 1 else 1
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["model", "set", "image", "kind" if with_protocol else "references", *metrics][first:])
    for result in results:
        for row in [*result.rows, Row("", result.means, reference=result.references)]:
            about = f"{result.protocol} {row.reference}".strip() if with_protocol else row.reference
            numbers = [f"{row.scores[metric]:.4f}" if metric in row.scores else "" for metric in metrics]
            writer.writerow([*map(_inert, (result.model, result.name, row.image, about)), *numbers][first:])
    return text.getvalue()


def _inert(cell: str) -> str:
    """A spreadsheet would run a name such as `=1+1.png`."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
