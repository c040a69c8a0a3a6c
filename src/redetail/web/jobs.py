"""Restores uploads one at a time, by the same code as the command's."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from redetail.batch.options import Options, extension_for
from redetail.batch.outcome import Outcome
from redetail.batch.pipeline import Decoded, Pipeline, Spooled
from redetail.batch.plan import Job, output_name
from redetail.errors import InputError
from redetail.imaging.write import Encoder, Encoding, write_photo
from redetail.restore.model import MATCHING
from redetail.restore.tiles import GRID
from redetail.web.pictures import Region, cropped
from redetail.web.uploads import Upload, in_users_terms

_MOST_STOPPING = 2  # cancelled jobs that have yet to notice


class _Cancelled(Exception):
    pass


@dataclass(frozen=True)
class Crop:
    """The part to preview."""

    x: float  # its middle, as shares of the photo's width and height
    y: float
    side: int

    def region(self, height: int, width: int) -> Region:
        # On the grid, so that JPEG's blocks lie where they do in the whole.
        left, top = (
            max(0, min(size - self.side + GRID - 1, round(share * size) - self.side // 2)) // GRID * GRID
            for share, size in ((self.x, width), (self.y, height))
        )
        return left, top, min(self.side, width - left), min(self.side, height - top)


@dataclass
class WebJob:
    id: str
    folder: Path  # goes when the job does
    photo: Upload
    references: tuple[Upload, ...]
    options: Options
    crop: Crop | None = None

    state: Literal["queued", "running", "done", "failed"] = "queued"
    stage: Literal["waiting", "reading", "matching", "restoring", "saving"] = "waiting"
    progress: float = 0.0
    error: str | None = None
    files: dict[str, Path] = field(default_factory=dict)  # once done: "before", "result", and perhaps "map"
    facts: dict[str, Any] = field(default_factory=dict)  # of the result

    def __post_init__(self) -> None:
        self.out_of_the_way = threading.Event()  # it has ended, or was cancelled
        self._lock, self._cancelled = threading.Lock(), False
        self._encoders: list[Encoder] = []

    @property
    def active(self) -> bool:
        return self.state in ("queued", "running")

    def status(self) -> dict[str, Any]:
        status = {"id": self.id, "state": self.state, "stage": self.stage, "progress": round(self.progress, 4)}
        return status | {"error": self.error} | (self.facts if self.state == "done" else {})

    def discard(self) -> None:
        """Cancel it, and delete its files as soon as it no longer runs."""
        with self._lock:
            self._cancelled = True
            for encoder in self._encoders:
                encoder.cancel()
            if self.state != "running":
                shutil.rmtree(self.folder, ignore_errors=True)
        self.out_of_the_way.set()

    def run(self) -> None:
        with self._lock:
            if self._cancelled:
                return
            self.state, self.stage = "running", "reading"
        try:
            self._restore()
        except Exception as error:  # whatever went wrong, the page must hear of it
            names = {upload.path: upload.name for upload in (self.photo, *self.references)}
            self.error = in_users_terms(error, names | {self.folder / "result": "the result"})
        with self._lock:
            self.state, self._encoders = "failed" if self.error else "done", []
            if self._cancelled:
                shutil.rmtree(self.folder, ignore_errors=True)
        self.out_of_the_way.set()

    def _restore(self) -> None:
        pipeline = Pipeline(replace(self.options, ref=[upload.path for upload in self.references]))
        name = output_name(Path(self.photo.name), pipeline.default_suffix, extension_for(self.options.format))
        files = {
            "before": self.photo.path,
            "result": self.folder / f"result{'.tif' if self.crop else Path(name).suffix}",
        }
        if self.options.match_map:
            files["map"] = self.folder / "map.png"
        work = pipeline.read(Job(self.photo.path, files["result"], self.photo.name, files.get("map")))
        if not isinstance(work, Decoded):
            raise InputError(work.cause)
        height, width, _ = work.photo.pixels.shape
        region = self.crop.region(height, width) if self.crop else (0, 0, width, height)
        self._advance(0)
        if self.crop:  # only now, so that the crop gets the model that the whole photo would
            work = replace(work, photo=cropped(work.photo, region), encoding=Encoding())
            files["before"] = self.folder / "before.tif"
            write_photo(files["before"], work.photo, Encoding(strip=True))
        outcome = self._saved(pipeline, pipeline.restore(work, self._advance))
        self.files = files
        self.facts = {
            "model": outcome.model, "notes": outcome.notes, "matched": outcome.matched,
            "name": None if self.crop else name, "bytes": files["result"].stat().st_size,
            "region": region, "scale": pipeline.models.scale,
        }  # fmt: skip

    def _saved(self, pipeline: Pipeline, work: Spooled | Outcome) -> Outcome:
        with self._lock:
            self.stage, self._encoders = "saving", list(work.drafts.values()) if isinstance(work, Spooled) else []
        outcome = pipeline.write(work)
        if outcome.cause:
            raise InputError(outcome.cause)
        return outcome

    def _advance(self, share: float) -> None:
        if self._cancelled:
            raise _Cancelled
        self.progress = min(1.0, self.progress + share)
        self.stage = "matching" if self.references and self.progress < MATCHING - 1e-6 else "restoring"


class Queue:
    """The next job starts as soon as one is cancelled, without waiting for it to come to a place where it can stop."""

    def __init__(self) -> None:
        self._turns, self._workers = ThreadPoolExecutor(1), ThreadPoolExecutor(1 + _MOST_STOPPING)

    def add(self, job: WebJob) -> None:
        def take_turn() -> None:
            self._workers.submit(job.run)
            job.out_of_the_way.wait()

        self._turns.submit(take_turn)

    def close(self) -> None:
        """Call it once every job has been discarded."""
        self._turns.shutdown()
        self._workers.shutdown()
