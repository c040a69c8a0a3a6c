"""Restores uploads one at a time, by the same code as the command's. Both sets of routes use it."""

import gc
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
from redetail.batch.pipeline import Pipeline
from redetail.batch.preview import previewed
from redetail.batch.spooling import Decoded, Spooled
from redetail.errors import InputError
from redetail.imaging.read import open_reel
from redetail.imaging.write import Encoding, write_picture
from redetail.restore.model import MATCHING
from redetail.web.crops import Spot, View
from redetail.web.masks import Stroke, corrected
from redetail.web.names import Id, new_id, saved_name
from redetail.web.pictures import Region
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
    region: Region  # of the photo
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
        self._saving: Spooled | None = None

    @property
    def active(self) -> bool:
        return not self.facts and not self.error

    def status(self) -> dict[str, Any]:
        return status_of(self.id, self.facts, self.error, self.stage, self.progress)

    def cancel(self) -> None:
        self._cancelled = True
        if saving := self._saving:
            saving.cancel()
        self.out_of_the_way.set()

    def run(self) -> None:
        names = {file.path: file.name for file in (*self.uploads, self.mask) if isinstance(file, Kept)}
        names[self.folder.path / "result"] = "the result"
        try:
            self._advance(0)
            self.stage = "reading"
            facts = self._restore()
            self.facts = replace(facts, notes=tuple(in_users_terms(note, names) for note in facts.notes))
        except Exception as error:  # whatever went wrong, the page must hear of it
            self.error = in_users_terms(error, names)
        self._saving = None
        if self.error and not self.crop:
            gc.collect()  # an error from the encoder's thread is a cycle, which would keep our folders on disk
        self.out_of_the_way.set()
        if not self._cancelled:
            self.on_end(self)

    def _restore(self) -> Facts:
        (photo, *references), folder = self.uploads, self.folder.made()
        options = replace(self.options, ref=[file.path for file in references], match_map=self.makes_map)
        pipeline = Pipeline(replace(options, mask=self._mask_file()), [file.name for file in references])
        twin = f" ({self.twin})" if self.twin > 1 else ""
        name = plan.output_name(Path(photo.name), "", extension_for(options.format))
        output = Kept.named(folder, "result", saved_name(name, f"{self.tags}_{pipeline.default_suffix}{twin}"))
        match_map = output.beside("map.png").path if self.makes_map else None
        decoded = pipeline.read(plan.Job(photo.path, output.path, photo.name, match_map))
        if not isinstance(decoded, Decoded):
            raise InputError(decoded.cause)
        self._advance(0)
        if self.crop:
            return self._previewed(pipeline, decoded, self.crop, output)
        return _facts(output, self._saved(pipeline, decoded), decoded, pipeline.scale, (0, 0, *decoded.picture.size))

    def _mask_file(self) -> Path | None:
        """A preview takes the dust that was found before, since finding it again would take most of its time."""
        if isinstance(self.mask, Kept):
            return self.mask.path
        if self.mask or (self.crop and self.options.dust and len(open_reel(self.uploads[0].path)) == 1):
            return corrected(self.uploads[0], self.mask, self.folder, self.options.device)
        return None

    def _previewed(self, pipeline: Pipeline, decoded: Decoded, crop: Spot | View, output: Kept) -> Facts:
        """The page's is saved in the result's format, so that it shows what that format loses."""
        frame = min(crop.frame, len(decoded.reel) - 1)
        work = pipeline.start(decoded, frame, self._advance)
        rows, columns = part = crop.part(*decoded.reel.sizes[frame], work.restoration.tiling)
        if isinstance(crop, Spot):
            before = replace(decoded.picture, pixels=decoded.picture.pixels[part])
            write_picture(output.beside("before.tif").path, before, Encoding(strip=True))
        if isinstance(crop, Spot) or not decoded.format.takes("still"):
            output = Kept.named(output.folder, "result", "preview.tif")
        write_picture(output.path, replace(work.picture, pixels=previewed(work, part)), decoded.encoding)
        outcome = Outcome(input=decoded.job.input, status="done", model=pipeline.model_name, notes=decoded.notes)
        region = columns.start, rows.start, columns.stop - columns.start, rows.stop - rows.start
        return _facts(output, work.reported(outcome), decoded, pipeline.scale, region)

    def _saved(self, pipeline: Pipeline, decoded: Decoded) -> Outcome:
        work = pipeline.restore(decoded, self._advance)
        self.stage, self._saving = "saving", work if isinstance(work, Spooled) else None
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


def _facts(file: Kept, outcome: Outcome, decoded: Decoded, scale: int, region: Region) -> Facts:
    return Facts(
        file.name, file.path.stat().st_size, decoded.size, region, scale, outcome.model, outcome.notes,
        outcome.matched, outcome.helped, outcome.helped_by,
    )  # fmt: skip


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
