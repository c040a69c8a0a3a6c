"""Hands strips to a consumer on another thread, so that they are written while the next tile is computed."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from queue import Queue
from threading import Event
from typing import Self

from redetail.imaging.picture import Pixels

DEPTH = 1  # strips that may wait; each is a whole row of tiles


class Relay:
    """Consumers run one after another. Leaving the block waits for the last, and raises what it raised."""

    def __enter__(self) -> Self:
        self._thread = ThreadPoolExecutor(1)
        self._last: Future[None] | None = None
        self._queue: Queue[Pixels | None] = Queue(DEPTH)  # the last consumer's
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._queue.put(None)  # an error or Ctrl-C may have cut `feed` short anywhere
        self._thread.shutdown()
        if self._last and not kind:
            self._last.result()

    def feed(self, consume: Callable[[Iterator[Pixels]], None], strips: Iterable[Pixels]) -> None:
        queue = self._queue = Queue(DEPTH)
        has_ended = Event()

        def arriving() -> Iterator[Pixels]:
            while (strip := queue.get()) is not None:
                yield strip

        def run(arrivals: Iterator[Pixels]) -> None:
            try:
                consume(arrivals)
            finally:  # if it failed, the producer must neither go on nor block
                has_ended.set()
                deque(arrivals, maxlen=0)

        before, self._last = self._last, self._thread.submit(run, arriving())
        for strip in strips:
            if has_ended.is_set():
                break
            queue.put(strip)
        queue.put(None)
        if before:
            before.result()
