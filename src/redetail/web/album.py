"""The page's list of photos, each with its settings and results.

A file is listed before its bytes arrive, so every command covers it. Its jobs wait until they have.
"""

import itertools
import threading
import time
from dataclasses import dataclass, field
from typing import Any

from redetail.errors import UsageError
from redetail.web.jobs import Crop, Job, Jobs
from redetail.web.menus import Menus
from redetail.web.order import Order, Settings
from redetail.web.uploads import Upload, new_id

MOST_PHOTOS = 1000
MOST_RESULTS = 20  # of one photo
MOST_PREVIEWS = 8  # one for each window
UNDO_SECONDS = 60


@dataclass(eq=False)
class File:
    """A photo or a reference. Until it has arrived or failed, it has neither an upload nor an error."""

    id: str
    name: str
    length: int
    upload: Upload | None = None
    error: str | None = None
    size: tuple[int, int] = (0, 0)
    thumbnail: bytes = b""

    def state(self) -> dict[str, Any]:
        facts = {"id": self.id, "name": self.name, "bytes": self.length, "error": self.error}
        return facts | {"arrived": bool(self.upload), "width": self.size[0], "height": self.size[1]}


@dataclass(eq=False)
class Result:
    order: Order
    files: tuple[File, ...]  # the photo, then its references
    job: Job


@dataclass(eq=False)
class Entry:
    photo: File
    settings: Settings
    references: list[File] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)

    @property
    def order(self) -> Order:
        """What would be made now."""
        return Order.of(self.settings, [file.id for file in self.references])

    @property
    def files(self) -> tuple[File, ...]:
        """Those that `order` needs."""
        return self.photo, *(self.references if self.order.references else ())

    @property
    def current(self) -> Result | None:
        order = self.order
        return next((result for result in self.results if result.order == order), None)


@dataclass(frozen=True)
class Removal:
    """What was taken out of a list, and from which places."""

    label: str
    items: list[tuple[list[Any], int, Any]]
    id: str = field(default_factory=new_id)
    time: float = field(default_factory=time.monotonic)


