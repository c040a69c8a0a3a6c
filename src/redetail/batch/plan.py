"""Decides every output's name, and finds every clash, before any work starts."""

import os
import re
import tempfile
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from redetail.batch.origin import file_digest, text_digest, was_made_from
from redetail.batch.outcome import Outcome
from redetail.errors import UsageError, first_line, require
from redetail.imaging.folders import ORIGINALS, is_folder, list_images, real_path
from redetail.imaging.formats import BY_SUFFIX, OTHER_IMAGE_SUFFIXES, output_format
from redetail.imaging.stamp import read_stamp

_KEPT = re.compile(r"\.earlier-\d+$")  # see `numbered`


@dataclass(frozen=True)
class Job:
    input: Path
    output: Path
    name: str  # what the user calls the input
    match_map: Path | None = None
    dust_map: Path | None = None
    backup: Path | None = None  # if the output takes the input's place
    copies: bool = False  # the input is copied as it is
    is_piped: bool = False  # so even a picture that is left out must come in the output's format
    doubtful: tuple[Path, ...] = ()  # targets that even `overwrite` may not destroy

    @property
    def targets(self) -> list[Path]:
        return list(filter(None, [self.output, self.match_map, self.dust_map]))


@dataclass(frozen=True)
class Layout:
    """Which files a call writes, and what they are called."""

    suffix: str = ""
    extension: str | None = None
    match_map: bool = False
    dust_map: bool = False
    in_place: bool = False
    copy_others: bool = False

    def job(self, input: Path, output: Path, backup: Path | None = None) -> Job:
        wanted = {"matches": self.match_map, "dust": self.dust_map}
        match_map, dust_map = (Path(f"{output}.{kind}.png") if wanted[kind] else None for kind in wanted)
        return Job(input, output, input.name, match_map, dust_map, backup)


@dataclass
class Plan:
    jobs: list[Job] = field(default_factory=list)
    settled: list[Outcome] = field(default_factory=list)  # the files that need no job
    residents: list[Path] = field(default_factory=list)  # in the output folder, where an input tree holds it
    unentered: list[Path] = field(default_factory=list)  # folders
    unproven: list[Path] = field(default_factory=list)  # inputs that only their name and place make earlier outputs


def plan(inputs: Sequence[Path], output: Path | None, layout: Layout) -> Plan:
    result, is_file = Plan(), output and _names_one_file(inputs, output)
    require(not (layout.in_place and output), "--in-place writes over the inputs, so it takes no -o and no pipe")
    require(not layout.copy_others or (output and not is_file), "--copy-others needs an output folder; give -o")
    if output and is_file:
        wanted = output_format(layout.extension or output.suffix)
        require(wanted is output_format(output.suffix), f"{output}: its name does not fit the format {wanted.name}")
        jobs = [layout.job(inputs[0], output)]
    else:
        require(not output or not output.is_file(), f"{output}: it is a file, where a folder is needed; choose another")
        jobs = _jobs_in_trees(inputs, output, layout, result)
    # One that lies where this call writes, and names the input, may be from before a retouch. `commit` keeps it.
    owners = {target: job for job in jobs for target in job.targets if target != job.input}
    stamps = {job.input: read_stamp(job.input) for job in jobs if job.input in owners}
    result.unproven = [path for path, old in stamps.items() if old and old.name == text_digest(owners[path].name)]
    result.settled += [Outcome(input=path, status="ignored") for path in result.unproven]
    _add_without_clashes([job for job in jobs if job.input not in result.unproven], result)
    return result


def ignored_suffixes(outcomes: Iterable[Outcome]) -> list[str]:
    """Those that redetail does not read, the commonest first."""
    suffixes = Counter(outcome.input.suffix.lower() for outcome in outcomes if outcome.status == "ignored")
    return [suffix for suffix, _ in suffixes.most_common() if suffix and suffix not in BY_SUFFIX]


def output_name(path: Path, suffix: str, extension: str | None) -> str:
    """A format that redetail does not write, such as HEIC, becomes PNG."""
    own = BY_SUFFIX.get(path.suffix.lower())
    extension = extension or (path.suffix if own and own.is_written else ".png")
    joint = "_" if suffix[:1].isalnum() else ""
    return f"{path.stem if own else path.name}{joint}{suffix}{extension}"


