"""The page's pictures and downloads."""

from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.responses import FileResponse, StreamingResponse

from redetail.web.album import Album, File
from redetail.web.job_routes import download_of
from redetail.web.jobs import Job
from redetail.web.pictures import WHOLE, Pictures
from redetail.web.zipped import zipped

Offset = Annotated[int, Query(ge=0)]
Length = Annotated[int, Query(ge=1)]

_UNCHANGING = {"Cache-Control": "private, max-age=86400, immutable"}


def picture_routes(album: Album, pictures: Pictures) -> APIRouter:
    router = APIRouter(prefix="/api/photos", include_in_schema=False)

    def finished(id: str) -> Job:
        with album.lock:
            results = [*(result for entry in album.entries for result in entry.results), *album.previews.values()]
        if job := next((result.job for result in results if result.job.id == id and result.job.state == "done"), None):
            return job
        raise HTTPException(404, "That result is no longer there; run the photo again.")

    def arrived(id: str) -> File:
        with album.lock:
            file = album.file(id)
        if file and file.upload:
            return file
        raise HTTPException(404, "That picture is no longer there.")

    @router.get("/results.zip")
    def download_all() -> StreamingResponse:
        with album.lock:
            done = [result.job for entry in album.entries if (result := entry.current) and result.job.state == "done"]
        attachment = {"Content-Disposition": 'attachment; filename="redetail.zip"'}
        return StreamingResponse(zipped(done), headers=attachment, media_type="application/zip")

    @router.get("/results/{id}")
    def download(id: str) -> FileResponse:
        return download_of(finished(id))

    @router.get("/thumbnails/{id}")
    def thumbnail(id: str) -> Response:
        return Response(arrived(id).thumbnail, headers=_UNCHANGING, media_type="image/png")

    @router.get("/pictures/{kind}/{id}")
    def picture(
        kind: Literal["original", "result", "map"],
        id: str,
        side: Annotated[int, Query(ge=1, le=8192)],
        left: Offset = 0,
        top: Offset = 0,
        width: Length = WHOLE[2],
        height: Length = WHOLE[3],
    ) -> Response:
        """A region in the picture's own pixels, reduced to `side` if it is larger."""
        owner = arrived(id).upload if kind == "original" else finished(id)
        path = owner.files.get(kind) if isinstance(owner, Job) else owner and owner.path
        if not path:
            raise HTTPException(404, "That result was made without a reference, so it has no map.")
        png = pictures.png(path, side, (left, top, width, height))
        return Response(png, headers=_UNCHANGING, media_type="image/png")

    return router
