"""The page's commands. Each answers with the album's whole state."""

import threading
from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, Header, UploadFile
from pydantic import BaseModel, Field

from redetail.errors import InputError
from redetail.imaging.read import read_picture
from redetail.web.album import Album, File
from redetail.web.jobs import Crop, Jobs
from redetail.web.menus import Menus
from redetail.web.names import shown_name
from redetail.web.order import Settings
from redetail.web.pictures import THUMBNAIL_SIDE, png_of
from redetail.web.uploads import MOST_PIXELS, in_users_terms, store

State = dict[str, Any]
Text = Annotated[str, Body(embed=True, max_length=500)]
Ids = Annotated[list[str], Body(embed=True)]
Share = Annotated[float, Body(ge=0, le=1)]
Window = Annotated[str, Header(alias="X-Window", max_length=64)]

_MOST_LISTED = 100  # references of one photo


class Chosen(BaseModel):
    """A file that the user has chosen. The page gives it its id."""

    id: Annotated[str, Field(pattern=r"^\w{8,64}$")]
    name: str
    bytes: int
    settings: Settings = Settings()

    def file(self) -> File:
        return File(self.id, shown_name(self.name), self.bytes)


def album_routes(album: Album, menus: Menus, jobs: Jobs) -> APIRouter:
    # The page ships with the server, so these are no promise to other programs.
    router, decoding = APIRouter(prefix="/api/photos", include_in_schema=False), threading.Lock()

    def answering(window: Window = "") -> Callable[[], State]:
        return lambda: album.state(window)

    Answer = Annotated[Callable[[], State], Depends(answering)]

    @router.get("/menus")
    def page_menus() -> dict[str, Any]:
        return menus.for_page() | {"defaults": Settings().model_dump()}

    @router.get("")
    def state(answer: Answer) -> State:
        with album.lock:
            return answer()

    @router.post("/add")
    def add(files: Annotated[list[Chosen], Body(embed=True)], answer: Answer) -> State:
        with album.lock:
            album.add([(chosen.file(), chosen.settings) for chosen in files])
            return answer()

    @router.post("/add-references")
    def add_references(ids: Ids, files: list[Chosen], answer: Answer) -> State:
        with album.lock:
            for entry in album.among(ids):
                known = {file.id for file in entry.references}
                entry.references += [chosen.file() for chosen in files if chosen.id not in known]
                del entry.references[_MOST_LISTED:]
            return answer()

    @router.post("/files/{id}")
    def receive(id: str, photo: UploadFile, answer: Answer) -> State:
        with album.lock:
            file = album.file(id)
        if file and not file.upload:
            upload = store(photo, file.name, jobs.workspace)
            try:
                with decoding:
                    decoded = read_picture(upload.path, MOST_PIXELS)
                    file.thumbnail = png_of(decoded, THUMBNAIL_SIDE, jobs.workspace)
                file.size, file.upload, file.error = (decoded.pixels.shape[1], len(decoded.pixels)), upload, None
            except InputError as error:
                file.error = in_users_terms(error, {upload.path: upload.name})
        with album.lock:
            album.start_what_is_ready(album.entries)
            return answer()

    @router.post("/give-up")
    def give_up(id: Text, error: Text, answer: Answer) -> State:
        with album.lock:
            if (file := album.file(id)) and not file.upload:
                file.error = error
                album.start_what_is_ready(album.entries)
            return answer()

    @router.post("/change")
    def change(ids: Ids, settings: Settings, answer: Answer) -> State:
        with album.lock:
            for entry in album.among(ids):
                entry.settings = entry.settings.model_copy(update=settings.model_dump(exclude_unset=True))
            return answer()

    @router.post("/run")
    def run(ids: Ids, answer: Answer) -> State:
        with album.lock:
            for entry in album.among(ids):
                album.run(entry)
            return answer()

    @router.post("/cancel")
    def cancel(ids: Ids, answer: Answer, only: Text = "") -> State:
        with album.lock:
            for entry in reversed(album.among(ids)):  # the last first, so that none starts meanwhile
                album.cancel(entry, only)
            return answer()

    @router.post("/preview")
    def preview(
        ids: Ids, x: Share, y: Share, side: Annotated[int, Body(ge=0, le=512)], answer: Answer, window: Window = ""
    ) -> State:
        with album.lock:
            for entry in album.among(ids)[:1]:
                album.preview(entry, window, Crop(x, y, side or None))
            return answer()

    @router.post("/remove")
    def remove(ids: Ids, answer: Answer) -> State:
        with album.lock:
            album.remove(ids)
            return answer()

    @router.post("/undo")
    def undo(id: Text, answer: Answer) -> State:
        with album.lock:
            album.undo(id)
            return answer()

    return router
