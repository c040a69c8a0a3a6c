"""A file's way through the steps. Here `Options` is taken apart, and each step is given the values that it needs.

`read`, `restore` and `write` may each run on a thread of their own. A file that is settled on the way becomes an
`Outcome`, which the later ones pass on.
"""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from redetail.batch import commit
from redetail.batch.choose import Choice, check_scale, companions
from redetail.batch.options import Options, extension_for, sizing_of
from redetail.batch.origin import Origin, file_digest, in_place_of, shot_of
from redetail.batch.outcome import Outcome, Status
from redetail.batch.plan import Job, Layout, photos_in, plan
from redetail.batch.scene import Scene
from redetail.batch.sizes import check_resampling
from redetail.batch.spooling import Advance, Decoded, OnPicture, Spooled, spool
from redetail.errors import InputError, first_line
from redetail.files import clear_leftovers, drafting
from redetail.imaging.formats import output_format
from redetail.imaging.picture import Size
from redetail.imaging.read import Reel, open_reel
from redetail.imaging.stamp import read_stamp
from redetail.imaging.write import Encoding, check_fits, naming_write_failures
from redetail.tasks import TASKS
from redetail.weights.locate import locate

if TYPE_CHECKING:
    from redetail.batch.restorer import Restorer, Work

_FAILURES = (InputError, OSError, MemoryError)  # of one file; the others go on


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
        self._origin = Origin.of(options, self.scale, weights, self._reference_paths)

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
        return commit.protect_inputs(planned, [*self._reference_paths, *mask], options.overwrite), planned.settled

    def run(self, job: Job) -> Outcome:
        return self.write(self.restore(self.read(job), lambda share: None))

    def read(self, job: Job, dry_run: bool = False) -> Decoded | Outcome:
        try:
            return self._copied(job, dry_run) if job.copies else self._read(job, dry_run)
        except _FAILURES as error:
            return _failed(job, error)

    def restore(
        self, work: Decoded | Outcome, advance: Advance, on_picture: OnPicture = None, scene: Scene | None = None
    ) -> Spooled | Outcome:
        """`scene` is for a still that is one frame of a stream."""
        if isinstance(work, Outcome):
            return work
        job, scene = work.job, scene if work.reel.kind == "still" else _scene_for(work.reel)
        with ExitStack() as claims:
            try:
                with naming_write_failures(job.output):
                    restorer, draft = self.restorer, claims.enter_context(drafting(job.output))
                    is_done = not self._options.overwrite and work.origin.is_up_to_date(job.output, work.stamp)
                    if is_done or self._reason_to_leave(job):  # by a run that we waited for
                        return Outcome(input=job.input, output=job.output, status="skipped", model=self.model_name)
                    return spool(work, restorer, draft, claims, advance, on_picture, scene)
            except _FAILURES as error:
                return _failed(job, error)

    def start(self, decoded: Decoded, index: int, advance: Advance) -> "Work":
        """One picture of the file, for a preview. What a run measures on the first frame is measured there."""
        scene = _scene_for(decoded.reel)
        if scene and index and self._options.unfade:
            self.restorer.start(decoded.picture, scene=scene)
        picture = next(islice(decoded.reel, index, None)) if index else decoded.picture
        return self.restorer.start(picture, advance, scene)

    def write(self, work: Spooled | Outcome) -> Outcome:
        if isinstance(work, Outcome):
            return work
        job, notes = work.job, list(work.outcome.notes)
        with work.claims:  # outside the `try`, whose error keeps a file mapped, and Windows deletes no mapped file
            try:
                for encoder in work.encoders:
                    path, draft = encoder.path, encoder.draft
                    with naming_write_failures(path):
                        encoder.finish()
                        notes += encoder.notes
                        if self._options.keep_dates:
                            commit.copy_date(job.input, draft)
                        if job.backup and path == job.output:
                            notes += commit.in_place(draft, path, job.backup)
                        else:
                            notes += commit.result(draft, path, work.stamp, self._may_overwrite(job, path))
            except _FAILURES as error:
                return _failed(job, error)
        return replace(work.outcome, notes=tuple(notes))

    def _read(self, job: Job, dry_run: bool) -> Decoded | Outcome:
        options = self._options
        if reason := self._reason_to_leave(job):
            return Outcome(input=job.input, output=job.output, status="skipped", notes=(reason,))
        reel = open_reel(job.input, options.max_pixels)
        left_out = [options.skip_larger and self._sizing.is_reached_by(size) for size in reel.sizes]
        format = reel.format if job.backup else output_format(job.output.suffix)
        if all(left_out) and (format is reel.format or not job.is_piped):
            return self._left_out(job, dry_run)
        sizes = [size if out else self._final(job, size) for size, out in zip(reel.sizes, left_out, strict=True)]
        if not format.is_written:
            raise InputError(f"{job.input}: redetail does not write {format.name}, so it cannot be replaced in place")
        check_fits(job.output, reel, sizes, format)
        origin = self._origin.of_file(reel, format.name, sizes, options.quality)
        stamp = origin.stamp(job.name, job.input)
        outcome = Outcome(input=job.input, output=job.output, status="planned", model=self.model_name)
        if not options.overwrite and origin.is_up_to_date(job.output, stamp):
            for path in () if dry_run else job.targets:
                clear_leftovers(path)
            if options.keep_dates and not dry_run:
                commit.copy_date(job.input, job.output, if_unedited=True)
            return replace(outcome, status="skipped")
        for path in job.targets:
            commit.check_unprotected(path)
        occupied = [path for path in job.targets if os.path.lexists(path) and not self._may_overwrite(job, path)]
        if dry_run and not occupied:
            return outcome

        picture = next(pictures := iter(reel))
        # A time can be found again from its digest, so `strip` leaves that out too.
        stamp = replace(stamp, shot="" if options.strip else shot_of(picture))
        notes = list(dict.fromkeys(commit.check_replaceable(path, stamp) for path in occupied))
        if dry_run:
            return replace(outcome, notes=tuple(notes))
        if job.backup:
            stamp = in_place_of(job.input, stamp, options.task)
        if not reel.format.is_written and job.output.suffix == ".png" and not options.format:
            notes.append(f"redetail does not write {reel.format.name}, so it became PNG")
        notes += filter(None, [self._sizing.stretch_note(min(reel.sizes), self.scale)])
        encoding = Encoding(options.quality, options.strip, stamp, self._sizing.dpi)
        return Decoded(job, reel, picture, pictures, sizes, left_out, format, encoding, origin, stamp, tuple(notes))

    def _may_overwrite(self, job: Job, path: Path) -> bool:
        if job.backup and path == job.output:
            return True
        is_own_copy = self._options.copy_others and commit.are_alike(job.input, path)  # left out by an earlier run
        return (self._options.overwrite or is_own_copy) and path not in job.doubtful

    def _reason_to_leave(self, job: Job) -> str | None:
        """Of a file that is to be replaced in place."""
        if not job.backup:
            return None
        if job.input.is_symlink():
            return "it is a link; name the file that it leads to"
        is_done = (old := read_stamp(job.input)) and self._options.task in old.in_place
        return f"{self._options.task} has replaced it already" if is_done else None

    def _final(self, job: Job, size: Size) -> Size:
        final = self._sizing.final(size, self.scale)
        check_resampling(job.input, size, self.scale, final, self._options.max_pixels)
        return final

    def _left_out(self, job: Job, dry_run: bool) -> Outcome:
        notes = ("it reaches that size already",)
        if not self._options.copy_others:
            return Outcome(input=job.input, status="skipped", notes=notes)
        if (copy := job.output.with_name(job.input.name)) != job.output:  # a name that the plan has not checked
            job = replace(job, output=copy, doubtful=(copy,))
        return replace(self._copied(job, dry_run), notes=notes)

    def _copied(self, job: Job, dry_run: bool) -> Outcome:
        is_new = commit.copy(job.input, job.output, self._may_overwrite(job, job.output), dry_run)
        status: Status = "skipped" if not is_new else "planned" if dry_run else "copied"
        return Outcome(input=job.input, output=job.output, status=status)


def _scene_for(reel: Reel) -> Scene | None:
    return Scene() if reel.kind in ("animation", "stream") else None


def _failed(job: Job, error: Exception) -> Outcome:
    """Each cause starts with the name of a file."""
    cause = str(error) if isinstance(error, InputError) else first_line(error)
    named = cause.startswith(tuple(f"{path}: " for path in (job.input, *job.targets)))
    return Outcome(input=job.input, status="failed", cause=cause if named else f"{job.input}: {cause}")