def photos_in(path: Path, kind: str = "reference photos") -> list[Path]:
    photos = list_images(path).images if is_folder(path) else [path]
    require(photos, f"{path}: it holds no {kind}; check the path")
    return sorted(set(photos) - earlier_outputs(photos))


def earlier_outputs(paths: list[Path]) -> set[Path]:
    """Those that redetail made from another of them. A folder of outputs alone is a fair input to a second task."""
    named: dict[str, list[Path]] = defaultdict(list)  # by their names' digests
    for path in paths:
        named[text_digest(path.name)].append(path)
    digest = cache(file_digest)

    def is_output(path: Path) -> bool:
        if not (stamp := read_stamp(path)) or stamp.in_place:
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


def numbered(path: Path, word: str, number: int) -> Path:
    return path.with_stem(f"{path.stem}.{word}-{number}")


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


def _jobs_in_trees(inputs: Sequence[Path], output: Path | None, layout: Layout, result: Plan) -> list[Job]:
    """What needs none goes into `result`."""
    photos: dict[Path, Path] = {}  # each with the top of its tree
    others: dict[Path, Path] = {}
    for given in inputs:
        if is_folder(given):
            for found, paths in zip((photos, others), _photos_and_others(given, output, result), strict=True):
                found |= dict.fromkeys(paths, given)
        else:
            photos[given] = given.parent
    others = {path: top for path, top in others.items() if path not in photos}

    def mirrored(path: Path, top: Path) -> Path:
        return (output or top) / path.relative_to(top)

    def job_for(path: Path, top: Path) -> Job:
        if layout.in_place:
            return layout.job(path, path, top / ORIGINALS / path.relative_to(top))
        return layout.job(path, mirrored(path, top).with_name(output_name(path, layout.suffix, layout.extension)))

    # A file that is named is wanted, whatever it is, unless this very call writes it: `*.jpg` names earlier outputs.
    written = {target for path, top in photos.items() for target in job_for(path, top).targets}
    ours = earlier_outputs(list(photos)) - (set(inputs) - written)
    others |= {path: photos.pop(path) for path in sorted(ours)}
    jobs = [job_for(path, top) for path, top in photos.items()]
    taken = {target for job in jobs for target in job.targets}
    for path, top in others.items():
        if layout.copy_others and os.path.isfile(path) and mirrored(path, top) not in taken:  # noqa: PTH113
            jobs.append(Job(path, mirrored(path, top), path.name, copies=True))
        else:
            result.settled.append(Outcome(input=path, status="ignored"))
    notes = ("it is a hidden or system folder, which is not copied",)
    result.settled += [
        Outcome(input=path, status="ignored", notes=notes) for path in result.unentered if layout.copy_others
    ]
    if not jobs and not any(outcome.cause for outcome in result.settled):
        suffixes = ", ".join(ignored_suffixes(result.settled)[:5])
        raise UsageError(f"{inputs[0]}: it holds no images{suffixes and f', only {suffixes} files'}; check the path")
    return jobs


def _photos_and_others(folder: Path, output: Path | None, result: Plan) -> tuple[list[Path], list[Path]]:
    """Without what lies in the output folder. That, and what cannot be read, goes into `result`."""
    listing = list_images(folder)
    inner_output = output and not real_path(folder).is_relative_to(real_path(output)) and identity(output)

    @cache
    def is_in_output(place: Path) -> bool:
        return (
            bool(inner_output) and place != folder and (identity(place) == inner_output or is_in_output(place.parent))
        )

    others = [*listing.others, *listing.aids]
    result.unentered += [path for path in listing.unentered if not is_in_output(path)]
    result.residents += [path for path in (*listing.images, *others) if is_in_output(path.parent)]
    for path in listing.images:
        if is_in_output(path.parent) and not read_stamp(path):
            result.settled.append(Outcome(input=path, status="ignored", notes=("it lies in the output folder",)))
    for error in listing.unreadable:
        cause = f"{error.filename}: {first_line(error)}"
        result.settled.append(Outcome(input=Path(error.filename), status="failed", cause=cause))
    photos, others = ([path for path in paths if not is_in_output(path.parent)] for paths in (listing.images, others))
    return photos, others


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
