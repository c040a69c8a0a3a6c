"""The page's list of photos, each with its settings and results. It is plain values, and starts no work.

A file is listed before its bytes arrive, so every command covers it. A command passes over ids that it does not know,
and may be given twice.
"""

import itertools
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from redetail.web.jobs import Facts
from redetail.web.masks import Stroke
from redetail.web.names import Id, new_id, saved_name
from redetail.web.order import Order, Settings

MOST_PHOTOS = 1000
MOST_RESULTS = 20  # of one photo
UNDO_SECONDS = 60
_MOST_LISTED = 100  # references of one photo


@dataclass(frozen=True)
class File:
    """A photo or a reference. Until it has arrived or failed, it has neither a size nor an error."""

    id: Id
    name: str
    bytes: int
    modified: int = 0  # the browser's time for it, which tells it from another file of its name and length
    size: tuple[int, int] | None = None
    frames: int = 1
    error: str | None = None


@dataclass(frozen=True)
class Result:
    """Until it is done or has failed, it has neither facts nor an error."""

    id: Id
    number: int  # among its photo's results
    order: Order
    facts: Facts | None = None
    error: str | None = None
    kills: int = 0  # how often the server died while making it

    @property
    def is_due(self) -> bool:
        return not self.facts and not self.error


@dataclass(frozen=True)
class Entry:
    id: Id  # its photo's
    settings: Settings
    twin: int = 1  # its number among the photos of its name
    references: tuple[Id, ...] = ()
    strokes: tuple[Stroke, ...] = ()
    results: tuple[Result, ...] = ()
    runs: int = 0  # the last result's number

    @cached_property
    def order(self) -> Order:
        """What would be made now."""
        return Order.of(self.settings, self.references, self.strokes)

    @property
    def current(self) -> Result | None:
        return next((result for result in self.results if result.order == self.order), None)

    @property
    def file_ids(self) -> set[Id]:
        return {self.id, *self.references, *(id for result in self.results for id in result.order.references)}


@dataclass(frozen=True)
class Removal:
    label: str
    photos: tuple[Entry, ...]
    parts: tuple[Entry, ...]  # of photos that stayed: each has only the references and results that went
    id: str = field(default_factory=new_id)
    time: float = field(default_factory=time.monotonic)

    @property
    def seconds_left(self) -> float:
        return self.time + UNDO_SECONDS - time.monotonic()


@dataclass
class Listing:
    files: dict[Id, File] = field(default_factory=dict)  # in the order of adding, which is also that of the list
    entries: dict[Id, Entry] = field(default_factory=dict)
    removals: tuple[Removal, ...] = ()

    def copy(self) -> "Listing":
        return Listing(dict(self.files), dict(self.entries), self.removals)

    def among(self, ids: list[Id]) -> list[Entry]:
        return [self.entries[id] for id in dict.fromkeys(ids) if id in self.entries]

    def results(self) -> Iterator[tuple[Entry, Result]]:
        return ((entry, result) for entry in list(self.entries.values()) for result in entry.results)

    def files_for(self, entry: Entry, order: Order) -> list[File]:
        return [self.files[id] for id in (entry.id, *order.references)]

    def with_removed(self) -> list[Entry]:
        """Also what can still be put back."""
        return [*self.entries.values(), *(entry for gone in self.removals for entry in (*gone.photos, *gone.parts))]

    def add(self, file: File, settings: Settings) -> None:
        if file.id not in self.files and len(self.entries) < MOST_PHOTOS:
            self.files[file.id] = file
            self._admit(Entry(file.id, settings))

    def add_references(self, entry: Entry, files: list[File]) -> None:
        new = [file for file in files if file.id not in self.files][: _MOST_LISTED - len(entry.references)]
        self.files |= {file.id: file for file in new}
        self.edit(entry.id, references=(*entry.references, *(file.id for file in new)))

    def settle(self, file: File) -> None:
        """It has arrived, or never will."""
        self.files[file.id] = file
        for entry, result in self.results():
            if file.error and result.is_due and file.id in (entry.id, *result.order.references):
                self.put(entry.id, replace(result, error=file.error))

    def edit(self, id: Id, **changes: Any) -> None:
        self.entries[id] = replace(self.entries[id], **changes)

    def run(self, entry: Entry) -> None:
        """Nothing is made twice."""
        current = entry.current
        if not current or current.error:
            others = (result for result in entry.results if result is not current)
            self.edit(entry.id, results=(*others, Result(new_id(), entry.runs + 1, entry.order)), runs=entry.runs + 1)

    def put(self, id: Id, result: Result) -> None:
        """In place of its earlier self. A name is given once, and is no other result's, so a ZIP's names are steady."""
        if result.facts:
            taken = [other.facts.name for _, other in self.results() if other.facts and other.id != result.id]
            result = replace(result, facts=replace(result.facts, name=saved_name(result.facts.name, taken=taken)))
        results = {other.number: other for other in (*self.entries[id].results, result)}
        self.edit(id, results=tuple(results[number] for number in sorted(results)))

    def cancel(self, entry: Entry, only: Id = "") -> None:
        kept = (result for result in entry.results if not (result.is_due and only in ("", result.id)))
        self.edit(entry.id, results=tuple(kept))

    def remove(self, ids: list[Id]) -> None:
        """Photos, references or finished results."""
        wanted, photos, parts, labels = set(ids), [], [], []
        for entry in self.among(ids):
            self.cancel(entry)
            photos.append(self.entries.pop(entry.id))
            labels.append(self.files[entry.id].name)
        for entry in list(self.entries.values()):
            references = tuple(id for id in entry.references if id in wanted)
            results = tuple(result for result in entry.results if result.id in wanted and not result.is_due)
            if references or results:
                parts.append(replace(entry, references=references, results=results))
                labels += [*(self.files[id].name for id in references), *(f"result #{r.number}" for r in results)]
                self.edit(
                    entry.id,
                    references=tuple(id for id in entry.references if id not in references),
                    results=tuple(result for result in entry.results if result not in results),
                )
        if labels:
            label = labels[0] if len(labels) == 1 else f"{len(labels)} photos"
            self.removals += (Removal(label, tuple(photos), tuple(parts)),)

    def undo(self, id: str) -> None:
        places = {id: place for place, id in enumerate(self.files)}
        for removal in (removal for removal in self.removals if removal.id == id):
            for photo in removal.photos:
                self._admit(replace(photo, references=(), results=()))
            self.entries = {id: self.entries[id] for id in places if id in self.entries}
            for part in (part for part in (*removal.photos, *removal.parts) if part.id in self.entries):
                references = {*self.entries[part.id].references, *part.references}
                self.edit(part.id, references=tuple(sorted(references, key=places.__getitem__)))
                for result in part.results:
                    self.put(part.id, result)
        self.forget([id])

    def forget(self, removals: list[str]) -> None:
        """They can no longer be undone."""
        self.removals = tuple(removal for removal in self.removals if removal.id not in removals)
        needed = {id for entry in self.with_removed() for id in entry.file_ids}
        self.files = {id: file for id, file in self.files.items() if id in needed}

    def _admit(self, entry: Entry) -> None:
        name = self.files[entry.id].name.casefold()
        taken = {other.twin for other in self.entries.values() if self.files[other.id].name.casefold() == name}
        twin = next(number for number in itertools.count(entry.twin) if number not in taken)
        self.entries[entry.id] = replace(entry, twin=twin)
