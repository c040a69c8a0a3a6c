"""Fits a result to the size that was asked for, and to what its format can hold. Each loss is noted."""

from collections.abc import Iterable
from dataclasses import replace

import pyvips

from redetail.imaging.colour import SRGB, are_alike, is_linear
from redetail.imaging.formats import Format
from redetail.imaging.picture import Metadata, Picture, Pixels, Size
from redetail.imaging.spaces import srgb_converter
from redetail.imaging.vips import BAND_FORMATS, interpreted

_WORDS = {
    "exif": "EXIF",
    "xmp": "XMP",
    "iptc": "IPTC captions",
    "texts": "PNG text",
    "comments": "comment",
    "gain_map": "HDR gain map",
    "calibration": "map position or physical scale",
}


def fitted_colour(
    original: Picture, strips: Iterable[Pixels], format: Format, notes: list[str]
) -> tuple[Picture, Iterable[Pixels]]:
    """In sRGB, where the format cannot hold the picture's own space."""
    space, channels = original.space, original.colour.shape[2] if "grey" in format.holds else 3
    if space.hdr:
        reason = "" if "hdr" in format.holds else "has no tag for HDR"
    elif "profile" not in format.holds or not space.fits(channels):
        reason = "cannot hold its colour profile"
    else:
        is_cut = format.depth == 8 and original.pixels.itemsize > 1
        reason = "has too few bits for linear light" if is_cut and is_linear(space) else ""
    if reason and not are_alike(space, SRGB):
        strips = map(srgb_converter(original), strips)
        notes.append(f"{format.name} {reason}, so it was converted to sRGB")
    return replace(original, space=SRGB) if reason else original, strips


def resampled(image: pyvips.Image, original: Picture, size: Size | None) -> pyvips.Image:
    if size is None or size == (image.width, image.height):
        return image
    (width, height), white = size, original.white
    wider, taller = width / image.width, height / image.height
    is_clear = original.has_alpha and original.alpha == "transparency"
    image = interpreted(image).premultiply(max_alpha=white) if is_clear else image
    down, across = original.wraps
    if down or across:  # so that each edge is resampled with what it meets
        image = image.replicate(1 + 2 * across, 1 + 2 * down)

    def resize(part: pyvips.Image, kernel: str) -> pyvips.Image:
        if min(wider, taller) < 1:
            part = part.resize(wider, vscale=taller, kernel=kernel, gap=0)
        else:  # as `resize` would, but that shifts an enlargement by half a pixel
            way = pyvips.Interpolate.new("bilinear" if kernel == "linear" else "bicubic")
            centres = {"idx": 0.5, "idy": 0.5, "odx": -0.5, "ody": -0.5}
            part = part.affine((wider, 0, 0, taller), interpolate=way, extend="copy", premultiplied=True, **centres)
        return part.crop(width * across, height * down, width, height)

    if original.pixels.dtype.kind == "f":  # Lanczos would ring round a sun with a share of all its light
        ordinary = image.clamp(min=0, max=white)
        result = resize(ordinary, "lanczos3").clamp(min=0, max=white) + resize(image - ordinary, "linear")
    else:
        result = resize(image, "lanczos3")
    if not is_clear:
        return result
    # It would also ring round an outline, as faint specks outside it and faint holes inside.
    plain, slight = resize(image[-1], "linear"), white / 1e5
    alpha = (plain < slight).ifthenelse(0, (plain > white - slight).ifthenelse(white, result[-1]))
    return result.unpremultiply(max_alpha=white)[:-1].bandjoin(alpha.clamp(min=0, max=white))


def fitted_image(image: pyvips.Image, original: Picture, format: Format, notes: list[str]) -> pyvips.Image:
    white, band_format, bits = original.white, BAND_FORMATS[original.pixels.dtype.name], original.pixels.itemsize * 8
    if original.has_alpha and "alpha" not in format.holds:
        if original.alpha == "data":
            image = image[:-1]
            notes.append(f"{format.name} has no alpha, so that channel was left out")
        else:
            alpha = image[-1] / white
            image = image[:-1] * alpha + (1 - alpha) * white
            notes.append(f"{format.name} has no transparency, so it was flattened onto white")
    if bits > format.depth:
        if band_format == "float" and original.colour.max() > white:
            notes.append(f"{format.name} cannot hold values above {white}, so they were clipped; TIFF keeps them")
        band_format, peak = ("uchar", 255) if format.depth == 8 else ("ushort", 65535)
        image = image * (peak / white)
        notes.append(f"{format.name} cannot hold {bits} bits, so it was written in {format.depth}")
    return interpreted(image if image.format == band_format else (image + 0.5).cast(band_format))


def fitted_metadata(metadata: Metadata, format: Format, notes: list[str]) -> Metadata:
    lost = [name for name in _WORDS if getattr(metadata, name) and name not in format.holds]
    if lost:
        notes.append(f"{format.name} has no place for its {', '.join(_WORDS[name] for name in lost)}")
    return replace(metadata, **{name: getattr(Metadata(), name) for name in lost})
