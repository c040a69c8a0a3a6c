"""From libvips's images to pictures."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import pyvips

from redetail.imaging.colour import SRGB, Space
from redetail.imaging.contents import Contents
from redetail.imaging.exif import orientation_of
from redetail.imaging.metadata import upright
from redetail.imaging.picture import Metadata, Picture, Pixels, Size
from redetail.imaging.vips import cmyk_to_srgb, field, from_array, to_array, turned


def to_picture(image: pyvips.Image, metadata: Metadata) -> Picture:
    """Upright, and grey or RGB."""
    space, notes = Space(field(image, "icc-profile-data")), []
    if image.interpretation == "cmyk":
        image, note = cmyk_to_srgb(image)
        space, notes = SRGB, [note]
    pixels = to_array(turned(image, orientation_of(metadata.exif)))
    return Picture(pixels, space, upright(metadata), notes=tuple(notes))


def animation(
    frames: Callable[[], Iterable[Pixels]],
    template: Callable[[], Picture],
    size: Size,
    delays: Sequence[int],
    plays: int,
) -> Contents:
    """`frames` gives them whole and with alpha, as they are stored. All else is as `template` has it."""

    def decode() -> Iterator[Picture]:
        picture = template()
        orientation = orientation_of(picture.metadata.exif)
        # Most use transparency only for what stays from the frame before.
        is_clear = any(frame[..., -1].min() < picture.white for frame in frames())
        for frame, delay in zip(frames(), delays, strict=True):
            pixels = to_array(turned(from_array(frame if is_clear else frame[..., :-1]), orientation))
            yield replace(picture, pixels=pixels, delay=delay)

    return Contents([size] * len(delays), decode, "animation" if len(delays) > 1 else "still", plays=plays)
