"""Pictures from what Python programs hold: arrays, PIL images and tensors. This does not import torch."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyvips
from PIL import Image

from redetail.errors import require
from redetail.imaging.colour import Space
from redetail.imaging.picture import Picture, Pixels, with_float_range
from redetail.imaging.vips import cmyk_to_srgb, to_array, with_blobs

_KEPT_INFO = "icc_profile", "dpi", "exif", "xmp"


def picture_of(given: Any, name: str = "pixels") -> Picture:
    """From a PIL image, an HW or HWC array, or an HW or CHW tensor. Floats are taken as those of a file are."""
    if isinstance(given, Picture):
        return given
    if isinstance(given, Image.Image):
        require(given.width and given.height, f"{name} must not be empty")
        return with_float_range(_from_pillow(given))
    if is_tensor(given):
        planes = given.detach().cpu()
        pixels, layout = (planes.float() if planes.is_floating_point() else planes).numpy(), "CHW"
        pixels = pixels.transpose(1, 2, 0) if pixels.ndim == 3 else pixels
    else:
        pixels, layout = np.asarray(given), "HWC"
        require(pixels.ndim, f"{name} must be a PIL image, an array or a tensor, not {type(given).__name__}")
    require(
        pixels.ndim in (2, 3) and pixels.size and np.atleast_3d(pixels).shape[2] <= 4,
        f"{name} must be HW, or {layout} with 1 to 4 channels, not of shape {tuple(np.shape(given))}",
    )
    if pixels.dtype.kind == "f":
        require(np.isfinite(pixels).all(), f"{name} must be finite")
        return with_float_range(Picture(np.atleast_3d(pixels).astype(np.float32, copy=False)))
    require(pixels.dtype.name in ("uint8", "uint16"), f"{name} must be uint8, uint16 or float, not {pixels.dtype}")
    return Picture(np.atleast_3d(pixels).astype(pixels.dtype.name, copy=False))


def as_given(given: Any, pixels: Pixels) -> Any:
    """The result of `picture_of(given)`, as the same kind of thing as `given`."""
    if isinstance(given, Picture):
        return replace(given, pixels=pixels, jpeg=None)
    if isinstance(given, Image.Image):
        image = to_pillow(pixels.astype(np.int32) if given.mode == "I" else pixels)
        image.info = {name: given.info[name] for name in _KEPT_INFO if name in given.info}
        if given.mode in ("CMYK", "LAB"):  # which became sRGB
            image.info.pop("icc_profile", None)
        return image
    if is_tensor(given):
        return given.new_tensor(pixels[..., 0] if given.ndim == 2 else np.ascontiguousarray(pixels.transpose(2, 0, 1)))
    array = np.asarray(given)
    return (pixels[..., 0] if array.ndim == 2 else pixels).astype(array.dtype, copy=False)


def is_tensor(given: object) -> bool:
    return hasattr(given, "new_tensor")


def to_pillow(pixels: Pixels) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _from_pillow(image: Image.Image) -> Picture:
    profile = image.info.get("icc_profile") or b""
    if image.mode == "CMYK":
        inks = pyvips.Image.new_from_array(np.array(image), interpretation="cmyk")
        converted, note = cmyk_to_srgb(with_blobs(inks, icc_profile=profile))
        return Picture(to_array(converted), notes=(note,))
    if image.mode == "F":
        pixels = np.array(image)
    elif image.mode.startswith("I"):
        low, high = np.min(pixels := np.array(image)), np.max(pixels)
        require(low >= 0 and high <= 65535, "a PIL image of whole numbers must lie in 0..65535; convert it to mode F")
        pixels = pixels.astype(np.uint16)
    else:
        mode = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
        pixels = np.array(image.convert(mode + "A" * image.has_transparency_data))
    return Picture(np.atleast_3d(pixels), Space(b"" if image.mode == "LAB" else profile))
