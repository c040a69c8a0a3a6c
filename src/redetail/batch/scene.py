"""Keeps what stands still in a moving picture from flickering.

A network that looks across the whole frame restores a still place a little differently whenever anything else moves.
So a frame's result is taken only near what has changed, and the rest is carried over from the frame before.
"""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from redetail.imaging.picture import Picture, Pixels

if TYPE_CHECKING:
    from redetail.prints.fading import Curves

NEAR, FADE = 2, 1  # input pixels: all is new up to NEAR from a change, and then fades out over twice FADE
LARGEST = 4096 * 2160  # pixels of a frame; the result of a larger picture is not held in memory

Strips = Callable[[tuple[slice, slice] | None], Iterator[Pixels]]  # restores a part of a frame, or all of it


class Scene:
    """What the frames of an animation or a stream share, for as long as they have one size."""

    def __init__(self) -> None:
        self.curves: Curves | None = None  # for `unfade`, from the first frame
        self._frame: Pixels | None = None
        self._result: Pixels | None = None
        self._renewal: Pixels | None = None  # for each pixel of the frame, how much of its result is to be new

    def move_on(self, frame: Picture) -> None:
        last, self._frame = self._frame, frame.pixels
        if last is None or (last.shape, last.dtype) != (frame.pixels.shape, frame.pixels.dtype):
            self.curves = self._result = None
        elif self._result is not None:
            self._renewal = _nearness((frame.pixels != last).any(2), frame.wraps)

    def steadied(self, strips: Strips) -> Iterator[Pixels]:
        """The result of the frame that it has moved on to."""
        assert self._frame is not None
        if self._frame[..., 0].size > LARGEST:
            yield from strips(None)
            return
        if self._result is None or self._renewal is None:
            self._result = np.concatenate(list(strips(None)))
        elif self._renewal.any():
            self._result = _renewed(self._result, self._renewal, strips)
        yield self._result


def _renewed(last: Pixels, share: Pixels, strips: Strips) -> Pixels:
    rows, columns = (slice(int(at[0]), int(at[-1]) + 1) for at in map(np.flatnonzero, (share.any(1), share.any(0))))
    result, scale = last.copy(), len(last) // len(share)  # a copy, since the last may still be with the encoder
    old = result[rows.start * scale : rows.stop * scale, columns.start * scale : columns.stop * scale]
    new = np.concatenate(list(strips((rows, columns))))
    share = share[rows, columns].repeat(scale, 0).repeat(scale, 1)
    rim = share < 1
    mixed = old[rim] + share[rim][:, None] * (new[rim].astype(np.float32) - old[rim])
    new[rim] = mixed.round() if new.dtype.kind == "u" else mixed
    old[:] = new
    return result


def _nearness(changed: Pixels, wraps: tuple[bool, bool]) -> Pixels:
    """From 1 near a change to 0 away from it."""

    def summed(values: Pixels, reach: int) -> Pixels:
        for wraps_round in wraps:  # down, and then across
            padded = np.pad(values, ((reach, reach), (0, 0)), "wrap" if wraps_round else "edge")
            values = np.add.reduce(
                [padded[start : start + len(values)] for start in range(2 * reach + 1)], dtype="u1"
            ).T
        return values

    return summed(summed(changed, NEAR + FADE) > 0, FADE).astype(np.float32) / (2 * FADE + 1) ** 2
