"""Restores one file in three steps, which may each run on a thread of their own: read, compute, write."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from redetail.align.reference import Reference
from redetail.archive.options import Options, final_size
from redetail.archive.outcome import Outcome
from redetail.archive.plan import Job, earlier_outputs, file_digest, name_digest
from redetail.errors import InputError, UsageError, first_line, require
from redetail.imaging import formats
from redetail.imaging.folders import list_images
from redetail.imaging.photo import Header, Photo
from redetail.imaging.read import open_photo, read_photo
from redetail.imaging.stamp import Stamp, read_stamp
from redetail.imaging.write import DEFAULT_QUALITY, Encoding, Output, check_fits
from redetail.ops.pixels import to_pixels
from redetail.restore.guides import Aligned, guide_for
from redetail.restore.model import Model, check_references, load, tiling_of
from redetail.restore.run import Run
from redetail.weights.card import Task
from redetail.weights.catalogue import default_model
from redetail.weights.locate import locate

_TASKS: dict[str, Task] = {"upscale": "upscale", "denoise": "denoise", "dejpeg": "dejpeg"}


@dataclass
class Work:
    job: Job
    outcome: Outcome
    outputs: list[Output]  # in the order of writing; the photo is last, since it marks the job as done


class Restorer:
    """Making one checks the whole call, so that a mistake shows before any file is touched."""

    def __init__(self, options: Options) -> None:
        self.options, self.tiling = options, tiling_of(options.tile)
        self._model = cache(self._load)
        self._weights_digest = cache(lambda name: file_digest(locate(name)))
        model = self._model(self.model_name(lossy=False))
        self.scale = model.scale
        if options.task == "upscale":
            require(
                model.scale > 1, f"{model.name} keeps the size; use it with `redetail denoise` or `redetail dejpeg`"
            )
        else:
            require(model.scale == 1, f"{model.name} enlarges ×{model.scale}; use it with `redetail upscale`")
        require(
            options.scale in (None, model.scale),
            f"{model.name} enlarges ×{model.scale}, not ×{options.scale}; choose another model, or use --outscale",
        )
        check_references(model, len(options.ref))
        self.reference_paths = [path for given in options.ref for path in _photos_in(Path(given))]
        try:
            self._references = [Reference(read_photo(path, options.max_pixels).pixels) for path in self.reference_paths]
        except InputError as error:
            raise InputError(f"the reference {error}") from error
        self._reference_digests = [file_digest(path) for path in self.reference_paths]

    @property
    def default_suffix(self) -> str:
        options = self.options
        if options.task != "upscale":
            return {"denoise": "denoised", "dejpeg": "dejpeg"}[options.task]
        return "upscaled" if options.width or options.height else f"x{options.outscale or self.scale:g}"

    def restore(self, job: Job, advance: Callable[[float], None] = lambda share: None) -> Outcome:
        return self.write(self.compute(self.read(job), advance))

    def read(self, job: Job, dry_run: bool = False) -> Work:
        try:
            return self._read(job, dry_run)
        except OSError as error:
            return _failed(job, f"{job.input}: {first_line(error)}")
        except InputError as error:
            return _failed(job, str(error))

    def compute(self, work: Work, advance: Callable[[float], None]) -> Work:
        if not work.outputs:
            return work
        (output,), network = work.outputs, self._model(str(self.options.model or work.outcome.model)).network
        try:
            guide = guide_for(network, output.original.pixels, self._references)
            run = Run(network, output.original.pixels, self.tiling, guide, advance)
            output.spool(run.strips())
            work.outcome = replace(work.outcome, notes=(*work.outcome.notes, *run.notes))
            if isinstance(guide, Aligned):
                work.outcome = replace(work.outcome, matched=round(guide.matches.share, 3))
                if self.options.match_map:
                    picture = Photo(to_pixels(guide.matches.confidence_map()))
                    work.outputs.insert(0, Output(work.job.match_map, picture, Encoding(stamp=output.encoding.stamp)))
                    work.outputs[0].spool([picture.pixels])
        except (InputError, MemoryError) as error:
            output.discard()
            return _failed(work.job, f"{work.job.input}: {first_line(error)}")
        return work

    def write(self, work: Work) -> Outcome:
        try:
            for output in work.outputs:
                output.encode()
        except InputError as error:
            work.outputs[-1].discard()
            return _failed(work.job, str(error)).outcome
        return replace(work.outcome, notes=(*work.outcome.notes, *(note for out in work.outputs for note in out.notes)))

    def _read(self, job: Job, dry_run: bool) -> Work:
        options = self.options
        header = open_photo(job.input, options.max_pixels)
        model_name = self.model_name(header.lossy)
        encoding = self._encoding(job, header, model_name)
        outcome = Outcome(input=job.input, output=job.output, status="done", model=Path(model_name).name)
        notes = []
        if not options.overwrite:
            if read_stamp(job.output) == encoding.stamp:
                return Work(job, replace(outcome, status="skipped"), [])
            for path in (job.output, job.match_map) if options.match_map else (job.output,):
                notes += _replacement_notes(path, encoding.stamp)
        if dry_run:
            return Work(job, replace(outcome, status="planned", notes=tuple(notes)), [])
        if not header.format.longest_side and job.output.suffix == ".png" and not options.format:
            notes.append(f"redetail does not write {header.format.name}, so it became PNG")
        photo = header.decode()
        return Work(job, replace(outcome, notes=(*notes, *photo.notes)), [Output(job.output, photo, encoding)])

    def _encoding(self, job: Job, header: Header, model_name: str) -> Encoding:
        options, format = self.options, formats.output_format(job.output.suffix)
        size = final_size(options, header.width, header.height, self.scale)
        check_fits(job.output, *size)
        quality = options.quality or (DEFAULT_QUALITY if header.lossy else None)
        result_settings = (
            (self._weights_digest(model_name), options.group_size, options.precision, self.tiling.size),
            (self._reference_digests, options.match_map, size, format.name, quality, options.strip),
        )
        stamp = Stamp(name_digest(job.name), file_digest(job.input), name_digest(repr(result_settings)))
        return Encoding(quality, options.strip, size, stamp)

    def model_name(self, lossy: bool) -> str:
        options = self.options
        if options.model is not None:
            return str(options.model)
        if options.ref:
            return default_model("reference", options.scale)
        enough = next((scale for scale in (2, 3) if scale >= (options.outscale or 4)), 4)
        return default_model(_TASKS[options.task], options.scale or enough, lossy)

    def _load(self, name: str) -> Model:
        options = self.options
        return load(name, options.device, options.precision, options.engine, group_size=options.group_size)


def _replacement_notes(path: Path, stamp: Stamp | None) -> list[str]:
    """Only what redetail made from a file of the same name is replaced without --overwrite."""
    if not path.exists() or (found := read_stamp(path)) == stamp:
        return []
    if not found or not stamp or found.name != stamp.name:
        origin = "was made from another file" if found else "is there already, and redetail did not make it"
        raise InputError(f"{path}: it {origin}; choose another -o, or pass --overwrite")
    return [
        "redone, since " + ("the input has changed" if found.input != stamp.input else "the model or settings differ")
    ]


def _failed(job: Job, cause: str) -> Work:
    return Work(job, Outcome(input=job.input, status="failed", cause=cause), [])


def _photos_in(path: Path) -> list[Path]:
    photos = list_images(path).images if path.is_dir() else [path]
    if not photos:
        raise UsageError(f"{path}: it holds no reference photos; check the path")
    return sorted(set(photos) - earlier_outputs(photos))
