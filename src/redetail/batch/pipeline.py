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

from redetail.batch.choose import Choice, check_scale, companions
from redetail.batch.commit import (
    check_replaceable,
    check_unprotected,
    commit,
    commit_copy,
    commit_in_place,
    copy_date,
    protect_inputs,
)
from redetail.batch.options import Options, extension_for, sizing_of
from redetail.batch.origin import Origin, file_digest, in_place_of, shot_of
from redetail.batch.outcome import Outcome, Status
from redetail.batch.plan import Job, Layout, photos_in, plan
from redetail.batch.sizes import check_resampling
from redetail.errors import InputError, first_line
from redetail.files import clear_leftovers, drafting
from redetail.imaging.draft import DEFAULT_QUALITY
from redetail.imaging.formats import output_format
from redetail.imaging.picture import Picture, Size
from redetail.imaging.read import Reel, open_reel
from redetail.imaging.stamp import Stamp, read_stamp
from redetail.imaging.write import Encoder, Encoding, check_fits, naming_write_failures
from redetail.migrations.stamps import Call
from redetail.tasks import TASKS
from redetail.weights.locate import locate

if TYPE_CHECKING:
    from redetail.batch.restorer import Restorer

_FAILURES = (InputError, OSError, MemoryError)  # of one file; the others go on


