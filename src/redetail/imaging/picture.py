"""The one value that files, arrays, references and frames all become."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from redetail.imaging.colour import SRGB, Space
from redetail.imaging.jpeg import JpegTables

MAX_PIXELS = 1_000_000_000  # an A4 scan at 2,400 dpi has 560 million
BRIGHTEST = 65_504  # times white, for floats: the most that a half float holds
SCREEN_RESOLUTION = (72 / 25.4, 72 / 25.4)  # pixels in a millimetre

Pixels = NDArray[Any]
Size = tuple[int, int]  # width and height


@dataclass(frozen=True)
class GainMap:
    """A second JPEG inside a JPEG, which says how much brighter each place is on an HDR screen."""

    jpeg: bytes
    announcement: bytes = b""  # the segments of the main picture that tell of it
    share: float = 1.0  # its longer side, over the picture's
    orientation: int = 1


@dataclass(frozen=True)
class Metadata:
    """What goes from a picture to its restored copy, beside the pixels."""

    resolution: tuple[float, float] = SCREEN_RESOLUTION
    exif: bytes = b""  # from its byte order mark on
    xmp: bytes = b""
    extended_xmp: bytes = b""  # what a JPEG holds beyond its one segment of XMP
    iptc: bytes = b""  # bare records
    texts: tuple[bytes, ...] = ()  # a PNG's text chunks: each one's type, then its data
    comments: tuple[bytes, ...] = ()  # a JPEG's or a GIF's
    gain_map: GainMap | None = None
    calibration: dict[int, Any] = field(default_factory=dict)  # TIFF tags that tie pixels to a map or a microscope


@dataclass(frozen=True, eq=False)
class Picture:
    pixels: Pixels  # upright HWC: grey or RGB, then alpha if any; uint8, uint16 or float32
    space: Space = SRGB
    metadata: Metadata = field(default_factory=Metadata)
    float_white: int = 1  # floats may also be in 0..255 or 0..65535
    alpha: Literal["transparency", "data"] = "transparency"  # colour is never premultiplied
    wraps: tuple[bool, bool] = (False, False)  # whether opposite edges meet: down, and across
    jpeg: JpegTables | None = None  # how these very pixels were quantised
    lossy: bool = False
    delay: int = 0  # milliseconds, for a frame of an animation
    notes: tuple[str, ...] = ()

    @property
    def colour(self) -> Pixels:
        return self.pixels[..., : 3 if self.pixels.shape[2] > 2 else 1]

    @property
    def has_alpha(self) -> bool:
        return self.pixels.shape[2] in (2, 4)

    @property
    def size(self) -> Size:
        return self.pixels.shape[1], self.pixels.shape[0]

    @property
    def white(self) -> int:
        """Also the value of opaque alpha."""
        return self.float_white if self.pixels.dtype.kind == "f" else int(np.iinfo(self.pixels.dtype).max)

    def noting(self, *notes: str) -> "Picture":
        return replace(self, notes=(*self.notes, *notes))

    def with_metadata(self, **changes: Any) -> "Picture":
        return replace(self, metadata=replace(self.metadata, **changes))


def widened(levels: Pixels, bits: int) -> Pixels:
    """Levels of so many bits as uint8 or uint16, with white as white."""
    wider = np.uint8 if bits <= 8 else np.uint16
    return np.asarray(np.linspace(0, np.iinfo(wider).max, 2**bits).round().astype(wider)[levels])


def in_full_range(levels: Pixels) -> Pixels:
    """From video's levels, which in 8 bits put black at 16 and white at 235."""
    peak = np.iinfo(levels.dtype).max
    table = (np.arange(peak + 1) * (256 / (peak + 1)) - 16) * (peak / 219)
    return np.asarray(table.round().clip(0, peak).astype(levels.dtype)[levels])


def unpremultiplied(pixels: Pixels) -> Pixels:
    colour, alpha = pixels[..., :-1].astype(np.float32), pixels[..., -1:]
    np.divide(colour, alpha, out=colour, where=alpha > 0)
    if pixels.dtype.kind == "u":
        colour = (colour.clip(max=1) * np.iinfo(pixels.dtype).max).round()
    return np.dstack([colour.astype(pixels.dtype), alpha])


def with_float_range(picture: Picture) -> Picture:
    """Floats do not say where their white is, so it is judged from their values."""
    if picture.pixels.dtype.kind != "f":
        return picture
    pixels, channels = picture.pixels, picture.colour.shape[2]
    white = _white_of(picture.colour)
    # Noise and wide gamuts stray a little under 0. What lies far under it marks missing data.
    low, high = np.array([(-white, white * BRIGHTEST)] * channels + [(0, white)] * picture.has_alpha, np.float32).T
    if picture.has_alpha and white > 1 and pixels[..., -1].max() <= 1:  # alpha in 0..1 beside colour that is not
        pixels = np.dstack([picture.colour, pixels[..., -1] * white])
    if not (pixels.min() >= 0 and (pixels.max(0).max(0) <= high).all()):
        pixels = np.nan_to_num(pixels).clip(low, high)
        picture = picture.noting(f"values outside 0..{high[0]:g} were clipped")
    return replace(picture, pixels=pixels, float_white=white)


def _white_of(colour: Pixels) -> int:
    """True HDR is mostly under 1, however bright its sun is, and is not made of whole numbers."""
    step = max(1, round((colour.size / 1e6) ** 0.5))
    sample = colour[::step, ::step]
    lit = sample[(sample > 0) & np.isfinite(sample)]
    if not lit.size or lit.max() <= 1:
        return 1
    median, bright = np.quantile(lit, (0.5, 0.9))
    if median <= 2 and (median == 1 or (lit % 1).any()):
        return 1
    return 255 if bright <= 2 * 255 else 65535
