"""Brings a picture into the space that networks work in, and back; or into sRGB, for good."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import DTypeLike

from redetail.imaging.colour import SRGB, Floats, are_alike, converted, from_linear, is_linear, to_linear
from redetail.imaging.picture import Picture, Pixels

_LOWEST_KNEE = 0.6
_SUN, _CELL = 8, 16  # it is so many times as bright as the rest, and its glow reaches at least so many pixels
_BAND = 1 << 18  # pixels that are worked on at once


@dataclass(frozen=True)
class Shoulder:
    """Values up to `knee` stay. Those above follow a logarithm that starts at the same slope, and ends at 1."""

    knee: float = 1.0
    softness: float = 1.0

    @classmethod
    def up_to(cls, brightest: float) -> "Shoulder":
        """It fades out as the brightest value falls to 1."""
        if brightest <= 1:
            return cls()
        knee, tried = max(_LOWEST_KNEE, 1 / brightest), np.geomspace(1e-12, 1, 4000)
        return cls(knee, float(np.interp(1 - knee, tried * np.log1p((brightest - knee) / tried), tried)))

    def compressed(self, values: Floats) -> Floats:
        return self._bent(values, np.log1p).clip(max=1)

    def expanded(self, values: Floats) -> Floats:
        return self._bent(values, np.expm1)

    def _bent(self, values: Floats, curve: np.ufunc) -> Floats:
        if self.knee == 1:
            return values
        return np.asarray(
            values.clip(max=self.knee) + self.softness * curve((values - self.knee).clip(0) / self.softness)
        )


@dataclass(frozen=True)
class WorkingSpace:
    """An input's colour space as networks can take it: in 0..1, and with a curve like sRGB's.

    It is measured once, on the whole input, so that all its tiles, previews and references agree. The light of a sun
    would squeeze all else into a few levels, so what lies above `ceiling` goes round the network.
    """

    original: Picture
    linear: bool
    ceiling: float  # with white at 1
    shoulder: Shoulder

    @classmethod
    def of(cls, picture: Picture) -> "WorkingSpace":
        linear, ceiling = is_linear(picture.space), _ceiling_of(picture)
        brightest = from_linear(np.array(ceiling, np.float32)).item() if linear and ceiling > 1 else ceiling
        return cls(picture, linear, ceiling, Shoulder.up_to(brightest))

    def encode(self, picture: Picture) -> Picture:
        """The input, or any other picture that is to be compared with it. Most come back as they are."""
        pixels, space = picture.pixels, self.original.space
        alike, in_range = (
            are_alike(picture.space, space),
            pixels.dtype.kind == "u" or pixels.max() <= 1 == picture.white,
        )
        if alike and in_range and not self._bends:
            return picture

        def encoded(colour: Floats) -> Floats:
            colour = colour if alike else converted(colour, picture.space, space).clip(0)
            return self.shoulder.compressed(from_linear(colour) if self.linear else colour)

        pixels = _mapped(pixels, picture.white, encoded, np.float32, 1)
        return replace(picture, pixels=pixels, space=space, float_white=1, jpeg=None)

    def decode(self, pixels: Pixels, corner: tuple[int, int] = (0, 0), scale: int = 1) -> Pixels:
        """What a network made of the encoded input, in the input's own type, curve and range.

        It may be a part, which starts at the input's row and column `corner`.
        """
        dtype, white = self.original.pixels.dtype, self.original.white
        if pixels.dtype.kind == "u":
            return pixels

        def decoded(colour: Floats) -> Floats:
            colour = self.shoulder.expanded(colour)
            return to_linear(colour) if self.linear else colour

        result = _mapped(pixels, 1, decoded, dtype, white)
        if dtype.kind == "f":
            self._add_suns(Picture(result).colour, corner, scale)
        return result

    @property
    def _bends(self) -> bool:
        return self.linear or self.ceiling > 1

    def _add_suns(self, colour: Floats, corner: tuple[int, int], scale: int) -> None:
        """Enlarged bilinearly, which keeps the sum of their light and cannot ring."""
        places = [
            start + (np.arange(length) + 0.5) / scale - 0.5 for start, length in zip(corner, colour.shape, strict=False)
        ]
        around = [np.arange(np.floor(each[0]), each[-1] + 2, dtype=int) for each in places]
        light = self.original.colour.take(around[0], 0, mode="clip").take(around[1], 1, mode="clip")
        if not (light := (light - np.float32(self.ceiling * self.original.white)).clip(0)).any():
            return
        for axis, (wanted, given) in enumerate(zip(places, around, strict=True)):
            share, first = np.modf(wanted - given[0])
            low, high = (light.take(first.astype(int) + step, axis) for step in (0, 1))
            light = low + (high - low) * np.expand_dims(share.astype(np.float32), (1 - axis, 2))
        colour += light


def _ceiling_of(picture: Picture) -> float:
    """The brightest value away from any sun, which is what far outshines both white and most of the picture."""
    colour = picture.colour
    if colour.dtype.kind != "f" or colour.max() <= picture.white:
        return 1.0
    cells = colour.max(2) / picture.white
    usual = max(1.0, np.quantile(cells[:: len(cells) // 500 + 1], 0.9))
    for axis in (0, 1):
        cells = np.maximum.reduceat(cells, range(0, cells.shape[axis], _CELL), axis)
    nearby = sliding_window_view(np.pad(cells, 1), (3, 3)).max((2, 3))
    return float(cells[nearby <= _SUN * usual].max(initial=usual))


def in_srgb(picture: Picture) -> Picture:
    """In its own type and range."""
    if are_alike(picture.space, SRGB):
        return replace(picture, space=SRGB)
    return replace(picture, pixels=srgb_converter(picture)(picture.pixels), space=SRGB, jpeg=None)


def srgb_converter(picture: Picture) -> Callable[[Pixels], Pixels]:
    """For any part of a picture or of its result. HDR's highlights are rolled off, and not cut."""
    space, white = picture.space, picture.white
    brightest = converted(np.full((1, 1, 1), picture.colour.max() / white, np.float32), space, SRGB)
    shoulder = Shoulder.up_to(to_linear(brightest).item() if space.hdr else 1)

    def convert(colour: Floats) -> Floats:
        colour = converted(colour, space, SRGB).clip(0)
        return from_linear(shoulder.compressed(to_linear(colour))) if space.hdr else colour

    return lambda pixels: _mapped(pixels, white, convert, pixels.dtype, white)


def _mapped(pixels: Pixels, white: int, change: Callable[[Floats], Floats], dtype: DTypeLike, new_white: int) -> Pixels:
    """`change` takes and gives colour with white at 1. Alpha is only scaled."""
    height, width, _ = pixels.shape
    result, rows = None, max(1, _BAND // width)
    for top in range(0, height, rows):
        band = pixels[top : top + rows].astype(np.float32) / white
        colour = Picture(band).colour
        band = np.dstack([change(colour), band[..., colour.shape[2] :]]) * new_white
        if result is None:
            result = np.empty((height, width, band.shape[2]), dtype)
        result[top : top + rows] = band.round().clip(0, new_white) if result.dtype.kind == "u" else band
    assert result is not None
    return result
