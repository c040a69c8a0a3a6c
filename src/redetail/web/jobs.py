"""The queue of uploaded photos. One is worked on at a time, by the same code as the command's."""

import secrets
import shutil
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import BinaryIO, Literal

from redetail.batch.options import Options, extension_for
from redetail.batch.outcome import Outcome
from redetail.batch.pipeline import Pipeline
from redetail.batch.plan import Job, output_name
from redetail.errors import InputError, RedetailError, first_line
from redetail.imaging.formats import CAMERA_RAW
from redetail.imaging.photo import Photo
from redetail.imaging.read import read_photo
from redetail.imaging.write import Encoding, write_photo

MOST_WAITING = 4
MOST_KEPT = 8  # finished jobs; older ones are deleted
PREVIEW_SIDE = 160
LONGEST_SHOWN = 6000  # browsers refuse far larger pictures; the download is never reduced

Upload = tuple[str, BinaryIO]  # the user's name for it, which is only ever text, and its bytes


class QueueFull(Exception):
    pass


class _Cancelled(Exception):
    pass


@dataclass
class WebJob:
    id: str
    folder: Path
    names: dict[Path, str]  # the user's name for each upload, the photo first
    options: Options
    preview_at: tuple[float, float] | None  # a crop's middle, as shares of the width and height
    state: Literal["queued", "running", "done", "failed"] = "queued"
    progress: float = 0.0
    error: str | None = None
    outcome: Outcome | None = None
    download_name: str | None = None
    cancelled: threading.Event = field(default_factory=threading.Event)


class Queue:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._jobs: dict[str, WebJob] = {}
        self._lock = threading.Lock()
        self._worker = ThreadPoolExecutor(1)

    def get(self, id: str) -> WebJob | None:
        return self._jobs.get(id)

    def add(self, uploads: list[Upload], options: Options, preview_at: tuple[float, float] | None) -> WebJob:
        id = secrets.token_hex(16)
        folder = self._folder / id
        names = {
            folder / f"upload-{number}{_known_suffix(name)}": _base_name(name)
            for number, (name, _) in enumerate(uploads)
        }
        job = WebJob(id, folder, names, replace(options, ref=list(names)[1:]), preview_at)
        with self._lock:
            finished = [other.id for other in self._jobs.values() if other.state in ("done", "failed")]
            if len(self._jobs) - len(finished) >= MOST_WAITING:
                raise QueueFull
            self._jobs[id] = job
        for old in finished[: 1 - MOST_KEPT]:
            self.remove(old)
        try:
            folder.mkdir()
            for path, (_, content) in zip(names, uploads, strict=True):
                with path.open("wb") as file:
                    shutil.copyfileobj(content, file)
        except OSError:
            self.remove(id)
            raise
        self._worker.submit(self._run, job)
        return job

    def remove(self, id: str) -> None:
        """Cancel a job, and delete its files as soon as it no longer runs."""
        with self._lock:
            if job := self._jobs.pop(id, None):
                job.cancelled.set()
                if job.state != "running":
                    shutil.rmtree(job.folder, ignore_errors=True)

    def close(self) -> None:
        for id in list(self._jobs):
            self.remove(id)
        self._worker.shutdown()

    def _run(self, job: WebJob) -> None:
        def advance(share: float) -> None:
            if job.cancelled.is_set():
                raise _Cancelled
            job.progress = min(1.0, job.progress + share)

        with self._lock:
            if job.cancelled.is_set():
                return
            job.state = "running"
        try:
            _restore(job, advance)
        except Exception as error:  # whatever went wrong, the page must hear of it
            job.error = str(error) if isinstance(error, RedetailError) else first_line(error)
            for path, name in job.names.items():
                job.error = job.error.replace(str(path), name)
            job.error = job.error.replace(str(job.folder / "result"), "the result")
        with self._lock:
            job.state = "failed" if job.error else "done"
            if job.cancelled.is_set():
                shutil.rmtree(job.folder, ignore_errors=True)


def _restore(job: WebJob, advance: Callable[[float], None]) -> None:
    (source, name), *_ = job.names.items()
    pipeline = Pipeline(job.options)
    download_name = output_name(Path(name), pipeline.default_suffix, extension_for(job.options.format))
    result = job.folder / f"result{'.tif' if job.preview_at else Path(download_name).suffix}"
    decoded = pipeline.read(Job(source, result, name))
    if isinstance(decoded, Outcome):
        raise InputError(decoded.cause)
    if job.preview_at:  # only now, so that the crop gets the model that the whole photo would
        decoded = replace(decoded, photo=_crop(decoded.photo, *job.preview_at), encoding=Encoding())
    outcome = pipeline.write(pipeline.restore(decoded, advance))
    if outcome.cause:
        raise InputError(outcome.cause)
    _save_for_browser(decoded.photo, job.folder / "before.png")
    _save_for_browser(read_photo(result, job.options.max_pixels * pipeline.models.scale**2), job.folder / "after.png")
    job.outcome, job.download_name = outcome, None if job.preview_at else download_name


def _crop(photo: Photo, x: float, y: float) -> Photo:
    height, width, _ = photo.pixels.shape
    # On the 16-pixel grid, so that JPEG's blocks lie where they do in the whole.
    top, left = (
        max(0, min(size - PREVIEW_SIDE, round(share * size) - PREVIEW_SIDE // 2)) // 16 * 16
        for share, size in ((y, height), (x, width))
    )
    return replace(photo, pixels=photo.pixels[top : top + PREVIEW_SIDE, left : left + PREVIEW_SIDE])


def _save_for_browser(photo: Photo, path: Path) -> None:
    height, width, _ = photo.pixels.shape
    factor = min(1, LONGEST_SHOWN / max(height, width))
    write_photo(path, photo, Encoding(strip=True, size=(max(1, round(width * factor)), max(1, round(height * factor)))))


def _base_name(name: str) -> str:
    printable = "".join(character for character in name if character.isprintable())
    return PurePosixPath(printable.replace("\\", "/")).name[-200:] or "photo"


def _known_suffix(name: str) -> str:
    """Only a raw file's suffix matters, since it is refused by that."""
    suffix = Path(_base_name(name)).suffix.lower()
    return suffix if suffix in CAMERA_RAW else ""
