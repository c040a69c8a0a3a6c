"""Scores as JSON and CSV."""

import csv
import io
import math
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from redetail.evaluate.scoring import Row


@dataclass(frozen=True)
class SetScores:
    name: str
    references: str
    rows: list[Row]

    @property
    def means(self) -> dict[str, float]:
        return {metric: fmean(row.scores[metric] for row in self.rows) for metric in self.rows[0].scores}


def grouped(name: str, rows: list[Row]) -> list[SetScores]:
    """One result for each kind of reference that the set was scored with."""
    groups = dict.fromkeys(row.group for row in rows)
    return [SetScores(name, group, [row for row in rows if row.group == group]) for group in groups]


def as_json(results: list[SetScores]) -> list[dict[str, Any]]:
    """JSON has no infinity, so the PSNR of a perfect copy is null."""

    def record(name: str, references: str, scores: dict[str, float]) -> dict[str, Any]:
        numbers = {metric: value if math.isfinite(value) else None for metric, value in scores.items()}
        return {"name": name} | ({"references": references} if references else {}) | numbers

    return [
        record(result.name, result.references, result.means)
        | {"images": [record(row.image, row.reference, row.scores) for row in result.rows]}
        for result in results
    ]


def as_csv(results: list[SetScores]) -> str:
    """A row for each image, then one with no image for the set's mean."""
    metrics = list(dict.fromkeys(metric for result in results for metric in result.means))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["set", "image", "references", *metrics])
    for result in results:
        for row in [*result.rows, Row("", result.means, reference=result.references)]:
            numbers = [f"{row.scores[metric]:.4f}" if metric in row.scores else "" for metric in metrics]
            writer.writerow([*map(_inert, (result.name, row.image, row.reference)), *numbers])
    return text.getvalue()


def _inert(cell: str) -> str:
    """A spreadsheet would run a name such as `=1+1.png`."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
