"""What an aligned frame has to give: noise of its own, or detail that a blur took from the input.

A copy of the input has neither, however it was edited, and so gets no weight.
"""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from redetail.align.comparison import LEVEL, Spectra, fit_blur, likeness, through_blur
from redetail.align.frame import Frame, Warp, inner, usual_differences
from redetail.align.halos import softening
from redetail.align.tones import Tones
from redetail.ops.pixels import Pixels, colour_of, grey, ramp, to_tensor

SIDE, MOST_PATCHES = 32, 14  # each way
LONGEST_BLUR = 16  # its reach, in pixels
ALIKE = 0.4  # the correlation that the better of the textured patches must reach
MOST_WEIGHT = 5.0  # beside the input's 1


class Patches:
    """Samples of the input, on which every frame is judged."""

    def __init__(self, pixels: Pixels, knee: float) -> None:
        """Above `knee`, highlights were squeezed to fit, and their noise with them."""
        size = pixels.shape[:2]
        side, self.reach = min(SIDE, min(size) // 8 * 8 - 8), min(LONGEST_BLUR, max(6, min(size) // 16))
        corners = torch.cartesian_prod(
            *(torch.linspace(0, x - side, min(MOST_PATCHES, 3 * x // side)).long() for x in size)
        )
        own = torch.stack([to_tensor(colour_of(pixels)[y : y + side, x : x + side]) for y, x in corners.tolist()])
        # A border, a caption or a burnt-out sky has no noise, and says nothing of the rest.
        flat = _means(F.max_pool2d(grey(own), 4) + F.max_pool2d(-grey(own), 4) == 0)
        squeezed = _means(own > (1 + knee) / 2)
        live = flat <= flat.quantile(0.15) + 0.1
        live &= squeezed <= squeezed[live].quantile(0.25) + 0.05
        self.own, (self.rows, self.columns) = own[live], corners[live].T[..., None] + torch.arange(side) + 0.5
        self.gain = float(0.6 / _means(self.own).quantile(0.95).clamp(1e-3, 0.6))  # brightens a dark input
        self.level = LEVEL * (self.gain if pixels.dtype == np.uint8 else 1)  # at that gain, less is mere rounding


@dataclass(frozen=True)
class _View:
    """A frame's patches through a kernel, in the input's tones. All but `tones` is at the patches' gain."""

    tones: Tones
    own: Tensor
    change: Tensor
    spectra: Spectra  # of the brightness

    @classmethod
    def of(cls, own: Tensor, seen: Tensor, gain: float) -> "_View":
        tones = Tones.fitted(own, seen)
        own, change = own * gain, tones.change(tones(seen) - own) * gain
        return cls(tones, own, change, Spectra(grey(own), grey(own + change)))


def judged(patches: Patches, warp: Warp, is_square: bool) -> Frame | None:
    """None if it does not show what the input shows. One that lies square, as a copy does, is judged more strictly."""
    reach, gain = patches.reach, patches.gain
    wide, missing = warp(patches.rows, patches.columns, patches.own.shape[1], reach)
    same = _showing_the_same(patches.own, inner(wide, reach), _means(missing) < 0.02)
    if same.sum() < 2:
        return None
    own, wide = patches.own[same], wide[same]
    view = _View.of(own, inner(wide, reach), gain)
    kernel, sharper, softer = view.spectra.equaliser(reach), view.spectra.blurred(), None
    if sharper:
        busiest = view.spectra.order[-96:]
        shake = fit_blur(view.own[busiest], view.tones(wide[busiest]) * gain)
        softer = softening(shake)
        sharper = min(sharper, _View.of(own, through_blur(wide, softer), gain).spectra.blurred())
        sharper *= _View.of(own, through_blur(wide, shake), gain).spectra.explained()
        sharper = max(0, 4 * sharper - 3) if is_square else sharper
        kernel = kernel.lerp(shake, sharper)
    view = _View.of(own, through_blur(wide, kernel), gain)
    noise, weight, fine = _noise(view, patches.level)
    weight *= not is_square or weight >= _beyond_a_copy(view.spectra.noise_share())
    samples = grey(view.tones(inner(wide, reach))) * gain
    return Frame(
        warp,
        kernel,
        view.tones,
        sharper,
        softening=softer if sharper else None,
        weight=weight + sharper * (MOST_WEIGHT - weight),
        fine=fine,
        gain=gain,
        noise=noise,
        usual=usual_differences(view.own, view.change),
        samples=dict(zip(same.nonzero()[:, 0].tolist(), samples, strict=True)),
    )


def _showing_the_same(own: Tensor, seen: Tensor, shown: Tensor) -> Tensor:
    """Of the patches that a frame has `shown`, those in which nothing moved and little is clipped."""
    if not shown.any():
        return shown
    alike, strength = likeness(own, seen)
    good = alike[shown & (strength >= strength[shown].quantile(0.6))].quantile(0.7)
    if good < ALIKE:
        return torch.zeros_like(shown)
    same = shown & (alike >= 0.8 * good)
    tones = Tones.fitted(own[same], seen[same])
    errors, clipped = _means(tones.change(tones(seen) - own).square()), _means(tones.clipped(seen))
    same |= shown & (errors <= 1.5 * errors[same].median())  # a flat patch has no correlation to show
    return same & (clipped <= clipped[same].quantile(0.3) + 0.02)


def _noise(view: _View, level: float) -> tuple[float, float, float]:
    """The variance of the input's own noise, the frame's weight, and how much of its finest detail is of use."""
    spectra = view.spectra
    left, (calm, typical) = spectra.unexplained(), spectra.difference()
    # Colour shows noise best. But a JPEG smooths it away, so only brightness can show that a frame is the cleaner.
    share = min(Spectra(view.own, view.own + view.change).noise_share(), max(0.5, spectra.noise_share()))
    share += min(0.1, max(-0.1, 0.5 - share)) * min(1, 4 * share)  # most frames are as noisy as the input
    noise = share * calm[1:5].mean().minimum(1.4 * left[1:5].min())
    # Noise is as strong at coarse scales as at fine ones. What compression or smoothing takes from a copy is not.
    noise *= ramp(left[1] / left[4], 0.45, 0.7)
    # And two clean pictures differ a little, by their rounding and their resampling.
    noise *= ramp(noise.sqrt(), 0.5 * level, 0.9 * level) * ramp(noise / spectra.calm_texture(), 0.004, 0.01)
    weight = noise / (typical[1:5].mean() - noise).maximum(noise / MOST_WEIGHT)
    return float(noise), float(weight), min(1, float(typical[1:4].min() / typical[5:].mean()))


def _beyond_a_copy(share: float) -> float:
    """The weight that a copy seldom reaches, for this share of the noise being the input's.

    A frame from a tripod is as noisy as the input. Compression makes a copy seem cleaner, and sharpening noisier.
    """
    return float(np.interp(share, (0.35, 0.42, 0.52, 0.67), (0.6, 0.35, 0.35, 1.2)))


def _means(patches: Tensor) -> Tensor:
    return patches.flatten(1).float().mean(1)
