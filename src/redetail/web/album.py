"""The list of photos, each with its settings and results. The page shows this and keeps nothing of its own."""

import itertools
import shutil
import threading
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import HTTPException, UploadFile
from pydantic import BaseModel, ConfigDict, Field

from redetail.batch.options import Options
from redetail.errors import InputError, require
from redetail.imaging.read import read_photo
from redetail.web.jobs import Crop, Queue, WebJob
from redetail.web.offer import Offer
from redetail.web.pictures import THUMBNAIL_SIDE, png_of
from redetail.web.uploads import MOST_PIXELS, Upload, in_users_terms, new_id, store

MOST_PHOTOS = 1000
MOST_RESULTS = 20  # of one photo
MOST_REFERENCES = 8


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    task: Literal["upscale", "denoise", "dejpeg"] = "upscale"
    scale: Annotated[int, Field(ge=2, le=8)] = 4
    model: str = ""  # empty leaves the choice to redetail
    strength: Annotated[float, Field(ge=0, le=1)] = 1.0
    format: Literal["auto", "jpg", "png", "tif", "webp", "avif"] = "auto"


@dataclass(frozen=True)
class Picture:
    """An upload that has been looked at."""

    upload: Upload
    facts: dict[str, Any]  # its name and size, or why it cannot be read
    thumbnail: bytes = b""


@dataclass
class Entry:
    folder: Path
    photo: Picture
    settings: Settings
    references: list[Picture] = field(default_factory=list)
    results: dict[str, tuple["Order", WebJob]] = field(default_factory=dict)
    preview: tuple["Order", WebJob] | None = None

    @property
    def order(self) -> "Order":
        """What would be made now. Settings that the task does not use are no part of it."""
        settings, enlarges = self.settings, self.settings.task == "upscale"
        references = tuple(picture.upload for picture in self.references if enlarges)
        scale = settings.scale if enlarges else None
        return Order(settings.task, scale, settings.model, settings.strength, settings.format, references)

    @property
    def current(self) -> WebJob | None:
        return next((job for order, job in self.results.values() if order == self.order), None)


@dataclass(frozen=True)
class Order:
    task: str
    scale: int | None
    model: str
    strength: float
    format: str
    references: tuple[Upload, ...]


class Album:
    """Hold `lock` around any use, except of `look_at`."""

    def __init__(self, folder: Path, offer: Offer, queue: Queue) -> None:
        self.lock = threading.RLock()
        self.entries: dict[str, Entry] = {}
        self._folder, self._offer, self._queue, self._previews = folder, offer, queue, Queue()
        self._id, self._moments, self._decoding = new_id(), itertools.count(), threading.Lock()

    def state(self) -> dict[str, Any]:
        """`album` differs once the server has been restarted, and `moment` tells the later of two answers."""
        return {"album": self._id, "moment": next(self._moments), "photos": list(map(_state, self.entries.values()))}

    def entry(self, id: str) -> Entry:
        if id not in self.entries:
            raise HTTPException(404, "That photo is no longer in the list.")
        return self.entries[id]

    def look_at(self, file: UploadFile, folder: Path) -> Picture:
        upload = store(file, folder)
        facts = {"id": upload.id, "name": upload.name, "bytes": upload.path.stat().st_size}
        try:
            with self._decoding:
                photo = read_photo(upload.path, MOST_PIXELS)
                height, width, _ = photo.pixels.shape
                thumbnail = png_of(photo, THUMBNAIL_SIDE, folder)
        except InputError as error:
            upload.path.unlink()
            return Picture(upload, facts | {"error": in_users_terms(error, {upload.path: upload.name})})
        return Picture(upload, facts | {"width": width, "height": height, "error": None}, thumbnail)

    def new_folder(self) -> Path:
        require(len(self.entries) < MOST_PHOTOS, f"The list holds at most {MOST_PHOTOS} photos; remove some first.")
        return self._folder / new_id()

    def add(self, folder: Path, photo: Picture, like: str) -> None:
        """It starts with the settings of the photo `like`, but never with its references."""
        settings = self.entries[like].settings if like in self.entries else Settings()
        self.entries[photo.upload.id] = Entry(folder, photo, settings)

    def change(self, entry: Entry, changes: Settings) -> None:
        settings = entry.settings.model_copy(update=changes.model_dump(exclude_unset=True))
        self._offer.options(settings.model)  # refuses a model that is not on offer
        entry.settings = settings

    def run(self, entry: Entry) -> None:
        """Nothing is made twice."""
        if entry.photo.facts["error"] or ((current := entry.current) and current.state != "failed"):
            return
        if current:
            self.remove_result(entry, current.id)
        name = entry.photo.upload.name
        require(len(entry.results) < MOST_RESULTS, f"{name} has {MOST_RESULTS} results; remove one first.")
        job = self._job(entry, None)
        entry.results[job.id] = entry.order, job
        self._drop_preview(entry)
        self._queue.add(job)

    def preview(self, entry: Entry, crop: Crop) -> None:
        """It does not wait for the queue, and takes the place of any other preview."""
        for other in self.entries.values():
            self._drop_preview(other)
        entry.preview = entry.order, self._job(entry, crop)
        self._previews.add(entry.preview[1])

    def remove_result(self, entry: Entry, id: str) -> None:
        if id in entry.results:
            entry.results.pop(id)[1].discard()

    def remove(self, id: str) -> None:
        entry = self.entry(id)
        for result in list(entry.results):
            self.remove_result(entry, result)
        self._drop_preview(entry)
        shutil.rmtree(self.entries.pop(id).folder, ignore_errors=True)

    def clear(self) -> None:
        for id in list(self.entries):
            self.remove(id)

    def close(self) -> None:
        self.clear()
        self._previews.close()

    def _job(self, entry: Entry, crop: Crop | None) -> WebJob:
        id, order = new_id(), entry.order
        return WebJob(id, entry.folder / id, entry.photo.upload, order.references, self._options(order, crop), crop)

    def _options(self, order: Order, crop: Crop | None) -> Options:
        references = [upload.path for upload in order.references]
        return self._offer.options(
            order.model, task=order.task, scale=order.scale, strength=order.strength, format=order.format,
            ref=references, match_map=bool(references) and not crop,
        )  # fmt: skip

    @staticmethod
    def _drop_preview(entry: Entry) -> None:
        if entry.preview:
            entry.preview[1].discard()
            entry.preview = None


def _state(entry: Entry) -> dict[str, Any]:
    def made(order: Order, job: WebJob) -> dict[str, Any]:
        settings = asdict(order) | {"references": [upload.name for upload in order.references]}
        return job.status() | {"settings": settings, "current": order == entry.order}

    return entry.photo.facts | {
        "settings": entry.settings.model_dump(),
        "references": [picture.facts for picture in entry.references],
        "results": [made(*result) for result in entry.results.values()],
        "preview": made(*entry.preview) if entry.preview else None,
    }
