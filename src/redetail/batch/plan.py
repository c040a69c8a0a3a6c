"""Decides every output's name, and finds every clash, before any work starts."""

import os
import re
import tempfile
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from redetail.batch.origin import file_digest, text_digest, was_made_from
from redetail.batch.outcome import Outcome
from redetail.errors import UsageError, first_line, require
from redetail.imaging.folders import is_folder, list_images, real_path
from redetail.imaging.formats import BY_SUFFIX, OTHER_IMAGE_SUFFIXES, output_format
from redetail.imaging.stamp import read_stamp

_KEPT = re.compile(r"\.earlier-\d+$")  # see `kept_name`


@dataclass(frozen=True)
class Job:
    input: Path
    output: Path
    name: str  # what the user calls the input
    match_map: Path | None = None
    doubtful: tuple[Path, ...] = ()  # targets that even `overwrite` may not destroy

    @property
    def targets(self) -> list[Path]:
        return [self.output, self.match_map] if self.match_map else [self.output]


@dataclass
class Plan:
    jobs: list[Job] = field(default_factory=list)
    settled: list[Outcome] = field(default_factory=list)  # the files that need no job
    residents: list[Path] = field(default_factory=list)  # images in the output folder, where an input tree holds it
    unproven: list[Path] = field(default_factory=list)  # inputs that only their name and place make earlier outputs


def plan(inputs: Sequence[Path], output: Path | None, suffix: str, extension: str | None, match_map: bool) -> Plan:
    result = Plan()
    if output and _names_one_file(inputs, output):
        wanted = output_format(extension or output.suffix)
        require(wanted is output_format(output.suffix), f"{output}: its name does not fit the format {wanted.name}")
        pairs = [(inputs[0], output)]
    else:
        require(not output or not output.is_file(), f"{output}: it is a file, where a folder is needed; choose another")
        found = dict(pair for given in inputs for pair in _photos_and_folders(given, output, result))
        failures = any(outcome.cause for outcome in result.settled)
        require(found or failures, f"{inputs[0]}: it holds no images; check the path")
        ours = earlier_outputs(list(found))
        result.settled += [Outcome(input=path, status="ignored") for path in sorted(ours)]
        pairs = [(path, found[path] / output_name(path, suffix, extension)) for path in found if path not in ours]
    jobs = [
        Job(path, target, path.name, Path(f"{target}.matches.png") if match_map else None) for path, target in pairs
    ]
    # One that lies where this call writes, and names the input, may be from before a retouch. `commit` keeps it.
    owners = {target: job for job in jobs for target in job.targets if target != job.input}
    stamps = {job.input: read_stamp(job.input) for job in jobs if job.input in owners}
    result.unproven = [path for path, old in stamps.items() if old and old.name == text_digest(owners[path].name)]
    result.settled += [Outcome(input=path, status="ignored") for path in result.unproven]
    _add_without_clashes([job for job in jobs if job.input not in result.unproven], result)
    return result


def output_name(path: Path, suffix: str, extension: str | None) -> str:
    """A format that redetail does not write, such as GIF, becomes PNG."""
    own = BY_SUFFIX.get(path.suffix.lower())
    extension = extension or (path.suffix if own and own.save else ".png")
    joint = "_" if suffix[:1].isalnum() else ""
    return f"{path.stem if own else path.name}{joint}{suffix}{extension}"


def photos_in(path: Path) -> list[Path]:
    photos = list_images(path).images if is_folder(path) else [path]
    require(photos, f"{path}: it holds no reference photos; check the path")
    return sorted(set(photos) - earlier_outputs(photos))


def earlier_outputs(paths: list[Path]) -> set[Path]:
    """Those that redetail made from another of them. A folder of outputs alone is a fair input to a second task."""
    named: dict[str, list[Path]] = defaultdict(list)  # by their names' digests
    for path in paths:
        named[text_digest(path.name)].append(path)
    digest = cache(file_digest)

    def is_output(path: Path) -> bool:
        if not (stamp := read_stamp(path)):
            return False
        if _KEPT.search(path.stem):
            return len(paths) > 1
        # Only a neighbour is worth decoding for its time of capture: cameras repeat names.
        return any(
            was_made_from(stamp if source.parent == path.parent else replace(stamp, shot=""), source, digest)
            for source in named[stamp.name]
            if source != path
        )

    return set(filter(is_output, paths))


def kept_name(path: Path, number: int) -> Path:
    return path.with_stem(f"{path.stem}.earlier-{number}")


def identity(path: Path) -> object:
    """The same for all names of one file, whether through links or a disk that ignores case."""
    try:
        status = path.stat()
    except OSError:
        return real_path(path)
    return (status.st_dev, status.st_ino) if status.st_ino else real_path(path)


def _names_one_file(inputs: Sequence[Path], output: Path) -> bool:
    has_image_suffix = output.suffix.lower() in {*BY_SUFFIX, *OTHER_IMAGE_SUFFIXES}
    return len(inputs) == 1 and not is_folder(inputs[0]) and has_image_suffix and not is_folder(output)


def _photos_and_folders(given: Path, output: Path | None, result: Plan) -> list[tuple[Path, Path]]:
    """Each photo with the folder of its output. What else the tree holds goes into `result`."""
    if not is_folder(given):
        return [(given, output or given.parent)]
    listing, photos = list_images(given), []
    inner_output = output and not real_path(given).is_relative_to(real_path(output)) and identity(output)

    @cache
    def is_in_output(folder: Path) -> bool:
        return (
            bool(inner_output) and folder != given and (identity(folder) == inner_output or is_in_output(folder.parent))
        )

    for path in listing.images:
        if not is_in_output(path.parent):
            photos.append((path, (output or given) / path.parent.relative_to(given)))
            continue
        result.residents.append(path)
        if not read_stamp(path):
            result.settled.append(Outcome(input=path, status="ignored", notes=("it lies in the output folder",)))
    result.settled += [
        Outcome(input=path, status="ignored") for path in listing.others if not is_in_output(path.parent)
    ]
    for error in listing.unreadable:
        cause = f"{error.filename}: {first_line(error)}"
        result.settled.append(Outcome(input=Path(error.filename), status="failed", cause=cause))
    return photos


def _add_without_clashes(jobs: list[Job], result: Plan) -> None:
    real_folder, ignores_case = cache(real_path), cache(_ignores_case)
    claims: dict[str, dict[Path, Job]] = defaultdict(dict)  # by paths as a disk that ignores case sees them

    def rival(job: Job, target: Path) -> Job:
        """The first job to claim this target."""
        path = real_folder(target.parent) / target.name
        alike = claims[unicodedata.normalize("NFC", str(path)).lower()]
        if alike and path not in alike and ignores_case(path.parent):
            return next(iter(alike.values()))
        return alike.setdefault(path, job)

    for job in jobs:
        for target in job.targets:
            first = rival(job, target)
            if identity(first.input) != identity(job.input):
                remedy = "rename one, or restore them separately"
                raise UsageError(f"{first.input} and {job.input} would both give {target}; {remedy}")
        if first is job:
            result.jobs.append(job)
        else:
            notes = (f"it is the same file as {first.input}",)
            result.settled.append(Outcome(input=job.input, status="skipped", output=first.output, notes=notes))


def _ignores_case(folder: Path) -> bool:
    """Only the disk can tell: a card ignores case under Linux too, and a Mac's disk may not."""
    nearest = next(filter(is_folder, (folder, *folder.parents)))
    with tempfile.NamedTemporaryFile(prefix=".redetail-", dir=nearest) as probe:
        return os.path.lexists(nearest / Path(probe.name).name.upper())
