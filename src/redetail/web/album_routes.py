"""The page's commands. Each answers with the whole state."""

import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, Header, UploadFile
from pydantic import BaseModel, Field

from redetail.errors import InputError, require
from redetail.imaging.read import open_reel
from redetail.web.album import Album
from redetail.web.crops import View
from redetail.web.listing import MOST_PHOTOS, File
from redetail.web.masks import MOST_STROKES, Stroke
from redetail.web.names import Id, shown_name
from redetail.web.order import Settings
from redetail.web.pictures import THUMBNAIL_SIDE, png_of
from redetail.web.state import State, state_of
from redetail.web.uploads import MOST_PIXELS, in_users_terms, store

Text = Annotated[str, Body(embed=True, max_length=1000)]
Ids = Annotated[list[str], Body(embed=True)]
Window = Annotated[str, Header(alias="X-Window", max_length=64)]


class Chosen(BaseModel):
    """A file that the user has chosen. The page gives it its id."""

    id: Id
    name: str
    bytes: Annotated[int, Field(ge=0)]
    modified: int = 0
    settings: Settings = Settings()

    def file(self) -> File:
        return File(self.id, shown_name(self.name), self.bytes, self.modified)


def album_routes(album: Album) -> APIRouter:
    # The page ships with the server, so these are no promise to other programs.
    router, decoding = APIRouter(prefix="/api/photos", include_in_schema=False), threading.Lock()

    def answering(window: Window = "") -> Callable[[], State]:
        return lambda: state_of(album, window)

    Answer = Annotated[Callable[[], State], Depends(answering)]

    @router.get("/menus")
    def page_menus() -> dict[str, Any]:
        return album.menus.for_page() | {"defaults": Settings().model_dump(), "mostPhotos": MOST_PHOTOS}

    @router.get("")
    def state(answer: Answer) -> State:
        return answer()

    @router.post("/add")
    def add(files: Annotated[list[Chosen], Body(embed=True)], answer: Answer) -> State:
        with album.changing() as listing:
            for chosen in files:
                listing.add(chosen.file(), chosen.settings)
        return answer()

    @router.post("/add-references")
    def add_references(ids: Ids, files: list[Chosen], answer: Answer) -> State:
        with album.changing() as listing:
            for entry in listing.among(ids):
                listing.add_references(entry, [chosen.file() for chosen in files])
        return answer()

    @router.post("/files/{id}")
    def receive(id: str, photo: UploadFile, answer: Answer) -> State:
        if (file := album.listing.files.get(id)) and not file.size:
            upload = store(photo.file, file.name, album.library.scratch())
            try:
                with decoding:
                    reel = open_reel(upload.path, MOST_PIXELS)
                    upload.beside("thumbnail.png").path.write_bytes(png_of(reel.first(), THUMBNAIL_SIDE))
            except InputError as error:
                return give_up(id, in_users_terms(error, {upload.path: upload.name}), answer)
            length = upload.path.stat().st_size
            album.receive(upload, replace(file, bytes=length, size=reel.sizes[0], frames=len(reel), error=None))
        return answer()

    @router.post("/give-up")
    def give_up(id: Text, error: Text, answer: Answer) -> State:
        with album.changing(must_last=False) as listing:
            if (file := listing.files.get(id)) and not file.size:
                listing.settle(replace(file, error=error))
        return answer()

    @router.post("/change")
    def change(ids: Ids, settings: Settings, answer: Answer) -> State:
        with album.changing() as listing:
            for entry in listing.among(ids):
                changed = entry.settings.model_copy(update=settings.model_dump(exclude_unset=True))
                listing.edit(entry.id, settings=changed)
        return answer()

    @router.post("/paint")
    def paint(ids: Ids, stroke: Stroke, answer: Answer) -> State:
        with album.changing() as listing:
            for entry in listing.among(ids):
                strokes = tuple(dict.fromkeys((*entry.strokes, stroke)))
                require(len(strokes) <= MOST_STROKES, f"A photo takes at most {MOST_STROKES:,} strokes of the brush.")
                listing.edit(entry.id, strokes=strokes)
        return answer()

    @router.post("/unpaint")
    def unpaint(ids: Ids, id: Text, answer: Answer) -> State:
        with album.changing() as listing:
            for entry in listing.among(ids):
                listing.edit(entry.id, strokes=tuple(stroke for stroke in entry.strokes if stroke.id != id))
        return answer()

    @router.post("/run")
    def run(ids: Ids, answer: Answer) -> State:
        with album.changing() as listing:
            for entry in listing.among(ids):
                if not album.problem(entry):
                    listing.run(entry)
        return answer()

    @router.post("/cancel")
    def cancel(ids: Ids, answer: Answer, only: Text = "") -> State:
        with album.changing() as listing:
            for entry in listing.among(ids):
                listing.cancel(entry, only)
        return answer()

    @router.post("/preview")
    def preview(ids: Ids, view: View, answer: Answer, window: Window = "") -> State:
        with album.lock:
            for entry in album.listing.among(ids)[:1]:
                album.preview(entry, window, view)
        return answer()

    @router.post("/remove")
    def remove(ids: Ids, answer: Answer) -> State:
        with album.changing() as listing:
            listing.remove(ids)
        return answer()

    @router.post("/undo")
    def undo(id: Text, answer: Answer) -> State:
        with album.changing() as listing:
            listing.undo(id)
        return answer()

    @router.post("/forget")
    def forget(ids: Ids, answer: Answer) -> State:
        with album.changing(must_last=False) as listing:
            listing.forget(ids)
        return answer()

    return router
