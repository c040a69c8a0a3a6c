"""The files of a run, and the rule that a run replaces no others."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from redetail.errors import UsageError, require
from redetail.files import exclusive

STATE = "state.pt"
MODEL = "model.safetensors"
BEST = "best.safetensors"
LOG = "log"
CURVES = "curves.png"
SAMPLES = "samples.png"
CACHE = "decoded-images"

_CACHE_TAG = "CACHEDIR.TAG"  # backup programs skip a folder that has it, and it shows that the folder is ours


def end_of_stage(number: object) -> str:
    return f"stage-{number}.safetensors"


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Hold `folder` for one trainer. Decoded images stay only for a run that was stopped, and may go on."""
    require(not folder.is_file(), f"{folder}: it is a file, where a folder is needed; choose another -o")
    if not (folder / STATE).exists():
        is_ours = (folder / CACHE / _CACHE_TAG).exists()
        for name in [MODEL, BEST, end_of_stage("*"), LOG, CURVES, SAMPLES] + [CACHE] * (not is_ours):
            require(not any(folder.glob(name)), f"{folder}: it holds {name} but no run to resume; choose another -o")
    busy = UsageError(f"{folder}: another trainer is at work in it; wait for it, or choose another -o")
    with exclusive(folder / ".redetail-run.lock", busy):
        (folder / CACHE).mkdir(exist_ok=True)
        (folder / CACHE / _CACHE_TAG).write_text("Signature: 8a477f597d28d172789f06886806bc55\n")
        try:
            yield
        except UsageError:
            shutil.rmtree(folder / CACHE, ignore_errors=True)
            raise
        shutil.rmtree(folder / CACHE, ignore_errors=True)  # Windows keeps what is still mapped


def belongs_to_a_run(path: Path) -> bool:
    return path.name in (CURVES, SAMPLES) and path.with_name(STATE).exists()
