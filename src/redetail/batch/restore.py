"""A decoded photo through its model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from redetail.align.matches import Matches
from redetail.align.reference import Reference
from redetail.imaging.jpeg import JpegTables
from redetail.imaging.photo import Photo
from redetail.ops.pixels import Pixels
from redetail.restore.guides import Aligned, guide_for
from redetail.restore.model import Model, start_run


@dataclass(frozen=True)
class Restoration:
    strips: Iterator[Pixels]  # computed as they are taken
    notes: list[str]  # whole once the last strip has been taken
    matches: Matches | None


def restore(
    photo: Photo,
    model: Model,
    references: Sequence[Reference],
    advance: Callable[[float], None],
    *,
    tile: int | None,
    strength: float,
    wrap: bool,
    jpeg: JpegTables | None,
) -> Restoration:
    guide = guide_for(model.network, photo.pixels, references)
    run = start_run(model, photo.pixels, tile, guide, advance, strength=strength, wrap=wrap, jpeg=jpeg)
    return Restoration(run.strips(), run.notes, guide.matches if isinstance(guide, Aligned) else None)
