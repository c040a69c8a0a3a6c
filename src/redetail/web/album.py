"""Keeps the list, the library and the jobs in step: the list says what is due, and the jobs follow it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from redetail.errors import UsageError
from redetail.web.crops import View
from redetail.web.jobs import Job, Jobs
from redetail.web.library import Library
from redetail.web.listing import MOST_RESULTS, Entry, File, Listing, Result
from redetail.web.menus import Menus
from redetail.web.names import Id
from redetail.web.order import Order
from redetail.web.uploads import Kept

MOST_PREVIEWS = 8  # one for each window


@dataclass(frozen=True)
class Preview:
    photo: Id
    order: Order
    frame: int
    job: Job


class Album:
    """Hold `lock` to read it."""

    def __init__(self, library: Library, menus: Menus, jobs: Jobs) -> None:
        self.lock, self.library, self.menus, self._jobs = threading.RLock(), library, menus, jobs
        self.running: dict[Id, Job] = {}  # by their results
        self.previews: dict[str, Preview] = {}  # by their windows
        with self.changing(must_last=False) as listing:
            for entry, result in listing.results():  # this server may lack a model that the last one had
                if result.is_due and (obstacle := self.obstacle(entry, result.order)):
                    listing.put(entry.id, replace(result, error=obstacle))
        self._closed = threading.Event()
        self._tidying = threading.Thread(target=self._forget_old_removals, daemon=True)
        self._tidying.start()

    @property
    def listing(self) -> Listing:
        return self.library.listing

    def close(self) -> None:
        self._closed.set()
        self._tidying.join()

    @contextmanager
    def changing(self, must_last: bool = True) -> Iterator[Listing]:
        """A change that cannot be stored raises `OSError`, and is not made.

        What has happened already is shown all the same, and is stored with the next change that can be.
        """
        with self.lock:
            yield (listing := self.listing.copy())
            try:
                self.library.write(listing)
            except OSError:
                if must_last:
                    raise
            self.library.adopt(listing)
            self._follow()

    def receive(self, upload: Kept, file: File) -> None:
        """`upload` lies in the scratch, with its thumbnail."""
        with self.changing() as listing:
            if file.id in listing.files and not listing.files[file.id].size:
                home = self.library.folder(file.id).made()
                for path in list(upload.folder.path.iterdir()):
                    path.replace(home.path / path.name)
                listing.settle(file)

    def preview(self, entry: Entry, window: str, view: View) -> None:
        """It does not wait for the queue, and takes the place of that window's last one."""
        for old in [window, *list(self.previews)[: 1 - MOST_PREVIEWS]]:
            if old in self.previews:
                self.previews.pop(old).job.cancel()
        if (uploads := self._uploads(entry, order := entry.order)) and not self.obstacle(entry, order):
            job = Job(order.options(self.menus), uploads, self.library.scratch(), view, order.strokes)
            self.previews[window] = Preview(entry.id, order, view.frame, job)
            self._jobs.start(job)

    def obstacle(self, entry: Entry, order: Order) -> str | None:
        """Why it cannot be made."""
        try:
            order.options(self.menus)
        except UsageError as error:
            return f"{str(error)[0].upper()}{str(error)[1:].rstrip('.')}."
        photo, *references = self.listing.files_for(entry, order)
        return photo.error or next((f"Remove a reference. {file.error}" for file in references if file.error), None)

    def problem(self, entry: Entry) -> str | None:
        """Why it cannot be run."""
        is_full = len(entry.results) >= MOST_RESULTS and not entry.current
        crowding = f"It has {MOST_RESULTS} results; remove one first." if is_full else None
        return self.obstacle(entry, entry.order) or crowding

    def _uploads(self, entry: Entry, order: Order) -> tuple[Kept, ...]:
        """None until all have arrived."""
        files = self.listing.files_for(entry, order)
        return tuple(map(self.library.upload, files)) if all(file.size for file in files) else ()

    def _follow(self) -> None:
        due = {result.id: (entry, result) for entry, result in self.listing.results() if result.is_due}
        for id in [id for id in reversed(self.running) if id not in due]:  # the last first, so that none starts
            self.running.pop(id).cancel()
        for entry, result in due.values():
            if result.id not in self.running and (uploads := self._uploads(entry, order := result.order)):
                self.running[result.id] = job = Job(
                    order.options(self.menus), uploads, self.library.folder(entry.id, result.id), None, order.strokes,
                    order.tags, entry.twin, bool(order.references), partial(self._record, entry.id, result), result.id,
                )  # fmt: skip
                self._jobs.start(job)
        for window, preview in list(self.previews.items()):
            shown = self.listing.entries.get(preview.photo)
            if not shown or shown.current:
                self.previews.pop(window).job.cancel()

    def _record(self, photo: Id, result: Result, job: Job) -> None:
        with self.changing(must_last=False) as listing:
            if result.id in self.running:
                listing.put(photo, replace(result, facts=job.facts, error=job.error))

    def _forget_old_removals(self) -> None:
        while not self._closed.wait(1):
            if old := [removal.id for removal in self.listing.removals if removal.seconds_left <= 0]:
                with self.changing(must_last=False) as listing:
                    listing.forget(old)
