"""How an aligned frame differs from the input in sharpness and in noise.

All of it is measured on pairs of patches, [N, C, H, W], that show the same thing.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from redetail.ops.pixels import grey, ramp
from redetail.ops.resize import blur

LEVEL = 1 / 255
_RINGS = torch.tensor([0.03, 0.09, 0.14, 0.19, 0.24, 0.31, 0.4, 0.6])  # their edges, in cycles a pixel
_MIDDLES = (_RINGS[1:] + _RINGS[:-1]) / 2


def likeness(own: Tensor, seen: Tensor) -> tuple[Tensor, Tensor]:
    """For each pair, the correlation of their coarse texture, and the strength of the input's."""
    first, second = ((blur(luma, 1.5) - blur(luma, 5.0)).flatten(1) for luma in (grey(own), grey(seen)))
    return F.cosine_similarity(first, second), first.norm(dim=1)


class Spectra:
    """The energy of the input's patches, of the frame's, and what they share: each is [N, rings, 4 directions]."""

    def __init__(self, own: Tensor, seen: Tensor) -> None:
        line = torch.hann_window(own.shape[-1] + 1)[1:]
        window = line[:, None] * line / line.square().sum()
        first, second = (torch.fft.fft2((x - x.mean((2, 3), keepdim=True)) * window) for x in (own, seen))
        along = torch.fft.fftfreq(own.shape[-1])
        rings = torch.bucketize(torch.hypot(along[:, None], along), _RINGS)
        # Directions are kept apart, since a shake blurs only one.
        directions = (torch.atan2(along[:, None], along) * 4 / math.pi).round().long() % 4
        bands = F.one_hot(4 * rings + directions).flatten(0, 1)[:, 4 : 4 * len(_RINGS)].float()
        bands /= bands.sum(0).clamp(min=1)
        self.mine, self.theirs, self.shared = (
            ((a * b.conj()).real.mean(1).flatten(1) @ bands).unflatten(1, (-1, 4))
            for a, b in ((first, first), (second, second), (first, second))
        )
        self.order = order = self.shared[:, :2].clamp(min=1e-9).log().sum((1, 2)).argsort()  # from calm to busy
        self._calm, self._busy = order[: math.ceil(len(order) / 4)], order[len(order) // 2 :]

    def unexplained(self) -> Tensor:
        """For each ring, what the frame cannot predict of the input at any contrast, in the better patches."""
        mine, theirs, shared = (x.mean(2) for x in (self.mine, self.theirs, self.shared))
        return (mine - shared.square() / (theirs + 1e-12)).quantile(0.3, 0).clamp(min=1e-12)

    def equaliser(self, reach: int) -> Tensor:
        """The kernel that gives the frame the input's contrast in every ring. It hardly ever sharpens."""
        gains = self._gains().clamp(max=1.1)
        return round_kernel(2 * reach + 1, lambda x: torch.from_numpy(np.interp(x, [0, *_MIDDLES], [1, *gains])))

    def blurred(self) -> float:
        """From 0 to 1: whether the input is a blurred form of the frame, in any direction.

        Sharpening, too, gives a frame more contrast, but by one factor at all fine scales. A true blur takes ever
        more from ever finer detail. And marks drawn on a copy are fine detail, but strengthen nothing that was there.
        """
        mine, theirs, shared = map(self._scene, (self.mine, self.theirs, self.shared))
        kept, weights = (mine / theirs).sqrt(), theirs[3:6].sqrt()
        gaussian = kept[1].clamp(max=1) ** (_MIDDLES[3:6, None] / _MIDDLES[1]) ** 2
        excess = ((kept[3:6] - gaussian.clamp(max=0.35)) * weights).sum(0) / weights.sum(0)
        stronger = (shared / mine)[:4].amax(0)
        return float((ramp(excess, 0.2, 0.12) * ramp(stronger, 1.25, 1.5)).max())

    def explained(self) -> float:
        """From 0 to 1: whether the frame accounts for the input's coarse texture, all but the noise."""
        left = self.unexplained()
        return float(
            ramp((left[:2] - left[4]).sum() / (self.mine[:, :2].mean(2).quantile(0.3, 0).sum() + 1e-12), 0.04, 0.02)
        )

    def noise_share(self) -> float:
        """How much of what the two differ by is the input's own noise. Of a sharpened copy's difference, none is."""
        gains = self._gains()[:5]  # beyond these rings, resampling would tell
        mine, theirs, shared = (x[self._calm, :5].mean(2) for x in (self.mine, self.theirs, self.shared))
        own, other = (x.median(0).values for x in (mine - gains * shared, gains**2 * theirs - gains * shared))
        total = (own + other).clamp(min=1e-12)
        trust = (total / (mine.median(0).values + total)).square()  # a ring with little of the scene tells most
        return float(((trust * own / total).sum() / trust.sum()).clamp(0, 1))

    def calm_texture(self) -> Tensor:
        """The input's fine energy where it has least."""
        return self.mine[self._calm, 4].mean(1).median().clamp(min=1e-12)

    def difference(self) -> tuple[Tensor, Tensor]:
        """For each ring, the variance by which the two differ: in a calm patch, and in a typical one."""
        apart = (self.mine + self.theirs - 2 * self.shared).mean(2).clamp(min=1e-12)
        return apart[self._calm].median(0).values, apart.median(0).values

    def _gains(self) -> Tensor:
        return (self._scene(self.mine).sum(1) / self._scene(self.theirs).sum(1)).sqrt()

    def _scene(self, energies: Tensor) -> Tensor:
        """Noise is in calm and busy patches alike, so what the busy ones have more is the scene's.

        A little of the rest is left, for a scene that is as busy in one place as in another.
        """
        busy = energies[self._busy].mean(0)
        return (busy - 0.9 * energies[self._calm].mean(0)).maximum(0.1 * busy).clamp(min=(0.3 * LEVEL) ** 2)


def round_kernel(side: int, gain: Callable[[Tensor], Tensor]) -> Tensor:
    """The kernel with this `gain` at each frequency, in cycles a pixel, whatever the direction."""
    along = torch.fft.fftfreq(side)
    kernel: Tensor = torch.fft.fftshift(torch.fft.ifft2(gain(torch.hypot(along[:, None], along))).real).float()
    return kernel


def fit_blur(own: Tensor, wide: Tensor) -> Tensor:
    """The kernel that best turns `wide`, the frame's patches with a margin of its reach, into the input's.

    Least squares, by descent in which each frequency is scaled by its power.
    """
    size, reach = wide.shape[2:], (wide.shape[2] - own.shape[2]) // 2
    target, source = (x - x.mean((2, 3), keepdim=True) for x in (grey(own), grey(wide)))
    energies = target.square().mean((2, 3), keepdim=True)
    weights = (energies + (6 / 255) ** 2).rsqrt()
    spectra = torch.fft.rfft2(source)
    power = (spectra * weights).abs().square().sum((0, 1))
    power = power + 0.3 * power.median() + 1e-9

    def cut(spectrum: Tensor) -> Tensor:
        taps: Tensor = torch.fft.irfft2(spectrum, size)
        return taps[: 2 * reach + 1, : 2 * reach + 1]

    def blurred(kernel: Tensor) -> Tensor:
        x: Tensor = torch.fft.irfft2(spectra * torch.fft.rfft2(kernel, size), size)[..., 2 * reach :, 2 * reach :]
        return x - x.mean((2, 3), keepdim=True)

    kernel, error, way, last = torch.zeros(2 * reach + 1, 2 * reach + 1), target, 0.0 * cut(power), None
    for turn in range(40):
        if turn in (10, 20):  # what moved is not to be explained by a blur
            errors = error.square().mean((2, 3), keepdim=True)
            usual = errors.median() + 0.01 * energies + 1e-9  # most patches may be flat, and have no error to show
            weights, last = (errors + usual).rsqrt() / (1 + errors / (6 * usual)), None
        padded = F.pad(error * weights.square(), (2 * reach, 0, 2 * reach, 0))
        slope = cut((torch.fft.rfft2(padded) * spectra.conj()).sum((0, 1)))
        scaled = cut(torch.fft.rfft2(slope, size) / power)
        steepness = (slope * scaled).sum() + 1e-30
        way, last = scaled if last is None else scaled + way * steepness / last, steepness
        change = blurred(way)
        length = (slope * way).sum() / ((change * weights).square().sum() + 1e-30)
        kernel, error = kernel + length * way, error - length * change
    return kernel / kernel.sum().clamp(min=0.1)


def through_blur(wide: Tensor, kernel: Tensor) -> Tensor:
    """Only where the whole kernel fits."""
    size = [side + -side % 32 for side in wide.shape[-2:]]
    x: Tensor = torch.fft.irfft2(torch.fft.rfft2(wide, size) * torch.fft.rfft2(kernel, size), size)
    return x[..., len(kernel) - 1 : wide.shape[-2], len(kernel) - 1 : wide.shape[-1]]
