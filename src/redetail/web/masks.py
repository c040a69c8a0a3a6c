"""The dust of a photo: what redetail finds, as the user's brush has corrected it."""

import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from PIL import Image, ImageDraw
from pydantic import Field

from redetail.batch.options import Options
from redetail.batch.restorer import Restorer
from redetail.files import atomic
from redetail.imaging.read import read_picture
from redetail.web.names import Id
from redetail.web.uploads import Folder, Kept

MOST_STROKES = 1000
FOUND = ".dust.png"  # beside the upload

_Coordinate = Annotated[float, Field(ge=-1e6, le=1e6)]
_finding = threading.Lock()


@dataclass(frozen=True)
class Stroke:
    """In the photo's pixels, where the middle of the first is (0.5, 0.5)."""

    id: Id
    erases: bool
    width: Annotated[float, Field(gt=0, le=20_000)]
    points: Annotated[tuple[tuple[_Coordinate, _Coordinate], ...], Field(min_length=1, max_length=500)]


def found_dust(photo: Kept, device: str) -> Kept:
    """A picture that is white where `--dust` would fill. It is looked for only once."""
    found = photo.beside(FOUND)
    with _finding:
        if not found.path.exists():
            _, dust = Restorer(Options(dust=True, device=device)).mended(read_picture(photo.path))
            assert dust is not None
            with atomic(found.path) as draft:
                Image.fromarray(dust).save(draft, "PNG")
    return found


def corrected(photo: Kept, strokes: tuple[Stroke, ...], folder: Folder, device: str) -> Path:
    with Image.open(found_dust(photo, device).path) as found:
        mask = found.convert("L")
    pen = ImageDraw.Draw(mask)
    for stroke in strokes:
        ink, points = 0 if stroke.erases else 255, [(int(x), int(y)) for x, y in stroke.points]
        pen.line(points, ink, round(stroke.width))
        for point in points:
            pen.circle(point, (stroke.width - 1) / 2, ink)
    mask.save(folder.path / "mask.png")
    return folder.path / "mask.png"
