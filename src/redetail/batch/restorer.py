"""A call's model and references, at work on one picture. Of all the steps, only this needs torch."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from redetail.align.reference import Reference
from redetail.batch.choose import Choice, check_scale, companions
from redetail.batch.mending import mended
from redetail.batch.options import Options
from redetail.batch.origin import file_digest
from redetail.batch.outcome import Outcome
from redetail.batch.plan import identity
from redetail.batch.scene import Scene
from redetail.errors import InputError
from redetail.imaging.picture import Picture, Pixels
from redetail.imaging.read import read_picture
from redetail.ops.pixels import to_pixels
from redetail.restore.guides import Matched
from redetail.restore.model import Loader, Model, check_references, start
from redetail.restore.restoration import Restoration
from redetail.restore.tiles import Place
from redetail.weights.locate import locate


class Restorer:
    """Making one checks that the model, the device, the references and the mask suit the call."""

    def __init__(self, options: Options, references: Sequence[Path] = (), names: Sequence[str] = ()) -> None:
        """`names` are what the user calls the references, if not by their paths."""
        self._options, self._choice = options, Choice.of(options)
        if isinstance(options.model, str | os.PathLike | None):
            loader = Loader(options.device, options.precision, options.engine, options.guards)
            self.model = loader.open(self._choice.location, self._choice.scale, options.group_size)
            self._notes = list(filter(None, [self.model.assumed, *loader.notes]))
        else:
            self.model, self._notes = options.model, []
        check_scale(self.model.name, self.model.scale, options)
        check_references(self.model, len(references))
        self._painted = read_picture(Path(options.mask), options.max_pixels).pixels if options.mask else None

        self._references, problems = [], []
        for path, name in zip(references, names or map(str, references), strict=True):
            read = partial(_reference_at, path, options)
            try:
                self._references.append(Reference(read(), name, read))
            except InputError as error:
                problems.append(f"the reference {error}".replace(str(path), name))
        if problems and not self._references:
            raise InputError(problems[0])
        self._notes += [f"warning: {problem}" for problem in problems]
        named = set(map(Path, options.ref))
        self._in_folders = {identity(path): str(path) for path in references if path not in named}

    def digests(self) -> list[str]:
        """Of its weights, and of those that work beside it."""
        model, config, location = self.model, self.model.network.config, self._choice.location
        calls_blender = bool(self._references) and model.scale > 1 and not config.needs_reference
        beside = companions(model.card, model.scale, config.kind == "blender", calls_blender)
        own = file_digest(locate(location)) if location else _digest_of_loaded(model)
        return [own, *(file_digest(locate(name)) for name in beside)]

    def start(
        self, picture: Picture, advance: Callable[[float], None] = lambda share: None, scene: Scene | None = None,
        path: Path | None = None,
    ) -> "Work":  # fmt: skip
        """A photo at a `path` in its own burst's folder is not one of its references."""
        own = path and self._in_folders.get(identity(path))
        references = [reference for reference in self._references if reference.name != own] or self._references
        options = self._options
        picture = _with_alpha_as_told(picture, options)
        if options.wrap and not any(picture.wraps):  # a sphere's top and bottom never meet
            picture = replace(picture, wraps=(True, True))
        if scene:
            scene.move_on(picture)
        picture, dust = self.mended(picture, scene)
        restoration = start(self.model, picture, options.tile, references, advance, strength=options.strength)
        restoration.notes[:0] = self._notes
        return Work(picture, restoration, dust, scene)

    def mended(self, picture: Picture, scene: Scene | None = None) -> tuple[Picture, Pixels | None]:
        device = next(self.model.network.parameters()).device
        return mended(picture, self._options.dust, self._painted, self._options.unfade, device, scene)


@dataclass(frozen=True)
class Work:
    picture: Picture  # as the model gets it
    restoration: Restoration
    dust: Pixels | None  # true where it was filled in
    scene: Scene | None

    def strips(self, part: Place | None = None) -> Iterator[Pixels]:
        if self.scene and not part:
            return self.scene.steadied(self.restoration.strips)
        return self.restoration.strips(part)

    def reported(self, outcome: Outcome) -> Outcome:
        """With what is known once the strips are done. The shares are those of a file's first picture."""
        assistance, (width, height) = self.restoration.assistance, self.picture.size
        notes = tuple(dict.fromkeys([*outcome.notes, *self.picture.notes, *self.restoration.notes]))
        outcome = replace(outcome, notes=notes, pictures=outcome.pictures + 1)
        if not assistance.references or outcome.pictures > 1:
            return outcome
        shares = zip(assistance.references, assistance.shares(), strict=True)
        return replace(
            outcome,
            matched=round(assistance.guide.matches.share, 3) if isinstance(assistance.guide, Matched) else None,
            helped=round(assistance.share(height, width), 3),
            helped_by=tuple((reference.name, round(share, 3)) for reference, share in shares),
        )

    def help_map(self) -> Picture:
        width, height = self.picture.size
        return Picture(to_pixels(self.restoration.assistance.help_map(height, width)))

    def dust_map(self) -> Picture:
        assert self.dust is not None
        return Picture(self.dust[..., None] * np.uint8(255))


def _digest_of_loaded(model: Model) -> str:
    """As it is now, since its owner may have trained it further."""
    digest = hashlib.sha256(repr((model.network.config, model.card.guards)).encode())
    for tensor in model.network.state_dict().values():
        digest.update(tensor.float().cpu().numpy().tobytes())
    return digest.hexdigest()[:16]


def _reference_at(path: Path, options: Options) -> Picture:
    return _with_alpha_as_told(read_picture(path, options.max_pixels), options)


def _with_alpha_as_told(picture: Picture, options: Options) -> Picture:
    return replace(picture, alpha="data") if options.alpha == "data" else picture
