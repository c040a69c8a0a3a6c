"""How an aligned frame differs from the input: in exposure, in sharpness and in noise.

All of it is measured on pairs of patches, [N, C, SIDE, SIDE], that show the same thing.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from redetail.ops.pixels import grey
from redetail.ops.resize import blur

SIDE = 32
_BANDS = (0.03, 0.09, 0.14, 0.19, 0.24, 0.29)  # their edges, in cycles a pixel; above these, resampling would tell


def likeness(own: Tensor, seen: Tensor) -> tuple[Tensor, Tensor]:
    """For each pair, the correlation of their coarse texture, and the strength of the input's."""
    first, second = ((blur(luma, 1.5) - blur(luma, 5.0)).flatten(1) for luma in (grey(own), grey(seen)))
    return F.cosine_similarity(first, second), first.norm(dim=1)


def fit_tones(own: Tensor, seen: Tensor) -> Tensor:
    """For each channel, the curve that takes the frame's tones to the input's: [C, 4]. See `toned`."""
    wanted, given = (F.avg_pool2d(x, 8).transpose(0, 1).flatten(1).double() for x in (own, seen))
    terms, weights = torch.stack([torch.ones_like(given), *_powers(given)], 2), torch.ones_like(given)
    # Where the patches leave it open, the curve is a plain gain.
    plain = F.one_hot(torch.tensor(1), 4) * (wanted.mean(1) / given.mean(1).clamp(min=1e-6))[:, None]
    for _ in range(5):
        weighted, hold = (terms * weights[..., None]).mT, 2e-5 * weights.sum(1)[:, None]
        right = (weighted @ wanted[..., None])[..., 0] + hold * plain
        curves: Tensor = torch.linalg.solve(weighted @ terms + hold[..., None] * torch.eye(4), right)
        errors = ((terms @ curves[..., None])[..., 0] - wanted).square()
        weights = 1 / (1 + errors / (4 * errors.median(1, keepdim=True).values + 1e-9)).square()
    return curves.float()


def toned(image: Tensor, curves: Tensor) -> Tensor:
    offset, *factors = curves.T[..., None, None]
    return sum((factor * power for factor, power in zip(factors, _powers(image), strict=True)), offset)


def _powers(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    return x, x * x, x * x * x


def sharpness_and_noise(own: Tensor, seen: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The log of the frame's fine contrast over the input's; and the variance that each has and the other lacks.

    A frame that was made from the input by any blur lacks nothing, and its figure is negative.
    """
    line = torch.hann_window(own.shape[-1] + 1)[1:]
    window = line[:, None] * line
    first, second = (torch.fft.fft2((x - x.mean((2, 3), keepdim=True)) * window / window.norm()) for x in (own, seen))
    along = torch.fft.fftfreq(own.shape[-1])
    rings = torch.bucketize(torch.hypot(along[:, None], along), torch.tensor(_BANDS))
    # Directions count alike, or a shake along the scene's strongest lines would not show.
    directions = (torch.atan2(along[:, None], along) * 4 / math.pi).round().long() % 4
    bands = F.one_hot(4 * rings + directions).flatten(0, 1)[:, 4 : 4 * len(_BANDS)].float()
    bands /= bands.sum(0).clamp(min=1)
    mine, theirs, shared = (
        ((a * b.conj()).real.mean(1).flatten(1) @ bands).unflatten(1, (-1, 4))
        for a, b in ((first, first), (second, second), (first, second))
    )
    order = shared[:, :2].mean(2).log1p().sum(1).argsort()
    calm, busy = order[: math.ceil(len(order) / 2)], order[len(order) // 2 :]
    # Noise is in calm and busy patches alike, so what the busy ones have more is the scene's.
    floor = 0.3 * torch.maximum(mine[calm].mean(0), theirs[calm].mean(0)) + 1e-9
    own_detail, their_detail = ((x[busy].mean(0) - x[calm].mean(0)).clamp(min=0) + floor for x in (mine, theirs))
    ratios = (their_detail / own_detail).log() / 2
    own_noise, their_noise = ((x - shared)[calm, 1:].mean((1, 2)).median() for x in (mine, theirs))
    return ratios[1:].mean(), own_noise, their_noise


def fit_blur(own: Tensor, wide: Tensor) -> Tensor:
    """The kernel that best turns `wide`, the frame's patches with a margin of its reach, into the input's.

    Least squares, by descent in which each frequency is scaled by its power.
    """
    size, reach = wide.shape[2:], (wide.shape[2] - own.shape[2]) // 2
    target, source = (x - x.mean((2, 3), keepdim=True) for x in (grey(own), grey(wide)))
    weights = (target.square().mean((2, 3), keepdim=True) + (6 / 255) ** 2).rsqrt()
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
            weights, last = (
                (errors + errors.median() + 1e-9).rsqrt() / (1 + errors / (6 * errors.median() + 1e-9)),
                None,
            )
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
