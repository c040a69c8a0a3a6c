"""From libvips's images to pictures."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyvips

from redetail.imaging.colour import SRGB, Space
from redetail.imaging.contents import Contents
from redetail.imaging.exif import orientation_of
from redetail.imaging.metadata import upright, upright_size
from redetail.imaging.picture import Metadata, Picture
from redetail.imaging.vips import cmyk_to_srgb, field, from_array, to_array, turned


def to_picture(image: pyvips.Image, metadata: Metadata) -> Picture:
    """Upright, and grey or RGB."""
    space, notes = Space(field(image, "icc-profile-data")), []
    if image.interpretation == "cmyk":
        image, note = cmyk_to_srgb(image)
        space, notes = SRGB, [note]
    pixels = to_array(turned(image, orientation_of(metadata.exif)))
    return Picture(pixels, space, upright(metadata), notes=tuple(notes))


def stacked_frames(
    load: Callable[[], pyvips.Image], metadata: Metadata, delays: Sequence[int], plays: int, lossy: bool = False
) -> Contents:
    """A GIF or an animated WebP, whose frames libvips gives one below the other."""
    header = load()
    width, height, space = header.width, header.height // len(delays), Space(field(header, "icc-profile-data"))

    def frames() -> Iterator[np.ndarray]:
        region = pyvips.Region.new(load())
        for index in range(len(delays)):
            yield np.frombuffer(region.fetch(0, index * height, width, height), np.uint8).reshape(height, width, -1)

    def decode() -> Iterator[Picture]:
        # Most use transparency only for what stays from the frame before.
        bands = 4 if header.bands == 4 and any(frame[..., 3].min() < 255 for frame in frames()) else 3
        for frame, delay in zip(frames(), delays, strict=True):
            yield replace(to_picture(from_array(frame[..., :bands]), metadata), space=space, delay=delay)

    sizes = [upright_size(width, height, metadata)] * len(delays)
    return Contents(sizes, decode, "animation" if len(delays) > 1 else "still", lossy, plays)
