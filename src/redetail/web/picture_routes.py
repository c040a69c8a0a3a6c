"""The page's pictures and downloads."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.responses import FileResponse, StreamingResponse

from redetail.web.album import Album
from redetail.web.job_routes import download_of
from redetail.web.masks import found_dust
from redetail.web.pictures import WHOLE, Pictures, frames_of
from redetail.web.uploads import Kept
from redetail.web.zipped import zipped

Offset = Annotated[int, Query(ge=0)]
Length = Annotated[int, Query(ge=1)]
Kind = Literal["original", "dust", "result", "map"]

_UNCHANGING = {"Cache-Control": "private, max-age=86400, immutable"}


def picture_routes(album: Album, pictures: Pictures) -> APIRouter:
    router = APIRouter(prefix="/api/photos", include_in_schema=False)

    def finished(id: str) -> Kept:
        with album.lock:
            for entry, result in album.listing.results():
                if result.id == id and result.facts:
                    return result.facts.kept_in(album.library.folder(entry.id, id))
            for job in (preview.job for preview in album.previews.values()):
                if job.id == id and job.facts:
                    return job.facts.kept_in(job.folder)
        raise HTTPException(404, "That result is no longer there; run the photo again.")

    def arrived(id: str) -> Kept:
        with album.lock:
            if (file := album.listing.files.get(id)) and file.size:
                return album.library.upload(file)
        raise HTTPException(404, "That picture is no longer there.")

    def source(kind: Kind, id: str) -> Kept:
        if kind == "dust":
            return found_dust(arrived(id), album.menus.options(None).device)
        if kind == "map":
            return finished(id).beside("map.png")
        return arrived(id) if kind == "original" else finished(id)

    @router.get("/results.zip")
    def download_all() -> StreamingResponse:
        with album.lock:
            current = [(entry, entry.current) for entry in album.listing.entries.values()]
            done = [r.facts.kept_in(album.library.folder(entry.id, r.id)) for entry, r in current if r and r.facts]
        attachment = {"Content-Disposition": 'attachment; filename="redetail.zip"'}
        return StreamingResponse(zipped(done), headers=attachment, media_type="application/zip")

    @router.get("/results/{id}")
    def download(id: str) -> FileResponse:
        return download_of(finished(id))

    @router.get("/thumbnails/{id}")
    def thumbnail(id: str) -> Response:
        return Response(arrived(id).beside("thumbnail.png").path.read_bytes(), 200, _UNCHANGING, "image/png")

    @router.get("/frames/{kind}/{id}")
    def frames(kind: Kind, id: str) -> list[dict[str, Any]]:
        return frames_of(source(kind, id))

    @router.get("/pictures/{kind}/{id}")
    def picture(
        kind: Kind,
        id: str,
        side: Annotated[int, Query(ge=1, le=8192)],
        frame: Offset = 0,
        left: Offset = 0,
        top: Offset = 0,
        width: Length = WHOLE[2],
        height: Length = WHOLE[3],
    ) -> Response:
        """A region in the picture's own pixels, reduced to `side` if it is larger."""
        png = pictures.png(source(kind, id), side, frame, (left, top, width, height))
        return Response(
            png, 200, {} if kind == "dust" else _UNCHANGING, "image/png"
        )  # a later release finds other dust

    return router
