"""Takes each picture of a file through the model and into an encoder, where it waits to be finished."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from redetail.batch.origin import Origin
from redetail.batch.outcome import Outcome
from redetail.batch.plan import Job
from redetail.batch.relay import Relay
from redetail.batch.scene import Scene
from redetail.files import drafting
from redetail.imaging.formats import Format
from redetail.imaging.picture import Picture, Size
from redetail.imaging.read import Reel
from redetail.imaging.stamp import Stamp
from redetail.imaging.write import Encoder, Encoding

if TYPE_CHECKING:
    from redetail.batch.restorer import Restorer

Advance = Callable[[float], None]  # hears each finished share of a file
OnPicture = Callable[[int, int | None], None] | None


@dataclass(frozen=True)
class Decoded:
    job: Job
    reel: Reel
    picture: Picture  # the first
    rest: Iterator[Picture]
    sizes: list[Size]  # of each result
    left_out: list[bool]  # whether each picture goes through as it is
    format: Format
    encoding: Encoding
    origin: Origin
    stamp: Stamp
    notes: tuple[str, ...]

    @property
    def size(self) -> Size:
        return self.sizes[0]


@dataclass(frozen=True)
class Spooled:
    job: Job
    outcome: Outcome
    stamp: Stamp
    encoders: list[Encoder]  # in the order of committing; the photo is last, since it marks the job as done
    claims: ExitStack  # keeps other runs away from the drafts

    def cancel(self) -> None:
        for encoder in self.encoders:
            encoder.cancel()


def spool(
    decoded: Decoded, restorer: "Restorer", draft: Path, claims: ExitStack, advance: Advance, on_picture: OnPicture,
    scene: Scene | None,
) -> Spooled:  # fmt: skip
    """It takes over the `claims`, if it ends well."""
    job, count, maps = decoded.job, len(decoded.reel), []
    outcome = Outcome(input=job.input, output=job.output, status="done", model=restorer.model.name, notes=decoded.notes)
    encoder = claims.enter_context(Encoder(job.output, draft, decoded.encoding, decoded.reel, decoded.format))
    with Relay() as relay:
        for index, picture in enumerate(chain([decoded.picture], decoded.rest)):
            if on_picture:
                on_picture(index + 1, count)
            with _share(advance, 1 / count) as advance_picture:
                if decoded.left_out[index]:
                    relay.feed(partial(encoder.add_unchanged, picture), [picture.pixels])
                    continue
                work = restorer.start(picture, advance_picture, scene, job.input)
                relay.feed(partial(encoder.add, work.picture, size=decoded.sizes[index]), work.strips())
            outcome = work.reported(outcome)
            if outcome.pictures == 1:
                drawings = (job.match_map, work.help_map), (job.dust_map, work.dust_map)
                maps = [_spooled_map(path, draw(), decoded.stamp, claims) for path, draw in drawings if path]
    return Spooled(job, outcome, decoded.stamp, [*maps, encoder], claims.pop_all())


def _spooled_map(path: Path, picture: Picture, stamp: Stamp, claims: ExitStack) -> Encoder:
    draft = claims.enter_context(drafting(path))
    encoder = claims.enter_context(Encoder(path, draft, Encoding(stamp=replace(stamp, aid=True))))
    encoder.add(picture, [picture.pixels])
    return encoder


@contextmanager
def _share(advance: Advance, whole: float) -> Iterator[Advance]:
    """Of one picture among a file's. It counts in full at the end, though a still frame takes no work."""
    left = 1.0

    def advance_part(share: float) -> None:
        nonlocal left
        left -= share
        advance(share * whole)

    yield advance_part
    if left > 1e-6:
        advance_part(left)
