"""The routes that the page uses. Each that changes the album answers with all of its state."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Form, HTTPException, Query, Response, UploadFile
from fastapi.responses import FileResponse, StreamingResponse

from redetail.errors import require
from redetail.web.album import MOST_REFERENCES, Album, Settings
from redetail.web.jobs import Crop, WebJob
from redetail.web.pictures import WHOLE, Pictures
from redetail.web.zipped import zipped

State = dict[str, Any]
Share = Annotated[float, Body(ge=0, le=1)]
Offset = Annotated[int, Query(ge=0)]
Length = Annotated[int, Query(ge=1)]
Side = Annotated[int, Query(ge=1, le=8192)]

_UNCHANGING = {"Cache-Control": "private, max-age=86400, immutable"}


def album_routes(album: Album, pictures: Pictures) -> APIRouter:
    # The page ships with the server, so these are no promise to other programs.
    router = APIRouter(prefix="/api/photos", include_in_schema=False)

    def finished(id: str, result: str) -> WebJob:
        with album.lock:
            entry = album.entry(id)
            jobs = [job for _, job in (*entry.results.values(), *filter(None, [entry.preview]))]
        if job := next((job for job in jobs if job.id == result and job.state == "done"), None):
            return job
        raise HTTPException(404, "That result is no longer there; run the photo again.")

    @router.get("")
    def state() -> State:
        with album.lock:
            return album.state()

    @router.post("")
    def add_photo(photo: UploadFile, like: Annotated[str, Form()] = "") -> State:
        folder = album.new_folder()
        picture = album.look_at(photo, folder)
        with album.lock:
            album.add(folder, picture, like)
            return album.state() | {"added": picture.upload.id}

    @router.patch("")
    def change_all(changes: Settings) -> State:
        with album.lock:
            for entry in album.entries.values():
                album.change(entry, changes)
            return album.state()

    @router.delete("")
    def remove_all() -> State:
        with album.lock:
            album.clear()
            return album.state()

    @router.post("/results")
    def run_all() -> State:
        with album.lock:
            for entry in album.entries.values():
                album.run(entry)
            return album.state()

    @router.delete("/unfinished")
    def cancel_all() -> State:
        with album.lock:
            for entry in reversed(album.entries.values()):  # the last first, so that none starts meanwhile
                for id in [id for id, (_, job) in entry.results.items() if job.active]:
                    album.remove_result(entry, id)
            return album.state()

    @router.get("/results.zip")
    def download_all() -> StreamingResponse:
        with album.lock:
            jobs = [job for entry in album.entries.values() if (job := entry.current) and job.state == "done"]
        parts: Iterator[bytes] = zipped([(job.facts["name"], job.files["result"]) for job in jobs])
        attachment = {"Content-Disposition": 'attachment; filename="redetail.zip"'}
        return StreamingResponse(parts, headers=attachment, media_type="application/zip")

    @router.patch("/{id}")
    def change(id: str, changes: Settings) -> State:
        with album.lock:
            album.change(album.entry(id), changes)
            return album.state()

    @router.delete("/{id}")
    def remove_photo(id: str) -> State:
        with album.lock:
            album.remove(id)
            return album.state()

    @router.post("/{id}/references")
    def add_reference(id: str, photo: UploadFile) -> State:
        entry = album.entry(id)
        require(len(entry.references) < MOST_REFERENCES, f"A photo takes at most {MOST_REFERENCES} references.")
        picture = album.look_at(photo, entry.folder)
        require(not picture.facts["error"], picture.facts["error"])
        with album.lock:
            entry.references.append(picture)
            return album.state() | {"added": picture.upload.id}

    @router.delete("/{id}/references/{reference}")
    def remove_reference(id: str, reference: str) -> State:
        with album.lock:
            entry = album.entry(id)  # the file stays, since a job may still need it
            entry.references = [picture for picture in entry.references if picture.upload.id != reference]
            return album.state()

    @router.post("/{id}/results")
    def run(id: str) -> State:
        with album.lock:
            album.run(album.entry(id))
            return album.state()

    @router.post("/{id}/preview")
    def preview(id: str, x: Share, y: Share, side: Annotated[int, Body(ge=32, le=512)]) -> State:
        with album.lock:
            album.preview(album.entry(id), Crop(x, y, side))
            return album.state()

    @router.delete("/{id}/results/{result}")
    def remove_result(id: str, result: str) -> State:
        with album.lock:
            album.remove_result(album.entry(id), result)
            return album.state()

    @router.get("/{id}/results/{result}")
    def download(id: str, result: str) -> FileResponse:
        job = finished(id, result)
        return FileResponse(job.files["result"], filename=job.facts["name"])

    @router.get("/{id}/thumbnails/{upload}")
    def thumbnail(id: str, upload: str) -> Response:
        entry = album.entry(id)
        for picture in (entry.photo, *entry.references):
            if picture.upload.id == upload and picture.thumbnail:
                return Response(picture.thumbnail, headers=_UNCHANGING, media_type="image/png")
        raise HTTPException(404, "That picture is no longer there.")

    @router.get("/{id}/pictures/{kind}")
    def picture(
        id: str,
        kind: Literal["original", "result", "map"],
        side: Side,
        result: str = "",
        left: Offset = 0,
        top: Offset = 0,
        width: Length = WHOLE[2],
        height: Length = WHOLE[3],
    ) -> Response:
        """A region in the picture's own pixels, reduced to `side` if it is larger."""
        path: Path | None = (
            album.entry(id).photo.upload.path if kind == "original" else finished(id, result).files.get(kind)
        )
        if path is None:
            raise HTTPException(404, "That result was made without a reference, so it has no map.")
        return Response(
            pictures.png(path, side, (left, top, width, height)), headers=_UNCHANGING, media_type="image/png"
        )

    return router