class Album:
    """Hold `lock` around any use. A command passes over ids that it does not know, and may be given twice."""

    def __init__(self, menus: Menus, jobs: Jobs) -> None:
        self.lock = threading.RLock()
        self.entries: list[Entry] = []
        self.previews: dict[str, Result] = {}  # by their windows
        self._menus, self._jobs, self._removals = menus, jobs, list[Removal]()
        self._id, self._moments = new_id(), itertools.count()

    def state(self, window: str) -> dict[str, Any]:
        """`album` differs once the server has been restarted, and `moment` tells the later of two answers."""
        self._removals = [removal for removal in self._removals if time.monotonic() < removal.time + UNDO_SECONDS]
        return {
            "album": self._id,
            "moment": next(self._moments),
            "room": MOST_PHOTOS - len(self.entries),
            "undo": next(({"id": last.id, "label": last.label} for last in self._removals[-1:]), None),
            "photos": [self._state(entry, self.previews.get(window)) for entry in self.entries],
        }

    def among(self, ids: list[str]) -> list[Entry]:
        wanted = set(ids)
        return [entry for entry in self.entries if entry.photo.id in wanted]

    def file(self, id: str) -> File | None:
        """One that can still be put back counts too."""
        removed = [item for removal in self._removals for *_, item in removal.items]
        entries = [*self.entries, *(item for item in removed if isinstance(item, Entry))]
        used = (file for entry in entries for result in entry.results for file in result.files)
        listed = (file for entry in entries for file in (entry.photo, *entry.references))
        return next((file for file in (*listed, *used, *removed) if isinstance(file, File) and file.id == id), None)

    def add(self, photos: list[tuple[File, Settings]]) -> None:
        known = {entry.photo.id for entry in self.entries}
        new = [Entry(photo, settings) for photo, settings in photos if photo.id not in known]
        self.entries += new[: max(0, MOST_PHOTOS - len(self.entries))]

    def run(self, entry: Entry) -> None:
        """Nothing is made twice."""
        if (current := entry.current) and current.job.state == "failed":
            entry.results.remove(current)
        if not entry.current and not self._problem(entry):
            taken = {result.job.tags for result in entry.results if result.order.settings == entry.order.settings}
            numbered = (entry.order.tags + (f"_{number}" if number > 1 else "") for number in itertools.count(1))
            tags = next(tags for tags in numbered if tags not in taken)
            job = Job(entry.order.options(self._menus), tags=tags, makes_map=bool(entry.order.references))
            entry.results.append(Result(entry.order, entry.files, job))
            self._drop_previews(entry)
            self.start_what_is_ready([entry])

    def start_what_is_ready(self, entries: list[Entry]) -> None:
        for result in (result for entry in entries for result in entry.results):
            job, errors = result.job, [file.error for file in result.files if file.error]
            if job.active and not job.uploads and errors:
                job.state, job.error = "failed", errors[0]
            elif job.active and not job.uploads and all(uploads := [file.upload for file in result.files]):
                self._jobs.start(job, filter(None, uploads))

    def cancel(self, entry: Entry, only: str = "") -> None:
        for result in [result for result in entry.results if result.job.active and only in ("", result.job.id)]:
            result.job.cancel()
            entry.results.remove(result)

    def preview(self, entry: Entry, window: str, crop: Crop) -> None:
        """It does not wait for the queue, and takes the place of that window's last one."""
        for old in [window, *list(self.previews)[: 1 - MOST_PREVIEWS]]:
            if old in self.previews:
                self.previews.pop(old).job.cancel()
        if all(uploads := [file.upload for file in entry.files]) and not self._obstacle(entry):
            self.previews[window] = Result(entry.order, entry.files, Job(entry.order.options(self._menus), crop))
            self._jobs.start(self.previews[window].job, filter(None, uploads))

    def remove(self, ids: list[str]) -> None:
        """Photos, references or finished results."""
        wanted, items = set(ids), list[tuple[list[Any], int, Any]]()
        for entry in reversed(self.entries):  # the last first, so that no job starts meanwhile
            if entry.photo.id in wanted:
                self.cancel(entry)
                self._drop_previews(entry)
                items.append((self.entries, self.entries.index(entry), entry))
            items += [(entry.references, i, file) for i, file in enumerate(entry.references) if file.id in wanted]
            items += [
                (entry.results, i, r) for i, r in enumerate(entry.results) if r.job.id in wanted and not r.job.active
            ]
        for place, _, item in items:
            place.remove(item)
        if items:
            self._removals.append(Removal(_label([item for *_, item in items]), items))

    def undo(self, id: str) -> None:
        for removal in [removal for removal in self._removals if removal.id == id]:
            self._removals.remove(removal)
            for place, index, item in reversed(removal.items):
                place.insert(index, item)

    def _drop_previews(self, entry: Entry) -> None:
        for window in [window for window, preview in self.previews.items() if preview.files[0] is entry.photo]:
            self.previews.pop(window).job.cancel()

    def _obstacle(self, entry: Entry) -> str | None:
        """Why its settings cannot be used."""
        try:
            entry.order.options(self._menus)
        except UsageError as error:
            return f"{str(error)[0].upper()}{str(error)[1:].rstrip('.')}."
        return entry.photo.error or next(
            (f"Remove a reference. {file.error}" for file in entry.files if file.error), None
        )

    def _problem(self, entry: Entry) -> str | None:
        is_full = not entry.current and len(entry.results) >= MOST_RESULTS
        return self._obstacle(entry) or (f"It has {MOST_RESULTS} results; remove one first." if is_full else None)

    def _state(self, entry: Entry, preview: Result | None) -> dict[str, Any]:
        order = entry.order

        def made(result: Result) -> dict[str, Any]:
            settings = result.order.settings.model_dump() | {"references": [file.name for file in result.files[1:]]}
            return result.job.status() | {"settings": settings, "current": result.order == order}

        return entry.photo.state() | {
            "settings": entry.settings.model_dump(),
            "problem": self._problem(entry),
            "references": [file.state() for file in entry.references],
            "results": list(map(made, entry.results)),
            "preview": made(preview) if preview and preview.files[0] is entry.photo else None,
        }


def _label(items: list[Any]) -> str:
    if len(items) > 1:
        return f"{len(items)} photos"
    (item,) = items
    return item.photo.name if isinstance(item, Entry) else item.name if isinstance(item, File) else "a result"
