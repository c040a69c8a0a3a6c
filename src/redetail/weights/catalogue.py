"""The models that have a name: those in the package, and published ones that download on request."""

import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from safetensors import safe_open

from redetail.errors import require
from redetail.schema import parse
from redetail.weights.card import HEADER_KEY, Card, header_values

BUNDLED = Path(__file__).with_name("bundled")


@dataclass(frozen=True)
class Entry:
    name: str
    scale: int
    size: int  # bytes
    card: Card
    other_scales: tuple[int, ...] = ()
    author: str = "redetail"
    url: str = ""  # empty for a bundled model
    sha256: str = ""

    @property
    def scales(self) -> list[int]:
        return sorted((self.scale, *self.other_scales))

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


def companion(name: str) -> Entry:
    """The model that a card calls by that name."""
    is_bundled = name in catalogue() and not catalogue()[name].url
    require(is_bundled, f"the model's card names {name!r} as a companion, which is not bundled; upgrade redetail")
    return catalogue()[name]


def alpha_companion(card: Card, scale: int) -> str | None:
    """None if the model enlarges its own alpha."""
    return next((name for name in card.companions.alpha if scale in companion(name).scales), None)


def _bundled_entry(path: Path) -> Entry:
    with safe_open(path, "numpy") as file:
        header = header_values(file.metadata()[HEADER_KEY])
    config, card = header["config"], parse(Card, header["card"])
    return Entry(path.stem, config["scale"], path.stat().st_size, card, tuple(config.get("other_scales", ())))
