"""Decides every output's name, and finds every clash, before any work starts."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from redetail.archive.options import Options, chosen_suffix
from redetail.archive.outcome import Outcome
from redetail.errors import first_line, require
from redetail.imaging.folders import list_images
from redetail.imaging.formats import BY_SUFFIX, OTHER_IMAGE_SUFFIXES, output_format
from redetail.imaging.stamp import read_stamp


@dataclass(frozen=True)
class Job:
    input: Path
    output: Path
    name: str  # what the user calls the input

    @property
    def match_map(self) -> Path:
        return self.output.with_name(f"{self.output.name}.matches.png")


def name_digest(name: str) -> str:
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:16]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def output_name(path: Path, options: Options, suffix: str) -> str:
    """A format that redetail does not write, such as GIF, becomes PNG."""
    own = BY_SUFFIX.get(path.suffix.lower())
    extension = chosen_suffix(options) or (path.suffix if own and own.longest_side else ".png")
    joint = "_" if suffix[:1].isalnum() else ""
    return f"{path.stem if own else path.name}{joint}{suffix}{extension}"


def plan(
    inputs: Sequence[Path], output: Path | None, options: Options, default_suffix: str, references: Sequence[Path]
) -> tuple[list[Job], list[Outcome]]:
    """The jobs, and the outcomes of the files that need none."""
    suffix = options.suffix if options.suffix is not None else "" if output else default_suffix
    if (
        output
        and len(inputs) == 1
        and not inputs[0].is_dir()
        and output.suffix.lower() in {*BY_SUFFIX, *OTHER_IMAGE_SUFFIXES}
        and not output.is_dir()
    ):
        wanted = output_format(chosen_suffix(options) or output.suffix)
        require(wanted is output_format(output.suffix), f"{output}: its name does not fit the format {wanted.name}")
        return _checked([Job(inputs[0], output, inputs[0].name)], references), []

    require(not output or not output.is_file(), f"{output}: it is a file, where a folder is needed; choose another")
    found: dict[Path, Path] = {}  # each image, and the folder of its output
    settled = []
    for given in inputs:
        if not given.is_dir():
            found[given] = output or given.parent
            continue
        listing = list_images(given, leaving_out=output)
        found |= {path: (output or given) / path.parent.relative_to(given) for path in listing.images}
        settled += [Outcome(input=path, status="ignored") for path in listing.others]
        for error in listing.unreadable:
            settled.append(
                Outcome(input=Path(error.filename), status="failed", cause=f"{error.filename}: {first_line(error)}")
            )
    require(found or any(outcome.cause for outcome in settled), f"{inputs[0]}: it holds no images; check the path")

    ours = earlier_outputs(list(found))
    settled += [Outcome(input=path, status="ignored") for path in found if path in ours]
    jobs = [
        Job(path, folder / output_name(path, options, suffix), path.name)
        for path, folder in found.items()
        if path not in ours
    ]
    return _checked(jobs, references), settled


def earlier_outputs(paths: list[Path]) -> set[Path]:
    """Those that redetail made from another of them. A folder of outputs alone is a fair input to a second task."""
    named = defaultdict(list)
    for path in paths:
        named[name_digest(path.name)].append(path)

    def is_output(path: Path) -> bool:
        stamp = read_stamp(path)
        sources = [source for source in named.get(stamp.name, ()) if source != path] if stamp else []
        # Cameras repeat names, so only a neighbour counts by its name alone; it may have been edited since.
        return any(source.parent == path.parent or (stamp and file_digest(source) == stamp.input) for source in sources)

    return set(filter(is_output, paths))


def _checked(jobs: list[Job], references: Sequence[Path]) -> list[Job]:
    originals = {_identity(path): path for path in [*(job.input for job in jobs), *references]}
    claimed: dict[object, Job] = {}
    for job in jobs:
        place = _identity(job.output)
        remedy = "choose another -o or --suffix"
        require(place not in originals, f"{job.output}: it is an original, which is never overwritten; {remedy}")
        first = claimed.setdefault(place, job)
        require(
            _identity(first.input) == _identity(job.input),
            f"{first.input} and {job.input} would both give {job.output}; rename one, or restore them separately",
        )
    return list(claimed.values())


def _identity(path: Path) -> object:
    """The same for all names of one file, whether through links or a disk that ignores case."""
    try:
        status = path.stat()
    except OSError:
        return os.path.realpath(path)
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)
