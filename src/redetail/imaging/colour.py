"""Colour spaces, and the way from one to another. LittleCMS does the work, but for HDR's curves, which ICC lacks."""

import struct
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]

_D65 = 0.3127, 0.329
SRGB_POINTS = (*_D65, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)  # x and y of white, red, green and blue
# Primaries and transfer curves, as ITU-T H.273 numbers them.
_POINTS = dict.fromkeys((0, 1, 2, 5, 6, 7, 22), SRGB_POINTS) | {
    4: (0.31, 0.316, 0.67, 0.33, 0.21, 0.71, 0.14, 0.08),
    9: (*_D65, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046),
    11: (0.314, 0.351, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06),
    12: (*_D65, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06),
}
_GAMMAS = {5: 2.8, 8: 1.0, 17: 2.6}  # viewers show the other ordinary curves as sRGB's
_PQ, _HLG = 16, 18
_PAPER_WHITE = 203  # nits, as in ITU-R BT.2408
_PROFILE_DATE = struct.pack(">6H", 2000, 1, 1, 0, 0, 0)  # and not now, so that one input gives one output
_RELATIVE_COLORIMETRIC = 1


@dataclass(frozen=True)
class Space:
    """With neither field, sRGB."""

    profile: bytes = b""  # ICC
    hdr: tuple[int, int] | None = None  # the numbers of its primaries and of its curve, which is PQ or HLG

    def fits(self, channels: int) -> bool:
        """Whether the profile is for so many channels of colour."""
        return self.profile[16:20] == (b"GRAY" if channels == 1 else b"RGB ")


SRGB = Space()


def named_space(name: str, **settings: Any) -> Space:
    profile = imagecodecs.cms_profile(name, **settings)
    return Space(profile[:24] + _PROFILE_DATE + profile[36:])


def space_from(points: tuple[float, ...] | None, gamma: float | None) -> Space:
    """Grey if it has no `points`, and with sRGB's curve if it has no `gamma`."""
    table = (to_linear(np.linspace(0, 1, 1024, dtype=np.float32)) * 65535).round().astype(np.uint16)
    curve: dict[str, Any] = {"gamma": gamma} if gamma else {"transferfunction": table}
    if points is None:
        return named_space("gray", whitepoint=list(_D65), **curve)
    return named_space("rgb", whitepoint=list(points[:2]), primaries=list(points[2:]), **curve)


def coded_space(primaries: int, curve: int, channels: int, profile: bytes = b"") -> Space | None:
    """A space that a file gives by numbers, which only for HDR outrank its profile. None if they are not known."""
    if profile and curve not in (_PQ, _HLG):
        return Space(profile)
    if primaries not in _POINTS:
        return None
    if curve in (_PQ, _HLG):
        return Space(hdr=(primaries, curve))
    points, gamma = _POINTS[primaries] if channels == 3 else None, _GAMMAS.get(curve)
    return space_from(points, gamma) if gamma or points not in (None, SRGB_POINTS) else SRGB


def to_linear(values: Floats) -> Floats:
    """sRGB's curve, carried on past 0 and 1."""
    return np.where(values > 0.04045, ((np.abs(values) + 0.055) / 1.055) ** 2.4, values / 12.92)


def from_linear(light: Floats) -> Floats:
    return np.where(light > 0.0031308, 1.055 * np.abs(light) ** (1 / 2.4) - 0.055, light * 12.92)


@lru_cache(maxsize=16)
def is_linear(space: Space) -> bool:
    """Whether its values are nearer to amounts of light than to sRGB's levels."""
    middle = converted(np.full((1, 1, 1), 0.5, np.float32), space, SRGB)
    return bool(not space.hdr and to_linear(middle).item() > 0.5**1.5)


@lru_cache(maxsize=16)
def are_alike(space: Space, other: Space) -> bool:
    """To half a level, as the many profiles of sRGB are."""
    if space == other:
        return True
    colours = np.mgrid[:6, :6, :6].T.reshape(6, 36, 3).astype(np.float32) / 5
    colours = colours[..., :1] if space.fits(1) else colours
    return bool(np.abs(converted(colours, space, other) - colours).max() < 0.5 / 255)


def converted(colour: Floats, source: Space, target: Space) -> Floats:
    """HWC with white at 1. Grey stays grey, and colour becomes grey only for a grey profile."""
    if source == target:
        return colour
    is_grey = colour.shape[2] == 1
    if source.hdr:
        colour = _hdr_to_light(colour, source.hdr[1])
    own, other = _profile_of(source, is_grey), _profile_of(target, True)
    if is_grey and own[16:20] != b"GRAY":
        colour = colour.repeat(3, 2)
    result = _transformed(colour, own, other)
    result = result[..., 1:2] if is_grey and result.shape[2] == 3 else result
    return _hdr_from_light(result, target.hdr[1]) if target.hdr else result


def _transformed(colour: Floats, own: bytes, other: bytes) -> Floats:
    kinds = ["gray" if profile[16:20] == b"GRAY" else "rgb" for profile in (own, other)]
    values = np.ascontiguousarray(colour[..., 0] if kinds[0] == "gray" else colour)
    result = imagecodecs.cms_transform(
        values, own, other, colorspace=kinds[0], outcolorspace=kinds[1], planar=False, intent=_RELATIVE_COLORIMETRIC
    )
    return np.asarray(result).reshape(*colour.shape[:2], -1)


@lru_cache(maxsize=16)
def _profile_of(space: Space, may_be_grey: bool) -> bytes:
    """Viewers take a picture for sRGB when its profile is damaged, or is for other channels than it has."""
    srgb = named_space("srgb").profile
    if space.hdr:
        return space_from(_POINTS[space.hdr[0]], 1.0).profile
    if not (space.fits(3) or (may_be_grey and space.fits(1))):
        return srgb
    try:
        _transformed(_transformed(np.zeros((1, 1, 3), np.float32), srgb, space.profile), space.profile, srgb)
    except imagecodecs.CmsError:
        return srgb
    return space.profile


# The constants of ITU-R BT.2100. HLG is taken without its screen's gamma, with paper white at 75%.
_M1, _M2, _C1, _C2, _C3 = 2610 / 16384, 2523 / 32, 107 / 128, 2413 / 128, 2392 / 128
_A, _B, _C, _HLG_WHITE = 0.17883277, 0.28466892, 0.55991073, 0.26496256


def _hdr_to_light(signal: Floats, curve: int) -> Floats:
    signal = signal.clip(0, 1)
    if curve == _HLG:
        return np.where(signal <= 0.5, signal**2 * 4, np.exp((signal - _C) / _A) + _B) / (12 * _HLG_WHITE)
    root = signal ** (1 / _M2)
    return np.asarray(((root - _C1).clip(0) / (_C2 - _C3 * root)) ** (1 / _M1) * (10_000 / _PAPER_WHITE))


def _hdr_from_light(light: Floats, curve: int) -> Floats:
    if curve == _HLG:
        scene = light.clip(0) * _HLG_WHITE
        high = _A * np.log((12 * scene - _B).clip(1e-6)) + _C
        return np.asarray(np.where(scene <= 1 / 12, np.sqrt(3 * scene), high))
    power = (light.clip(0) * (_PAPER_WHITE / 10_000)) ** _M1
    return np.asarray(((_C1 + _C2 * power) / (1 + _C3 * power)) ** _M2)
