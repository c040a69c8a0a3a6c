"""The models that have a name: those in the package, and published ones that download on request."""

import json
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from safetensors import safe_open

from redetail.errors import UsageError
from redetail.schema import parse
from redetail.weights.card import HEADER_KEY, Card, Task

BUNDLED = Path(__file__).with_name("bundled")


@dataclass(frozen=True)
class Entry:
    name: str
    scale: int
    size: int  # bytes
    card: Card
    author: str = "redetail"
    url: str = ""  # empty for a bundled model
    sha256: str = ""

    @property
    def on_drive(self) -> bool:
        return self.url.startswith("https://drive.google.com/")


@cache
def catalogue() -> dict[str, Entry]:
    entries = [_bundled_entry(path) for path in sorted(BUNDLED.glob("*.safetensors"))]
    published = tomllib.loads(Path(__file__).with_name("published.toml").read_text(encoding="utf-8"))
    for name, record in published.items():
        card = Card("upscale", about=record.pop("about"), licence=record.pop("licence"))
        entries.append(Entry(name, card=card, **record))
    return {entry.name: entry for entry in entries}


def default_model(task: Task, scale: int | None = None, damaged: bool = False) -> str:
    """The bundled model for a task. `damaged` says that the input shows blur, noise or compression."""
    if task != "upscale":
        return {"denoise": "atd-tiny-camera", "dejpeg": "atd-tiny-dejpeg", "reference": "darts-tiny"}[task]
    name = f"{'atd-tiny-real' if damaged else 'atd-tiny'}-x{4 if scale is None else scale}"
    if name not in catalogue():
        raise UsageError(
            f"no bundled model enlarges ×{scale}; choose 2, 3 or 4, and use --outscale for any other factor"
        )
    return name


def default_models(task: Task, scale: int | None) -> list[str]:
    """For a clean input, then for a damaged one if that is another."""
    return list(dict.fromkeys(default_model(task, scale, damaged) for damaged in (False, True)))


def _bundled_entry(path: Path) -> Entry:
    with safe_open(path, "numpy") as file:
        header = json.loads(file.metadata()[HEADER_KEY])
    return Entry(path.stem, header["config"]["scale"], path.stat().st_size, parse(Card, header["card"]))
