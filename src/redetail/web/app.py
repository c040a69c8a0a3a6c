"""The routes. A request names models from a fixed list and jobs by id, and never a path."""

import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import FastAPI, File, Form, HTTPException, UploadFile
from fastapi.responses import FileResponse

from redetail import __version__
from redetail.batch.options import Options
from redetail.errors import UsageError
from redetail.restore.model import load
from redetail.web.guard import LOOPBACK_NAMES, guard
from redetail.web.jobs import MOST_WAITING, Queue, QueueFull, WebJob
from redetail.weights.catalogue import catalogue

MOST_PIXELS = 64_000_000  # the page holds a whole result in memory, unlike the command
MOST_REFERENCES = 8

Share = Annotated[float, Form(ge=0, le=1)]


def create_app(options: Options, extra_models: Sequence[str] = (), extra_hosts: Sequence[str] = ()) -> FastAPI:
    offered = {
        entry.name: {"name": entry.name, "task": entry.card.task, "scale": entry.scale, "about": entry.card.about}
        for entry in catalogue().values()
        if not entry.url
    }
    locations = {name: name for name in offered}
    for location in extra_models:
        extra = load(location, "cpu")
        name = extra.name if locations.get(extra.name, location) == location else f"{extra.name} ({len(offered)})"
        offered[name] = {"name": name, "task": extra.task, "scale": extra.scale, "about": ""}
        locations[name] = location

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with tempfile.TemporaryDirectory(prefix="redetail-") as folder:
            app.state.queue = Queue(Path(folder))
            try:
                yield
            finally:
                app.state.queue.close()

    # FastAPI's own documentation pages load scripts from the network.
    app = FastAPI(title="redetail", version=__version__, lifespan=lifespan, docs_url=None, redoc_url=None)
    app.middleware("http")(guard({*LOOPBACK_NAMES, *(host.lower() for host in extra_hosts)}))

    def find(id: str) -> WebJob:
        job: WebJob | None = app.state.queue.get(id)
        if job is None:
            raise HTTPException(404, "There is no such job; it may have been cancelled or cleared away.")
        return job

    @app.get("/", include_in_schema=False)
    def page() -> FileResponse:
        return FileResponse(Path(__file__).with_name("index.html"))

    @app.get("/api/models")
    def models() -> list[dict[str, object]]:
        """The models that a job may name."""
        return list(offered.values())

    @app.post("/api/jobs", status_code=202)
    def add_job(
        photo: UploadFile,
        ref: Annotated[list[UploadFile], File(max_length=MOST_REFERENCES, default_factory=list)],
        task: Annotated[Literal["upscale", "denoise", "dejpeg"], Form()] = "upscale",
        model: Annotated[str | None, Form()] = None,
        scale: Annotated[int | None, Form()] = None,
        preview: Annotated[bool, Form()] = False,
        x: Share = 0.5,
        y: Share = 0.5,
    ) -> dict[str, Any]:
        """Queue a photo. With `preview`, only a small crop around (x, y) is restored."""
        if model and model not in locations:
            raise HTTPException(400, "That model is not on offer; see /api/models.")
        try:
            asked = replace(options, task=task, model=locations.get(model or ""), scale=scale, max_pixels=MOST_PIXELS)
            uploads = [(upload.filename or "", upload.file) for upload in (photo, *ref)]
            return _status(app.state.queue.add(uploads, asked, (x, y) if preview else None))
        except UsageError as error:
            raise HTTPException(400, str(error)) from error
        except QueueFull as error:
            raise HTTPException(
                429, f"{MOST_WAITING} jobs are waiting already; try again when one has ended."
            ) from error

    @app.get("/api/jobs/{id}")
    def job_status(id: str) -> dict[str, Any]:
        """How far a job has come."""
        return _status(find(id))

    @app.delete("/api/jobs/{id}", status_code=204)
    def remove_job(id: str) -> None:
        """Cancel a job and delete its files."""
        app.state.queue.remove(find(id).id)

    @app.get("/api/jobs/{id}/{picture}")
    def job_picture(id: str, picture: Literal["before", "after", "result"]) -> FileResponse:
        """`result` is the file that the command would write; the others are PNGs to look at."""
        job = find(id)
        if job.state != "done" or not job.outcome or not job.outcome.output:
            raise HTTPException(409, "The job has no result yet.")
        if picture == "result":
            return FileResponse(job.outcome.output, filename=job.download_name or "preview.tif")
        return FileResponse(job.folder / f"{picture}.png")

    return app


def _status(job: WebJob) -> dict[str, Any]:
    status: dict[str, Any] = {"id": job.id, "state": job.state, "progress": round(job.progress, 4), "error": job.error}
    if job.state == "done" and (outcome := job.outcome):
        status |= {
            "model": outcome.model,
            "notes": outcome.notes,
            "matched": outcome.matched,
            "name": job.download_name,
        }
    return status
