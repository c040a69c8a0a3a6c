"""Puts the server together, and turns every refusal into a sentence."""

import errno
import mimetypes
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from redetail import __version__
from redetail.batch.options import Options
from redetail.errors import InputError, UsageError, first_line
from redetail.tasks import TASKS
from redetail.web.album import Album
from redetail.web.album_routes import album_routes
from redetail.web.guard import LOOPBACK_NAMES, guard
from redetail.web.job_routes import job_routes
from redetail.web.jobs import Jobs
from redetail.web.library import Library
from redetail.web.menus import Menus
from redetail.web.order import MOST_REFERENCES
from redetail.web.picture_routes import picture_routes
from redetail.web.pictures import Pictures

PAGE = Path(__file__).with_name("page")

_RULES = {
    "photo": "Send the photo as a file, in the field photo.",
    "ref": f"Send references as files, {MOST_REFERENCES} at most.",
    "task": f"The task must be one of {', '.join(TASKS)}.",
    "scale": "The scale must be a whole number, such as 2, 3 or 4.",
    "strength": "The strength must be a number from 0 to 1.",
    "dpi": "The dpi must be a number, such as 300.",
    "mask": "Send the mask as a file.",
    **{name: f"{name.title()} must be true or false." for name in ("preview", "fast", "dust", "unfade")},
    **dict.fromkeys("xy", "The place of a preview, x and y, must be numbers from 0 to 1."),
}


@contextmanager
def open_app(
    library: Library, options: Options, extra_models: Sequence[str] = (), extra_hosts: Sequence[str] = ()
) -> Iterator[FastAPI]:
    """Entering it takes up the library's unfinished jobs, and leaving it stops all work."""
    menus = Menus(options, extra_models)
    # FastAPI's own documentation pages load scripts from the network.
    app = FastAPI(title="redetail", version=__version__, docs_url=None, redoc_url=None)
    app.middleware("http")(guard({*LOOPBACK_NAMES, *(host.lower() for host in extra_hosts)}))
    for kind in (RequestValidationError, UsageError, InputError, OSError, 400):
        app.add_exception_handler(kind, _refusal)
    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say otherwise
    app.mount("/page", StaticFiles(directory=PAGE))

    @app.get("/", include_in_schema=False)
    def page() -> FileResponse:
        return FileResponse(PAGE / "index.html")

    @app.get("/api/models")
    def models() -> list[dict[str, object]]:
        """The models that a job may name."""
        return list(menus.models.values())

    with closing(Jobs()) as jobs, closing(Album(library, menus, jobs)) as album:
        pictures = Pictures()
        app.include_router(job_routes(jobs, library, menus, pictures))
        app.include_router(album_routes(album))
        app.include_router(picture_routes(album, pictures))
        yield app


def _refusal(request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, RequestValidationError):
        field = next((part for part in reversed(error.errors()[0]["loc"][1:]) if isinstance(part, str)), "the request")
        return JSONResponse({"detail": _RULES.get(field, f"The server does not understand {field}.")}, 422)
    if isinstance(error, HTTPException):  # a large upload waits on disk, so a full one looks like a broken form
        error = error.__cause__ if isinstance(error.__cause__, OSError) else UsageError(error.detail)
    if isinstance(error, UsageError):
        return JSONResponse({"detail": str(error)}, 400)
    is_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
    cause = "The disk is full; remove some photos or results" if is_full else first_line(error)
    return JSONResponse({"detail": f"The server could not do that. {cause}."}, 507)
