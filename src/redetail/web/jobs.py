"""Restores uploads one at a time, by the same code as the command's. Both sets of routes use it."""

import threading
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from redetail.batch import plan
from redetail.batch.options import Options, extension_for
from redetail.batch.outcome import Outcome
from redetail.batch.pipeline import Decoded, Pipeline, Spooled
from redetail.batch.preview import previewed
from redetail.errors import InputError
from redetail.imaging.write import Encoder, Encoding, write_picture
from redetail.restore.model import MATCHING
from redetail.restore.tiles import Place
from redetail.web.crops import Spot, View
from redetail.web.masks import Stroke, corrected
from redetail.web.names import Id, new_id, saved_name
from redetail.web.uploads import Folder, Kept, in_users_terms

_MOST_STOPPING = 2  # cancelled jobs that have yet to notice

Stage = Literal["waiting", "reading", "matching", "restoring", "saving"]


class _Cancelled(Exception):
    pass


@dataclass(frozen=True)
class Facts:
    """Of a finished result. The library stores them."""

    name: str
    bytes: int
    size: tuple[int, int]
    region: tuple[int, int, int, int]  # of the photo: left, top, width and height
    scale: int
    model: str | None
    notes: tuple[str, ...]
    matched: float | None
    helped: float | None
    helped_by: tuple[tuple[str, float], ...]

    def kept_in(self, folder: Folder) -> Kept:
        return Kept.named(folder, "result", self.name)


def status_of(
    id: Id, facts: Facts | None, error: str | None, stage: Stage = "waiting", progress: float = 0
) -> dict[str, Any]:
    state = "done" if facts else "failed" if error else "queued" if stage == "waiting" else "running"
    status = {"id": id, "state": state, "stage": stage, "progress": round(progress, 4), "error": error}
    return status | (vars(facts) if facts else {})


@dataclass(eq=False)
class Job:
    options: Options
    uploads: tuple[Kept, ...]  # the photo, then its references
    folder: Folder
    crop: Spot | View | None = None  # of a preview
    mask: Kept | tuple[Stroke, ...] = ()  # of dust: a whole one, or corrections to what is found
    tags: str = ""  # what sets its name apart from those of the photo's other results
    twin: int = 1  # and from those of other photos of that name
    makes_map: bool = False
    on_end: Callable[["Job"], None] = lambda job: None  # not if it was cancelled
    id: Id = field(default_factory=new_id)

    def __post_init__(self) -> None:
        self.stage: Stage = "waiting"
        self.progress = 0.0
        self.facts: Facts | None = None
        self.error: str | None = None
        self.out_of_the_way = threading.Event()  # it has ended, or was cancelled
        self._cancelled = False
        self._encoders: list[Encoder] = []

    @property
    def active(self) -> bool:
        return not self.facts and not self.error

    def status(self) -> dict[str, Any]:
        return status_of(self.id, self.facts, self.error, self.stage, self.progress)

    def cancel(self) -> None:
        self._cancelled = True
        for encoder in self._encoders:
            encoder.cancel()
        self.out_of_the_way.set()

    def run(self) -> None:
        names = {file.path: file.name for file in (*self.uploads, self.mask) if isinstance(file, Kept)}
        names[self.folder.path / "result"] = "the result"
        try:
            self._advance(0)
            self.stage = "reading"
            self.facts = self._restore(self.folder.made().path)
        except Exception as error:  # whatever went wrong, the page must hear of it
            self.error = in_users_terms(error, names)
        self._encoders = []
        self.out_of_the_way.set()
        if not self._cancelled:
            self.on_end(self)

    def _restore(self, folder: Path) -> Facts:
        photo, *references = self.uploads
        options = replace(self.options, ref=[upload.path for upload in references], match_map=self.makes_map)
        if self.mask:
            mask = self.mask if isinstance(self.mask, Kept) else corrected(photo, self.mask, self.folder, self.options)
            options = replace(options, mask=mask.path)
        pipeline = Pipeline(options, [upload.name for upload in references])
        twin = f" ({self.twin})" if self.twin > 1 else ""
        name = plan.output_name(Path(photo.name), "", extension_for(options.format))
        name = saved_name(name, f"{self.tags}_{pipeline.default_suffix}{twin}")
        output = Kept.named(self.folder, "result", name).path
        decoded = pipeline.read(
            plan.Job(photo.path, output, photo.name, folder / "map.png" if self.makes_map else None)
        )
        if not isinstance(decoded, Decoded):
            raise InputError(decoded.cause)
        self._advance(0)
        height, width, _ = decoded.picture.pixels.shape
        if self.crop:
            outcome, (rows, columns) = self._previewed(pipeline, decoded, self.crop)
        else:
            outcome, rows, columns = self._saved(pipeline, decoded), slice(0, height), slice(0, width)
        region = columns.start, rows.start, columns.stop - columns.start, rows.stop - rows.start
        return Facts(
            name, output.stat().st_size, decoded.encoding.size, region, pipeline.scale, outcome.model, outcome.notes,
            outcome.matched, outcome.helped, outcome.helped_by,
        )  # fmt: skip

    def _previewed(self, pipeline: Pipeline, decoded: Decoded, crop: Spot | View) -> tuple[Outcome, Place]:
        photo, path, output = decoded.photo, decoded.job.input, decoded.job.output
        work = pipeline.restorer.start(path, photo, self._advance)
        part = crop.part(photo.pixels.shape[0], photo.pixels.shape[1], work.restoration.tiling)
        write_photo(output.with_name("before.tif"), replace(photo, pixels=photo.pixels[part]), Encoding(strip=True))
        write_photo(output, replace(photo, pixels=previewed(work, part)), replace(decoded.encoding, size=None))
        return work.reported(Outcome(input=path, status="done", model=pipeline.model_name, notes=decoded.notes)), part

    def _saved(self, pipeline: Pipeline, decoded: Decoded) -> Outcome:
        work = pipeline.restore(decoded, self._advance)
        self.stage, self._encoders = "saving", work.encoders if isinstance(work, Spooled) else []
        if self._cancelled:
            self.cancel()
        outcome = pipeline.write(work)
        if outcome.cause:
            raise InputError(outcome.cause)
        return outcome

    def _advance(self, share: float) -> None:
        if self._cancelled:
            raise _Cancelled
        self.progress = min(1.0, self.progress + share)
        self.stage = "matching" if len(self.uploads) > 1 and self.progress < MATCHING - 1e-6 else "restoring"


class Jobs:
    """Previews have a lane of their own. In each lane, the next job starts as soon as one is cancelled."""

    def __init__(self) -> None:
        self._lanes = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._workers = ThreadPoolExecutor(len(self._lanes) + _MOST_STOPPING)
        self._all: weakref.WeakSet[Job] = weakref.WeakSet()

    def start(self, job: Job) -> None:
        self._all.add(job)
        self._lanes[job.crop is not None].submit(self._take_turn, weakref.ref(job))  # waiting keeps no files alive

    def close(self) -> None:
        for job in list(self._all):
            job.cancel()
        for pool in (*self._lanes, self._workers):
            pool.shutdown()

    def _take_turn(self, waiting: "weakref.ref[Job]") -> None:
        if (job := waiting()) and not job.out_of_the_way.is_set():
            self._workers.submit(job.run)
            job.out_of_the_way.wait()
