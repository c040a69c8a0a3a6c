"""PSNR, SSIM and PSNR-B of [C, H, W] images in 0..1."""

import math

import torch
from torch import Tensor

from redetail.ops.resize import blur

SSIM_WINDOW = 11


def luma(image: Tensor) -> Tensor:
    """BT.601 Y in studio range, not rounded. A grey image counts as equal red, green and blue."""
    weights = torch.tensor([65.481, 128.553, 24.966], dtype=torch.float64)[:, None, None]
    return (16 + (image * weights).sum(0, keepdim=True)) / 255


def psnr(output: Tensor, target: Tensor) -> float:
    return _decibels(_squared_error(output, target).item())


def psnr_b(output: Tensor, target: Tensor) -> float:
    """PSNR with a penalty for steps at the edges of 8×8 blocks (Yim and Bovik, 2011), averaged over channels."""
    pairs = zip(output.double(), target, strict=True)
    return sum(_decibels(_squared_error(plane, truth).item() + _blocking(plane)) for plane, truth in pairs) / len(
        output
    )


def tone_error(output: Tensor, target: Tensor) -> float:
    """The mean error that a blur of 10 pixels leaves, in levels of 255."""
    return 255 * blur(output - target, 10).abs().mean().item()


def ssim(output: Tensor, target: Tensor) -> float:
    """Wang's SSIM, over the positions where its 11×11 Gaussian fits."""
    edge = SSIM_WINDOW // 2

    def local_mean(image: Tensor) -> Tensor:
        return blur(image, 1.5)[:, edge:-edge, edge:-edge]

    x, y = output.double(), target.double()
    mean_x, mean_y = local_mean(x), local_mean(y)
    squared_means = mean_x.square() + mean_y.square()
    brightness = (2 * mean_x * mean_y + 0.01**2) / (squared_means + 0.01**2)
    covariance, variances = local_mean(x * y) - mean_x * mean_y, local_mean(x * x + y * y) - squared_means
    return (brightness * (2 * covariance + 0.03**2) / (variances + 0.03**2)).mean().item()


def _squared_error(output: Tensor, target: Tensor) -> Tensor:
    return (output.double() - target.double()).square().mean()


def _decibels(squared_error: float) -> float:
    return -10 * math.log10(squared_error) if squared_error else math.inf


def _blocking(plane: Tensor) -> float:
    at_edges, elsewhere = [], []
    for steps in (plane.diff(dim=0).square(), plane.T.diff(dim=0).square()):
        is_edge = torch.arange(len(steps)) % 8 == 7
        at_edges.append(steps[is_edge].flatten())
        elsewhere.append(steps[~is_edge].flatten())
    excess = (torch.cat(at_edges).mean() - torch.cat(elsewhere).mean()).item()
    return 3 / math.log2(min(plane.shape)) * excess if excess > 0 else 0.0
