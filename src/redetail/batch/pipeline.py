"""A photo's way through the steps. Here `Options` is taken apart, and each step is given the values that it needs.

`read`, `restore` and `write` may each run on a thread of their own. A file that is settled on the way becomes an
`Outcome`, which the later ones pass on.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from redetail.batch.choose import Choice, check_scale
from redetail.batch.commit import check_replaceable, commit, copy_date, is_up_to_date, protect_inputs
from redetail.batch.options import Options, extension_for, sizing_of
from redetail.batch.origin import Settings, file_digest, given, shot_of, stamp_for, text_digest
from redetail.batch.outcome import Outcome
from redetail.batch.plan import Job, photos_in, plan
from redetail.batch.sizes import check_resampling
from redetail.errors import InputError, first_line
from redetail.files import clear_leftovers, drafting
from redetail.imaging.formats import format_of, output_format
from redetail.imaging.photo import Header, Photo
from redetail.imaging.read import open_photo
from redetail.imaging.savers import DEFAULT_QUALITY
from redetail.imaging.stamp import Stamp
from redetail.imaging.write import Encoder, Encoding, check_fits, naming_write_failures
from redetail.migrations.stamps import settings_text
from redetail.tasks import GENERAL_MODEL, TASKS

if TYPE_CHECKING:
    from redetail.batch.restorer import Restorer

_FAILURES = (InputError, OSError, MemoryError)  # of one file; the others go on


@dataclass(frozen=True)
class Decoded:
    job: Job
    photo: Photo
    encoding: Encoding
    stamp: Stamp
    notes: tuple[str, ...]

    @property
    def size(self) -> tuple[int, int] | None:
        return self.encoding.size


@dataclass(frozen=True)
class Spooled:
    job: Job
    outcome: Outcome
    stamp: Stamp
    drafts: dict[Path, Encoder]  # in the order of committing; the photo is last, since it marks the job as done
    claims: ExitStack  # keeps other runs away from the drafts

    def cancel(self) -> None:
        for encoder in self.drafts.values():
            encoder.cancel()


class Pipeline:
    """Making one checks the whole call, so that a mistake shows before any file is touched."""

    def __init__(self, options: Options, reference_names: Sequence[str] = ()) -> None:
        self._options, self._reference_names, choice = options, reference_names, Choice.of(options)
        self._sizing = sizing_of(options)
        self._reference_paths = [path for given in options.ref for path in photos_in(Path(given))]
        running = {options.device, options.precision, options.engine}
        if choice.is_known_to_fit and running == {"auto"} and not (options.ref or options.group_size):
            # Nothing else can be wrong, so a call that finds all done need not wait for torch.
            check_scale(choice.name, choice.scale, options)
            self.scale, weights = choice.scale, choice.digest(blends=False, calls_blender=False)
        else:
            self.scale, weights = self.restorer.model.scale, self.restorer.digest
        self.model_name = choice.name
        self._settings: Settings = {
            "weights": weights,
            "references": [file_digest(path) if path.is_file() else "" for path in self._reference_paths],
            **{
                name: getattr(options, name)
                for name in ("group_size", "precision", "match_map", "strip", "wrap", "tile")
            },
            "strength": None if options.strength == 1 else float(options.strength),
            "no_guards": not options.guards,
            "dpi": (dpi := self._sizing.dpi) and float(dpi),
            # A model with several scales gives one size in several ways.
            "scale": self.scale
            if choice.location == GENERAL_MODEL and (options.outscale or self._sizing.has_box)
            else None,
        }

    @cached_property
    def restorer(self) -> "Restorer":
        from redetail.batch.restorer import Restorer

        return Restorer(self._options, self._reference_paths, self._reference_names)

    @property
    def default_suffix(self) -> str:
        options, task = self._options, TASKS[self._options.task]
        return f"x{options.outscale or self.scale:g}" if task.enlarges and not self._sizing.has_box else task.suffix

    def plan(self, inputs: Sequence[Path], output: Path | None) -> tuple[list[Job], list[Outcome]]:
        """The jobs, and the outcomes of the files that need none."""
        options = self._options
        suffix = options.suffix if options.suffix is not None else "" if output else self.default_suffix
        planned = plan(inputs, output, suffix, extension_for(options.format), options.match_map)
        sources = [*(job.input for job in planned.jobs), *self._reference_paths]
        return protect_inputs(planned, sources, options.overwrite), planned.settled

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
                        if self._options.keep_dates:
                            copy_date(work.job.input, draft)
                        forced = self._options.overwrite and encoder.path not in work.job.doubtful
                        encoder.notes += commit(draft, encoder.path, work.stamp, forced)
            except _FAILURES as error:
                return _failed(work.job, error)
        notes = [note for encoder in work.drafts.values() for note in encoder.notes]
        return replace(work.outcome, notes=(*work.outcome.notes, *notes))

    def _read(self, job: Job, dry_run: bool) -> Decoded | Outcome:
        options = self._options
        header = open_photo(job.input, options.max_pixels, keep_highlights=True)
        encoding = self._encoding(header, job)
        format = output_format(job.output.suffix).name
        settings = {**self._settings, "size": encoding.size, "format": format, "quality": encoding.quality}
        stamp = stamp_for(job.name, job.input, job.output, settings)
        occupied = [] if options.overwrite else [path for path in job.targets if os.path.lexists(path)]
        outcome = Outcome(input=job.input, output=job.output, status="planned", model=self.model_name)
        if dry_run and not occupied:
            return outcome
        old = settings_text(given(settings), options.model, options.task, self.scale, header.lossy)
        if occupied and is_up_to_date(job.output, stamp, old and text_digest(old)):
            for path in () if dry_run else job.targets:
                clear_leftovers(path)
            if options.keep_dates and not dry_run:
                copy_date(job.input, job.output, if_unedited=True)
            return replace(outcome, status="skipped")

        photo = header.decode()
        # A time can be found again from its digest, so `strip` leaves that out too.
        stamp = replace(stamp, shot="" if options.strip else shot_of(photo))
        notes = list(dict.fromkeys(check_replaceable(path, stamp) for path in occupied))
        if dry_run:
            return replace(outcome, notes=tuple(notes))
        if not (own := format_of(job.input)).save and job.output.suffix == ".png" and not options.format:
            notes.append(f"redetail does not write {own.name}, so it became PNG")
        return Decoded(job, photo, encoding, stamp, (*notes, *photo.notes))

    def _encoding(self, header: Header, job: Job) -> Encoding:
        options, size = self._options, (header.width, header.height)
        final = self._sizing.final(size, self.scale)
        check_resampling(job.input, size, self.scale, final, options.max_pixels)
        check_fits(job.output, *final)
        quality = options.quality or (DEFAULT_QUALITY if header.lossy else None)
        return Encoding(quality, options.strip, final, dpi=self._sizing.dpi)

    def _restore(self, decoded: Decoded, advance: Callable[[float], None], claims: ExitStack) -> Spooled | Outcome:
        job, stamp, restorer = decoded.job, decoded.stamp, self.restorer
        outcome = Outcome(input=job.input, output=job.output, status="done", model=self.model_name)
        draft = claims.enter_context(drafting(job.output))
        if not self._options.overwrite and is_up_to_date(job.output, stamp, None):  # by a run that we waited for
            return replace(outcome, status="skipped")

        work = restorer.start(job.input, decoded.photo, advance)
        drafts = {draft: Encoder(job.output, decoded.photo, replace(decoded.encoding, stamp=stamp))}
        drafts[draft].spool(work.strips())
        if job.match_map:
            encoder = Encoder(job.match_map, picture := work.help_map(), Encoding(stamp=stamp))
            drafts = {claims.enter_context(drafting(job.match_map)): encoder} | drafts
            encoder.spool([picture.pixels])
        return Spooled(job, work.reported(replace(outcome, notes=decoded.notes)), stamp, drafts, claims.pop_all())


def _failed(job: Job, error: Exception) -> Outcome:
    """Each cause starts with the name of a file."""
    cause = str(error) if isinstance(error, InputError) else first_line(error)
    named = cause.startswith(tuple(f"{path}: " for path in (job.input, *job.targets)))
    return Outcome(input=job.input, status="failed", cause=cause if named else f"{job.input}: {cause}")