@dataclass(frozen=True)
class Decoded:
    job: Job
    photo: Picture
    size: Size
    encoding: Encoding
    origin: Origin
    stamp: Stamp
    notes: tuple[str, ...]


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
        is_plain = {options.device, options.precision, options.engine} == {"auto"} and not options.group_size
        if (card := choice.known_card) and is_plain and not (options.ref or options.mask):
            # Nothing else can be wrong, so a call that finds all done need not wait for torch.
            check_scale(choice.name, choice.scale, options)
            self.model_name, self.scale = choice.name, choice.scale
            weights = [file_digest(locate(name)) for name in (choice.location, *companions(card, choice.scale))]
        else:
            self.model_name, self.scale = self.restorer.model.name, self.restorer.model.scale
            weights = self.restorer.digests()
        self._origin = self._origin_with(weights, choice)

    def _origin_with(self, weights: list[str], choice: Choice) -> Origin:
        options, sizing = self._options, self._sizing
        plain = "group_size", "precision", "match_map", "dust_map", "strip", "wrap", "tile", "unfade", "skip_larger"
        return Origin(
            Call(options.task, choice.location if options.model else None, bool(sizing.factor or sizing.has_box)),
            weights,
            [file_digest(path) if path.is_file() else "" for path in self._reference_paths],
            {"mask": file_digest(Path(options.mask)) if options.mask else None},
            {name: getattr(options, name) for name in plain}
            | {
                "scale": self.scale,
                "fast": options.fast,
                "strength": None if options.strength == 1 else float(options.strength),
                "alpha_is_data": options.alpha == "data",
                "no_guards": not options.guards,
                "dpi": sizing.dpi and float(sizing.dpi),
            },
        )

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
        extension = extension_for(options.format)
        layout = Layout(suffix, extension, options.match_map, options.dust_map, options.in_place, options.copy_others)
        planned, mask = plan(inputs, output, layout), [Path(options.mask)] if options.mask else []
        return protect_inputs(planned, [*self._reference_paths, *mask], options.overwrite), planned.settled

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
        notes: list[str] = []
        with work.claims:  # outside the `try`, whose error keeps a file mapped, and Windows deletes no mapped file
            try:
                for draft, encoder in work.drafts.items():
                    with naming_write_failures(encoder.path):
                        encoder.finish()
                        if self._options.keep_dates:
                            copy_date(work.job.input, draft)
                        notes += self._commit(work.job, draft, encoder.path, work.stamp)
            except _FAILURES as error:
                return _failed(work.job, error)
        notes[:0] = [note for encoder in work.drafts.values() for note in encoder.notes]
        return replace(work.outcome, notes=(*work.outcome.notes, *notes))

    def _read(self, job: Job, dry_run: bool) -> Decoded | Outcome:
        options = self._options
        if job.copies:
            return self._copied(job, dry_run)
        if reason := self._reason_to_leave(job):
            return Outcome(input=job.input, output=job.output, status="skipped", notes=(reason,))
        header = open_reel(job.input, options.max_pixels)
        if len(header) > 1:
            raise InputError(f"{job.input}: only stills are restored")
        if options.skip_larger and self._sizing.is_reached_by(header.sizes[0]):
            return self._left_out(job, dry_run)
        size, encoding = self._encoding(header, job)
        format = output_format(job.output.suffix).name
        origin = self._origin.of_file(header.lossy, {}, size=size, format=format, quality=encoding.quality)
        stamp = origin.stamp(job.name, job.input)
        outcome = Outcome(input=job.input, output=job.output, status="planned", model=self.model_name)
        if not options.overwrite and origin.is_up_to_date(job.output, stamp):
            for path in () if dry_run else job.targets:
                clear_leftovers(path)
            if options.keep_dates and not dry_run:
                copy_date(job.input, job.output, if_unedited=True)
            return replace(outcome, status="skipped")
        for path in job.targets:
            check_unprotected(path)
        guarded = [path for path in job.targets if not (options.overwrite or (job.backup and path == job.output))]
        occupied = list(filter(os.path.lexists, guarded))
        if dry_run and not occupied:
            return outcome

        photo = replace(header.first(), alpha=options.alpha)
        # A time can be found again from its digest, so `strip` leaves that out too.
        stamp = replace(stamp, shot="" if options.strip else shot_of(photo))
        notes = list(dict.fromkeys(check_replaceable(path, stamp) for path in occupied))
        if dry_run:
            return replace(outcome, notes=tuple(notes))
        if job.backup:
            stamp = in_place_of(job.input, stamp, options.task)
        if not (own := header.format).is_written and job.output.suffix == ".png" and not options.format:
            notes.append(f"redetail does not write {own.name}, so it became PNG")
        notes += filter(None, [self._sizing.stretch_note(header.sizes[0], self.scale)])
        return Decoded(job, photo, size, encoding, origin, stamp, (*notes, *photo.notes))

    def _reason_to_leave(self, job: Job) -> str | None:
        """Of a file that is to be replaced in place."""
        if not job.backup:
            return None
        if job.input.is_symlink():
            return "it is a link; name the file that it leads to"
        is_done = (old := read_stamp(job.input)) and self._options.task in old.in_place
        return f"{self._options.task} has replaced it already" if is_done else None

    def _left_out(self, job: Job, dry_run: bool) -> Outcome:
        notes = ("it reaches that size already",)
        if not self._options.copy_others:
            return Outcome(input=job.input, status="skipped", notes=notes)
        if (copy := job.output.with_name(job.input.name)) != job.output:  # a name that the plan has not checked
            job = replace(job, output=copy, doubtful=(copy,))
        return replace(self._copied(job, dry_run), notes=notes)

    def _copied(self, job: Job, dry_run: bool) -> Outcome:
        is_new = commit_copy(job.input, job.output, self._options.overwrite and not job.doubtful, dry_run)
        status: Status = "skipped" if not is_new else "planned" if dry_run else "copied"
        return Outcome(input=job.input, output=job.output, status=status)

    def _encoding(self, header: Reel, job: Job) -> tuple[Size, Encoding]:
        options, size = self._options, header.sizes[0]
        final = self._sizing.final(size, self.scale)
        check_resampling(job.input, size, self.scale, final, options.max_pixels)
        check_fits(job.output, header, [final])
        quality = options.quality or (DEFAULT_QUALITY if header.lossy else None)
        return final, Encoding(quality, options.strip, dpi=self._sizing.dpi)

    def _restore(self, decoded: Decoded, advance: Callable[[float], None], claims: ExitStack) -> Spooled | Outcome:
        job, stamp, restorer = decoded.job, decoded.stamp, self.restorer
        outcome = Outcome(input=job.input, output=job.output, status="done", model=self.model_name)
        draft = claims.enter_context(drafting(job.output))
        is_done = not self._options.overwrite and decoded.origin.is_up_to_date(job.output, stamp)
        if is_done or self._reason_to_leave(job):  # by a run that we waited for
            return replace(outcome, status="skipped")

        work = restorer.start(decoded.photo, advance)
        drafts = {draft: Encoder(job.output, draft, replace(decoded.encoding, stamp=stamp))}
        drafts[draft].add(decoded.photo, work.strips(), decoded.size)
        if job.match_map:
            encoder = Encoder(
                job.match_map, claims.enter_context(drafting(job.match_map)), Encoding(stamp=replace(stamp, aid=True))
            )
            drafts = {encoder.draft: encoder} | drafts
            encoder.add(picture := work.help_map(), [picture.pixels])
        return Spooled(job, work.reported(replace(outcome, notes=decoded.notes)), stamp, drafts, claims.pop_all())

    def _commit(self, job: Job, draft: Path, path: Path, stamp: Stamp) -> list[str]:
        if job.backup and path == job.output:
            return commit_in_place(draft, path, job.backup)
        return commit(draft, path, stamp, self._options.overwrite and path not in job.doubtful)


def _failed(job: Job, error: Exception) -> Outcome:
    """Each cause starts with the name of a file."""
    cause = str(error) if isinstance(error, InputError) else first_line(error)
    named = cause.startswith(tuple(f"{path}: " for path in (job.input, *job.targets)))
    return Outcome(input=job.input, status="failed", cause=cause if named else f"{job.input}: {cause}")
