"""Progress on stderr, results on stdout. Users' text is never read as markup."""

import json
from collections.abc import Iterable

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table


def console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=stderr)


def progress_bar(hidden: bool = False) -> Progress:
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    errors = console(stderr=True)
    return Progress(
        *columns, console=errors, transient=True, disable=hidden or not errors.is_terminal, speed_estimate_period=300
    )


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, default=str, allow_nan=False))


def print_table(headings: list[str], rows: Iterable[list[str]], title: str | None = None) -> None:
    table = Table(box=None, title=title, title_justify="left", pad_edge=False)
    for index, heading in enumerate(headings):
        table.add_column(heading, no_wrap=not index, overflow="fold")
    for row in rows:
        table.add_row(*row)
    output = console()
    if not output.is_terminal:
        output.width = 240  # a pipe has no edge to wrap at
    output.print(table)
