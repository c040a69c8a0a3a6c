"""The routes for programs: one upload, one job."""

import threading
from typing import Annotated, Any, Literal

from fastapi import APIRouter, File, Form, HTTPException, Response, UploadFile
from fastapi.responses import FileResponse
from starlette.background import BackgroundTask

from redetail.web.crops import Spot
from redetail.web.jobs import Job, Jobs
from redetail.web.library import Library
from redetail.web.menus import Menus
from redetail.web.names import shown_name
from redetail.web.order import MOST_REFERENCES, TaskName
from redetail.web.pictures import Pictures
from redetail.web.uploads import Kept, store

MOST_WAITING = 4
MOST_KEPT = 8  # finished jobs; older ones are deleted
LONGEST_SHOWN = 6000

Share = Annotated[float, Form(ge=0, le=1)]
Text = Annotated[str | None, Form()]
Switch = Annotated[bool, Form()]


def download_of(file: Kept) -> FileResponse:
    """It refers to the file until it has been sent, so that it stays."""
    return FileResponse(file.path, filename=file.name, background=BackgroundTask(lambda: file))


def job_routes(jobs: Jobs, library: Library, menus: Menus, pictures: Pictures) -> APIRouter:
    router, adding, known = APIRouter(prefix="/api/jobs"), threading.Lock(), dict[str, Job]()

    def find(id: str) -> Job:
        if job := known.get(id):
            return job
        raise HTTPException(404, "There is no such job; it may have been cancelled or cleared away.")

    def stored(file: UploadFile) -> Kept:
        name = (file.filename or "").replace("%22", '"')  # as a form spells a quotation mark
        return store(file.file, shown_name(name), library.scratch())

    @router.post("", status_code=202)
    def add_job(
        photo: UploadFile,
        ref: Annotated[list[UploadFile], File(max_length=MOST_REFERENCES, default_factory=list)],
        task: Annotated[TaskName, Form()] = "upscale",
        model: Text = None,
        scale: Annotated[int | None, Form()] = None,
        strength: Share = 1.0,
        format: Text = None,
        width: Text = None,
        height: Text = None,
        paper: Text = None,
        dpi: Annotated[float | None, Form()] = None,
        fast: Switch = False,
        dust: Switch = False,
        unfade: Switch = False,
        mask: UploadFile | None = None,
        preview: Switch = False,
        x: Share = 0.5,
        y: Share = 0.5,
    ) -> dict[str, Any]:
        """Queue a photo. With `preview`, only a small crop around (x, y) is restored."""
        options = menus.options(
            model, task=task, scale=scale, strength=strength, format=None if preview else format, width=width,
            height=height, paper=paper, dpi=dpi, fast=fast, dust=dust or bool(mask), unfade=unfade,
        )  # fmt: skip
        with adding:
            finished = [id for id, other in list(known.items()) if not other.active]
            if len(known) - len(finished) >= MOST_WAITING:
                raise HTTPException(429, f"{MOST_WAITING} jobs are waiting already; try again when one has ended.")
            for old in finished[: 1 - MOST_KEPT]:
                known.pop(old, None)
            uploads, crop = tuple(map(stored, (photo, *ref))), Spot(x, y) if preview else None
            job = Job(options, uploads, uploads[0].folder.inner("result"), crop, stored(mask) if mask else ())
            jobs.start(job)
            known[job.id] = job
        return job.status()

    @router.get("/{id}")
    def job_status(id: str) -> dict[str, Any]:
        """How far a job has come."""
        return find(id).status()

    @router.delete("/{id}", status_code=204)
    def remove_job(id: str) -> None:
        """Cancel a job and delete its files."""
        find(id).cancel()
        known.pop(id, None)

    @router.get("/{id}/{picture}")
    def job_picture(id: str, picture: Literal["before", "after", "result"]) -> Response:
        """`result` is the file that the command would write; the others are PNGs to look at."""
        job = find(id)
        if not job.facts:
            raise HTTPException(409, "The job has no result yet.")
        result = job.facts.kept_in(job.folder)
        if picture == "result":
            return download_of(result)
        before = result.beside("before.tif") if job.crop else job.uploads[0]
        return Response(pictures.png(before if picture == "before" else result, LONGEST_SHOWN), media_type="image/png")

    return router
