"""A photo's way through the steps. Here `Options` is taken apart, and each step is given the values that it needs.

`read`, `restore` and `write` may each run on a thread of their own. A file that is settled on the way becomes an
`Outcome`, which the later ones pass on.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from redetail.align.reference import Reference
from redetail.batch.choose import Models
from redetail.batch.commit import check_replaceable, commit, is_up_to_date, protect_inputs
from redetail.batch.old_stamps import old_settings_digest
from redetail.batch.options import Options, extension_for
from redetail.batch.origin import Settings, file_digest, stamp_for, with_likeness
from redetail.batch.outcome import Outcome
from redetail.batch.plan import Job, photos_in, plan
from redetail.batch.sizes import check_resampling, final_size
from redetail.errors import InputError, first_line
from redetail.files import clear_leftovers, drafting
from redetail.imaging.formats import output_format
from redetail.imaging.jpeg import read_tables
from redetail.imaging.photo import Header, Photo
from redetail.imaging.read import open_photo, read_photo
from redetail.imaging.stamp import Stamp
from redetail.imaging.write import DEFAULT_QUALITY, Encoder, Encoding, check_fits, naming_write_failures
from redetail.ops.pixels import Pixels, to_pixels
from redetail.restore.guides import Matched
from redetail.restore.model import Model, load, start_run, tiling_of

_FAILURES = (InputError, OSError, MemoryError)  # of one file; the others go on


@dataclass(frozen=True)
class Decoded:
    job: Job
    photo: Photo
    model: str
    encoding: Encoding
    stamp: Stamp
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Spooled:
    job: Job
    outcome: Outcome
    stamp: Stamp
    drafts: dict[Path, Encoder]  # in the order of committing; the photo is last, since it marks the job as done
    claims: ExitStack  # keeps other runs away from the drafts


class Pipeline:
    """Making one checks the whole call, so that a mistake shows before any file is touched."""

    def __init__(self, options: Options) -> None:
        self._options = options
        tile = tiling_of(options.tile).size
        self._reference_paths = [path for given in options.ref for path in photos_in(Path(given))]
        self.models = Models(
            loader_for(options), options.task, options.model, options.scale, options.outscale, len(options.ref)
        )
        read = partial(_read_reference, max_pixels=options.max_pixels)
        self._references = [Reference(read(path), partial(read, path)) for path in self._reference_paths]
        self._settings: Settings = {
            "weights": self.models.digest,
            "references": [file_digest(path) for path in self._reference_paths],
            **{name: getattr(options, name) for name in ("group_size", "precision", "match_map", "strip", "wrap")},
            "tile": None if options.tile is None else tile,
            "strength": None if options.strength == 1 else float(options.strength),
        }

    @property
    def default_suffix(self) -> str:
        options = self._options
        if options.task != "upscale":
            return {"denoise": "denoised", "dejpeg": "dejpeg"}[options.task]
        return "upscaled" if options.width or options.height else f"x{options.outscale or self.models.scale:g}"

    def plan(self, inputs: Sequence[Path], output: Path | None) -> tuple[list[Job], list[Outcome]]:
        """The jobs, and the outcomes of the files that need none."""
        options = self._options
        suffix = options.suffix if options.suffix is not None else "" if output else self.default_suffix
        planned = plan(inputs, output, suffix, extension_for(options.format), options.match_map)
        sources = [*(job.input for job in planned.jobs), *self._reference_paths]
        protect_inputs(planned.jobs, sources, planned.residents, options.overwrite)
        return planned.jobs, planned.settled

    def run(self, job: Job) -> Outcome:
        return self.write(self.restore(self.read(job), lambda share: None))

    def read(self, job: Job, dry_run: bool = False) -> Decoded | Outcome:
        try:
            return self._read(job, dry_run)
        except _FAILURES as error:
            return _failed(job, error)

    def restore(self, work: Decoded | Outcome, advance: Callable[[float], None]) -> Spooled | Outcome:
        if isinstance(work, Outcome):
            return work
        with ExitStack() as claims:
            try:
                with naming_write_failures(work.job.output):
                    return self._restore(work, advance, claims)
            except _FAILURES as error:
                return _failed(work.job, error)

    def write(self, work: Spooled | Outcome) -> Outcome:
        if isinstance(work, Outcome):
            return work
        with work.claims:  # outside the `try`, whose error keeps a file mapped, and Windows deletes no mapped file
            try:
                for draft, encoder in work.drafts.items():
                    with naming_write_failures(encoder.path):
                        encoder.encode(draft)
                        commit(draft, encoder.path, work.stamp, self._options.overwrite)
            except _FAILURES as error:
                return _failed(work.job, error)
        notes = [note for encoder in work.drafts.values() for note in encoder.notes]
        return replace(work.outcome, notes=(*work.outcome.notes, *notes))

    def _read(self, job: Job, dry_run: bool) -> Decoded | Outcome:
        options = self._options
        header = open_photo(job.input, options.max_pixels)
        encoding = self._encoding(header, job.output)
        format = output_format(job.output.suffix).name
        settings = {**self._settings, "size": encoding.size, "format": format, "quality": encoding.quality}
        stamp = stamp_for(job.name, job.input, job.output, settings)
        occupied = [] if options.overwrite else [path for path in job.targets if os.path.lexists(path)]
        outcome = Outcome(input=job.input, output=job.output, status="planned", model=self.models.label)
        if dry_run and not occupied:
            return outcome
        old_settings = old_settings_digest(settings, options.model, options.task, self.models.scale, header.lossy)
        if occupied and is_up_to_date(job.output, stamp, old_settings):
            for path in () if dry_run else job.targets:
                clear_leftovers(path)
            return replace(outcome, status="skipped")

        photo = header.decode()
        stamp = with_likeness(stamp, photo, options.strip)
        notes = list(dict.fromkeys(filter(None, (check_replaceable(path, stamp) for path in occupied))))
        if dry_run:
            return replace(outcome, notes=tuple(notes))
        if not header.format.longest_side and job.output.suffix == ".png" and not options.format:
            notes.append(f"redetail does not write {header.format.name}, so it became PNG")
        return Decoded(job, photo, self.models.choose(photo), encoding, stamp, (*notes, *photo.notes))

    def _encoding(self, header: Header, output: Path) -> Encoding:
        options, scale, size = self._options, self.models.scale, (header.width, header.height)
        final = final_size(size, scale, options.outscale, (options.width, options.height))
        check_resampling(header.path, size, scale, final, options.max_pixels)
        check_fits(output, *final)
        return Encoding(options.quality or (DEFAULT_QUALITY if header.lossy else None), options.strip, final)

    def _restore(self, work: Decoded, advance: Callable[[float], None], claims: ExitStack) -> Spooled | Outcome:
        options, job, model, stamp = self._options, work.job, self.models.get(work.model), work.stamp
        outcome = Outcome(input=job.input, output=job.output, status="done", model=model.name)
        draft = claims.enter_context(drafting(job.output))
        if not options.overwrite and is_up_to_date(job.output, stamp, None):  # by a run that we waited for
            return replace(outcome, status="skipped")

        tables = read_tables(job.input) if model.task == "dejpeg" else None
        pixels, strength, wrap = work.photo.pixels, options.strength, options.wrap
        run = start_run(
            model, pixels, options.tile, self._references, advance, strength=strength, wrap=wrap, jpeg=tables
        )
        drafts = {draft: Encoder(job.output, work.photo, replace(work.encoding, stamp=stamp))}
        drafts[draft].spool(run.strips())
        outcome = replace(outcome, notes=tuple(filter(None, (model.assumed, *work.notes, *run.notes))))
        if isinstance(run.guide, Matched):
            outcome = replace(outcome, matched=round(run.guide.matches.share, 3))
            if job.match_map:
                picture = Photo(to_pixels(run.guide.taken))
                encoder = Encoder(job.match_map, picture, Encoding(stamp=stamp))
                drafts = {claims.enter_context(drafting(job.match_map)): encoder} | drafts
                encoder.spool([picture.pixels])
        return Spooled(job, outcome, stamp, drafts, claims.pop_all())


def loader_for(options: Options) -> Callable[[str], Model]:
    return partial(
        load, device=options.device, precision=options.precision, engine=options.engine, group_size=options.group_size
    )


def _read_reference(path: Path, max_pixels: int) -> Pixels:
    try:
        return read_photo(path, max_pixels).pixels
    except InputError as error:
        raise InputError(f"the reference {error}") from error


def _failed(job: Job, error: Exception) -> Outcome:
    """Each cause starts with the name of a file."""
    cause = str(error) if isinstance(error, InputError) else first_line(error)
    named = cause.startswith(tuple(f"{path}: " for path in (job.input, *job.targets)))
    return Outcome(input=job.input, status="failed", cause=cause if named else f"{job.input}: {cause}")
