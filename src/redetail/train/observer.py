"""What the loop tells the outside world."""

import sys
from collections.abc import Iterable, Sequence
from typing import TypeVar

from torch import Tensor

Item = TypeVar("Item")


class Observer:
    """Hears everything and says nothing, as all processes but the main one do."""

    def say(self, message: str) -> None:
        pass

    def track(self, items: Sequence[Item], description: str) -> Iterable[Item]:
        return items

    def stepped(self, step: int, progress: float, values: dict[str, float]) -> None:
        pass

    def validated(self, history: list[dict[str, float]], pictures: list[list[Tensor]]) -> None:
        """`pictures` holds an input, an output and a target for each held-out image."""


class PlainObserver(Observer):
    """For a machine that has no library but torch."""

    def say(self, message: str) -> None:
        print(message, file=sys.stderr, flush=True)

    def validated(self, history: list[dict[str, float]], pictures: list[list[Tensor]]) -> None:
        self.say(", ".join(f"{name} {value:.6g}" for name, value in history[-1].items()))
