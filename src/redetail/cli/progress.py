"""The progress line of a task's command."""

import time
from collections.abc import Callable

from rich.progress import Progress

LONG_RUN = 60  # seconds
_LEAST_SAMPLE = 2  # seconds of work from which the rest is judged
_HINT = "this will take over a minute; --fast is over twice as quick"


class ProgressLine:
    def __init__(self, bar: Progress, task: str, could_be_faster: Callable[[], bool]) -> None:
        """`could_be_faster` is asked once, when the run has proved long."""
        self._bar, self._task, self._could_be_faster = bar, task, could_be_faster
        self._line = bar.add_task(task, total=1)
        self._first: tuple[float, float] | None = None  # a time, and the share that was done by then
        self._is_long = False

    def show_share(self, share: float) -> None:
        self._bar.update(self._line, completed=share)
        # From the first news on, so that loading the model does not count.
        now = time.monotonic()
        started, first_share = self._first = self._first or (now, share)
        seconds, done = now - started, share - first_share
        expected = seconds * (1 - first_share) / done if done and seconds > _LEAST_SAMPLE else seconds
        if expected > LONG_RUN and not self._is_long:
            self._is_long = True
            if self._could_be_faster():
                self._bar.console.print(f"{self._task}: {_HINT}")

    def show_picture(self, number: int, count: int | None) -> None:
        """A stream has no count, and so no share that is done."""
        place = "" if count == 1 else f", picture {number} of {count}" if count else f", picture {number}"
        self._bar.update(self._line, description=self._task + place)
        if count is None:
            self._bar.tasks[0].total = None
