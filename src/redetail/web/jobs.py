"""Restores uploads one at a time, by the same code as the command's. Both sets of routes use it."""

import threading
import weakref
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

from redetail.batch import plan
from redetail.batch.options import Options, extension_for
from redetail.batch.outcome import Outcome
from redetail.batch.pipeline import Decoded, Pipeline, Spooled
from redetail.batch.preview import part_around, previewed
from redetail.errors import InputError
from redetail.imaging.write import Encoder, Encoding, write_picture
from redetail.restore.model import MATCHING
from redetail.restore.tiles import GRID, Place, Tiling
from redetail.web.names import saved_name
from redetail.web.uploads import Folder, Upload, in_users_terms, new_id

_MOST_STOPPING = 2  # cancelled jobs that have yet to notice


class _Cancelled(Exception):
    pass


@dataclass(frozen=True)
class Crop:
    """The part to preview."""

    x: float  # its middle, as shares of the photo's width and height
    y: float
    side: int | None  # None is as much as one tile gives

    def part(self, height: int, width: int, tiling: Tiling) -> Place:
        """On the grid, so that a JPEG of it has its blocks where the whole has them."""
        if self.side:
            return part_around(self.x * width, self.y * height, self.side, height, width, GRID)

        def inside_tile(middle: float, length: int) -> slice:
            start, end = next(cut for cut in pairwise(tiling.cuts(length)) if cut[1] >= middle)
            margin = GRID if end - start > 4 * GRID else 0
            return slice(start and start + margin, end if end == length else end - margin)

        return inside_tile(self.y * height, height), inside_tile(self.x * width, width)


@dataclass(eq=False)
class Job:
    options: Options
    crop: Crop | None = None
    tags: str = ""  # what sets its name apart from those of the photo's other results
    makes_map: bool = False
    id: str = field(default_factory=new_id)
    uploads: tuple[Upload, ...] = ()  # the photo and its references, once they are all there

    state: Literal["queued", "running", "done", "failed"] = "queued"
    stage: Literal["waiting", "reading", "matching", "restoring", "saving"] = "waiting"
    progress: float = 0.0
    error: str | None = None
    files: dict[str, Path] = field(default_factory=dict)  # once done: "before", "result", and perhaps "map"
    facts: dict[str, Any] = field(default_factory=dict)  # of the result

    def __post_init__(self) -> None:
        self.out_of_the_way = threading.Event()  # it has ended, or was cancelled
        self._cancelled = False
        self._encoders: list[Encoder] = []

    @property
    def active(self) -> bool:
        return self.state in ("queued", "running")

    def status(self) -> dict[str, Any]:
        status = {"id": self.id, "state": self.state, "stage": self.stage, "progress": round(self.progress, 4)}
        return status | {"error": self.error} | (self.facts if self.state == "done" else {})

    def cancel(self) -> None:
        self._cancelled = True
        for encoder in self._encoders:
            encoder.cancel()
        self.out_of_the_way.set()

    def run(self) -> None:
        names = {upload.path: upload.name for upload in self.uploads}
        self.state, self.stage = "running", "reading"
        try:
            self._advance(0)
            self._folder = Folder(self.uploads[0].folder.path)  # so that the stamp is the one that the command gives
            names[self._folder.path / "result"] = "the result"
            self._restore(self._folder.path)
        except Exception as error:  # whatever went wrong, the page must hear of it
            self.error = in_users_terms(error, names)
        self.state, self._encoders = "failed" if self.error else "done", []
        self.out_of_the_way.set()

    def _restore(self, folder: Path) -> None:
        photo, *references = self.uploads
        options = replace(self.options, ref=[upload.path for upload in references], match_map=self.makes_map)
        pipeline = Pipeline(options, [upload.name for upload in references])
        name = plan.output_name(Path(photo.name), "", extension_for(options.format))
        files = {"before": photo.path, "result": folder / f"result{Path(name).suffix}"}
        if options.match_map:
            files["map"] = folder / "map.png"
        decoded = pipeline.read(plan.Job(photo.path, files["result"], photo.name, files.get("map")))
        if not isinstance(decoded, Decoded):
            raise InputError(decoded.cause)
        self._advance(0)
        height, width, _ = decoded.picture.pixels.shape
        if self.crop:
            files["before"] = folder / "before.tif"
            outcome, (rows, columns) = self._previewed(pipeline, decoded, self.crop, files)
        else:
            outcome, rows, columns = self._saved(pipeline, decoded), slice(0, height), slice(0, width)
        self.files = files
        self.facts = {
            "model": outcome.model, "notes": outcome.notes, "matched": outcome.matched, "helped": outcome.helped,
            "helped_by": outcome.helped_by, "bytes": files["result"].stat().st_size, "scale": pipeline.scale,
            "name": None if self.crop else saved_name(name, f"{self.tags}_{pipeline.default_suffix}"),
            "region": (columns.start, rows.start, columns.stop - columns.start, rows.stop - rows.start),
            "size": decoded.size,
        }  # fmt: skip

    def _previewed(
        self, pipeline: Pipeline, decoded: Decoded, crop: Crop, files: dict[str, Path]
    ) -> tuple[Outcome, Place]:
        photo, path = decoded.picture, decoded.job.input
        work = pipeline.restorer.start(photo, self._advance)
        part = crop.part(photo.pixels.shape[0], photo.pixels.shape[1], work.restoration.tiling)
        write_picture(files["before"], replace(photo, pixels=photo.pixels[part]), Encoding(strip=True))
        write_picture(files["result"], replace(photo, pixels=previewed(work, part)), decoded.encoding)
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

    def __init__(self, workspace: Path) -> None:
        self.workspace = workspace
        self._lanes = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._workers = ThreadPoolExecutor(len(self._lanes) + _MOST_STOPPING)
        self._all: weakref.WeakSet[Job] = weakref.WeakSet()

    def start(self, job: Job, uploads: Iterable[Upload]) -> None:
        job.uploads = tuple(uploads)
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
