"""The routes for programs: one upload, one job."""

import threading
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, File, Form, HTTPException, Response, UploadFile
from fastapi.responses import FileResponse

from redetail.web.album import MOST_REFERENCES
from redetail.web.jobs import Crop, Queue, WebJob
from redetail.web.offer import Offer
from redetail.web.pictures import Pictures
from redetail.web.uploads import new_id, store

MOST_WAITING = 4
MOST_KEPT = 8  # finished jobs; older ones are deleted
PREVIEW_SIDE = 160
LONGEST_SHOWN = 6000

Share = Annotated[float, Form(ge=0, le=1)]


def job_routes(jobs: dict[str, WebJob], folder: Path, offer: Offer, queue: Queue, pictures: Pictures) -> APIRouter:
    router, adding = APIRouter(prefix="/api/jobs"), threading.Lock()

    def find(id: str) -> WebJob:
        if job := jobs.get(id):
            return job
        raise HTTPException(404, "There is no such job; it may have been cancelled or cleared away.")

    def discard(id: str) -> None:
        if job := jobs.pop(id, None):
            job.discard()

    @router.post("", status_code=202)
    def add_job(
        photo: UploadFile,
        ref: Annotated[list[UploadFile], File(max_length=MOST_REFERENCES, default_factory=list)],
        task: Annotated[Literal["upscale", "denoise", "dejpeg"], Form()] = "upscale",
        model: Annotated[str | None, Form()] = None,
        scale: Annotated[int | None, Form()] = None,
        strength: Share = 1.0,
        format: Annotated[str | None, Form()] = None,
        preview: Annotated[bool, Form()] = False,
        x: Share = 0.5,
        y: Share = 0.5,
    ) -> dict[str, Any]:
        """Queue a photo. With `preview`, only a small crop around (x, y) is restored."""
        options = offer.options(model, task=task, scale=scale, strength=strength, format=format)
        with adding:
            finished = [id for id, job in list(jobs.items()) if not job.active]
            if len(jobs) - len(finished) >= MOST_WAITING:
                raise HTTPException(429, f"{MOST_WAITING} jobs are waiting already; try again when one has ended.")
            for old in finished[: 1 - MOST_KEPT]:
                discard(old)
            id, crop = new_id(), Crop(x, y, PREVIEW_SIDE) if preview else None
            own, *references = (store(file, folder / id) for file in (photo, *ref))
            job = jobs[id] = WebJob(id, folder / id, own, tuple(references), options, crop)
        queue.add(job)
        return job.status()

    @router.get("/{id}")
    def job_status(id: str) -> dict[str, Any]:
        """How far a job has come."""
        return find(id).status()

    @router.delete("/{id}", status_code=204)
    def remove_job(id: str) -> None:
        """Cancel a job and delete its files."""
        discard(find(id).id)

    @router.get("/{id}/{picture}")
    def job_picture(id: str, picture: Literal["before", "after", "result"]) -> Response:
        """`result` is the file that the command would write; the others are PNGs to look at."""
        job = find(id)
        if job.state != "done":
            raise HTTPException(409, "The job has no result yet.")
        if picture == "result":
            return FileResponse(job.files["result"], filename=job.facts["name"] or "preview.tif")
        path = job.files["before" if picture == "before" else "result"]
        return Response(pictures.png(path, LONGEST_SHOWN), media_type="image/png")

    return router
