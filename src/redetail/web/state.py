"""All that the page draws, as one answer."""

import itertools
from typing import Any

from redetail.batch.options import sizing_of
from redetail.web.album import Album, Preview
from redetail.web.jobs import status_of
from redetail.web.listing import Entry, File, Result
from redetail.web.names import new_id
from redetail.web.order import Order

State = dict[str, Any]

_SERVER, _MOMENTS = new_id(), itertools.count()


def state_of(album: Album, window: str) -> State:
    """Of two answers from one `server`, `moment` tells the later."""
    with album.lock:
        listing, library, preview = album.listing, album.library, album.previews.get(window)
        entries, used = list(listing.entries.values()), library.bytes_of(listing.with_removed())
        undos = [{"id": gone.id, "label": gone.label, "seconds": gone.seconds_left} for gone in listing.removals]
        return {
            "server": _SERVER,
            "moment": next(_MOMENTS),
            "removals": [undo for undo in undos if undo["seconds"] > 0],  # type: ignore[operator]
            "disk": {
                "used": used,
                "removed": used - library.bytes_of(entries) if undos else 0,
                "isFull": library.is_full,
            },
            "photos": [_photo(album, entry, preview) for entry in entries],
        }


def _photo(album: Album, entry: Entry, preview: Preview | None) -> State:
    files, present, problem = album.listing.files, entry.order, album.problem(entry)

    def made_with(order: Order) -> State:
        extras = {"references": [files[id].name for id in order.references], "strokes": len(order.strokes)}
        return {"settings": vars(order.settings) | extras, "current": order == present}

    def status(result: Result) -> State:
        job = album.running.get(result.id)
        own = status_of(result.id, result.facts, result.error, *((job.stage, job.progress) if job else ()))
        return own | {"number": result.number} | made_with(result.order)

    def previewed(preview: Preview) -> State:
        return preview.job.status() | made_with(preview.order) | {"frame": preview.frame}

    return _file(files[entry.id]) | {
        "twin": entry.twin,
        "settings": vars(entry.settings),
        "problem": problem,
        "plan": None if problem else _plan(album, files[entry.id], present),
        "references": [_file(files[id]) for id in entry.references],
        "strokes": [vars(stroke) for stroke in entry.strokes],
        "results": list(map(status, entry.results)),
        "preview": previewed(preview) if preview and preview.photo == entry.id else None,
    }


def _file(file: File) -> State:
    width, height = file.size or (0, 0)
    return vars(file) | {"arrived": bool(file.size), "width": width, "height": height}


def _plan(album: Album, photo: File, order: Order) -> State | None:
    sizing = sizing_of(order.options(album.menus))
    return photo.size and {"size": sizing.final(photo.size, order.settings.scale), "dpi": sizing.dpi}
