"""A call's model and references, at work on one photo. Of all the steps, only this needs torch."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from redetail.align.reference import Reference
from redetail.batch.choose import Choice, check_scale, companions
from redetail.batch.options import Options
from redetail.batch.origin import file_digest
from redetail.batch.outcome import Outcome
from redetail.errors import InputError
from redetail.imaging.picture import Picture
from redetail.imaging.read import read_picture
from redetail.ops.pixels import Pixels, to_pixels
from redetail.restore.guides import Matched
from redetail.restore.model import Loader, Model, check_references, start
from redetail.restore.restoration import Restoration
from redetail.restore.tiles import Place
from redetail.weights.locate import locate


class Restorer:
    """Making one checks that the model, the device and the references suit the call."""

    def __init__(self, options: Options, references: Sequence[Path] = (), names: Sequence[str] = ()) -> None:
        """`names` are what the user calls the references, if not by their paths."""
        self._options, choice = options, Choice.of(options)
        loader = Loader(options.device, options.precision, options.engine, options.guards)
        is_named = isinstance(options.model, str | os.PathLike | None)
        self.model = loader.open(choice.location, choice.scale, options.group_size) if is_named else options.model
        self._location = choice.location
        check_scale(self.model.name, self.model.scale, options)
        check_references(self.model, len(references))
        self._notes = list(filter(None, [self.model.assumed, *loader.notes]))

        self._references, problems = [], []
        for path, name in zip(references, names or map(str, references), strict=True):
            read = partial(_pixels_of, path, options.max_pixels)
            try:
                self._references.append(Reference(read(), name, read))
            except InputError as error:
                problems.append(f"the reference {error}".replace(str(path), name))
        if problems and not self._references:
            raise InputError(problems[0])
        self._notes += [f"warning: {problem}" for problem in problems]

    def digests(self) -> list[str]:
        """Of its weights, and of those that work beside it."""
        model, config = self.model, self.model.network.config
        calls_blender = bool(self._references) and model.scale > 1 and not config.needs_reference
        beside = companions(model.card, model.scale, config.kind == "blender", calls_blender)
        own = file_digest(locate(self._location)) if self._location else _digest_of_loaded(model)
        return [own, *(file_digest(locate(name)) for name in beside)]

    def start(self, photo: Picture, advance: Callable[[float], None] = lambda share: None) -> "Work":
        options, picture = self._options, replace(photo, alpha=self._options.alpha)
        restoration = start(
            self.model, picture, options.tile, self._references, advance, strength=options.strength, wrap=options.wrap
        )
        restoration.notes[:0] = self._notes
        return Work(restoration)


@dataclass(frozen=True)
class Work:
    restoration: Restoration

    def strips(self, part: Place | None = None) -> Iterator[Pixels]:
        return self.restoration.strips(part)

    def reported(self, outcome: Outcome) -> Outcome:
        """With what is known once the strips are done."""
        assistance = self.restoration.assistance
        outcome = replace(outcome, notes=(*outcome.notes, *self.restoration.notes))
        if not assistance.references:
            return outcome
        shares = zip(assistance.references, assistance.shares(), strict=True)
        return replace(
            outcome,
            matched=round(assistance.guide.matches.share, 3) if isinstance(assistance.guide, Matched) else None,
            helped=round(assistance.share(*self.restoration.pixels.shape[:2]), 3),
            helped_by=tuple((reference.name, round(share, 3)) for reference, share in shares),
        )

    def help_map(self) -> Picture:
        return Picture(to_pixels(self.restoration.assistance.help_map(*self.restoration.pixels.shape[:2])))


def _digest_of_loaded(model: Model) -> str:
    """As it is now, since its owner may have trained it further."""
    digest = hashlib.sha256(repr((model.network.config, model.card.guards)).encode())
    for tensor in model.network.state_dict().values():
        digest.update(tensor.float().cpu().numpy().tobytes())
    return digest.hexdigest()[:16]


def _pixels_of(path: Path, max_pixels: int) -> Pixels:
    return read_picture(path, max_pixels).pixels
