"""Brings a picture into the space that networks work in, and back; or into sRGB, for good."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike

from redetail.imaging.colour import SRGB, Floats, Space, are_alike, converted, from_linear, is_linear, to_linear
from redetail.imaging.picture import Picture, Pixels

_LOWEST_KNEE = 0.6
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

    It is measured once, on the whole input, so that all its tiles, previews and references agree.
    """

    space: Space
    dtype: np.dtype[np.generic]
    white: int
    linear: bool
    shoulder: Shoulder

    @classmethod
    def of(cls, picture: Picture) -> "WorkingSpace":
        linear, brightest = is_linear(picture.space), np.ones(1, np.float32)
        if picture.pixels.dtype.kind == "f":
            brightest *= picture.colour.max() / picture.white
        shoulder = Shoulder.up_to((from_linear(brightest) if linear else brightest).item())
        return cls(picture.space, picture.pixels.dtype, picture.white, linear, shoulder)

    def encode(self, picture: Picture) -> Picture:
        """The input, or any other picture that is to be compared with it. Most come back as they are."""
        pixels, alike = picture.pixels, are_alike(picture.space, self.space)
        in_range = pixels.dtype.kind == "u" or (picture.white == 1 and pixels.max() <= 1)
        if alike and in_range and not self._bends:
            return picture

        def encoded(colour: Floats) -> Floats:
            if not alike:
                colour = converted(colour, picture.space, self.space).clip(0)
            return self.shoulder.compressed(from_linear(colour) if self.linear else colour)

        pixels = _mapped(pixels, picture.white, encoded, np.float32, 1)
        return replace(picture, pixels=pixels, space=self.space, float_white=1, jpeg=None)

    def decode(self, pixels: Pixels) -> Pixels:
        """Any part of what a network made of the encoded input, in the input's own type, curve and range."""
        if pixels.dtype.kind == "u" or (self.white == 1 and not self._bends):
            return pixels

        def decoded(colour: Floats) -> Floats:
            colour = self.shoulder.expanded(colour)
            return to_linear(colour) if self.linear else colour

        return _mapped(pixels, 1, decoded, self.dtype, self.white)

    @property
    def _bends(self) -> bool:
        return self.linear or self.shoulder != Shoulder()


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
