"""Losses on the pixels themselves. Each is a mean over samples, so a batch may be split in any way."""

import torch.nn.functional as F
from torch import Tensor

CALM = 1.5 / 255  # the step between neighbours at which a target counts as half smooth


def pixel_loss(kind: str, output: Tensor, target: Tensor) -> Tensor:
    error = output - target
    if kind == "l1":
        return error.abs().mean()
    if kind == "charbonnier":
        return (error.square() + 1e-3).sqrt().mean()
    if kind == "psnr":  # easy and hard samples weigh alike; the floor, 40 dB, keeps perfect ones from ruling
        return (error.square().mean((1, 2, 3)) + 1e-4).log().mean()
    if kind == "log-l1":  # as steep as L1 at an error of 8 levels, and up to five times as steep on easy samples
        return 0.04 * (error.abs().mean((1, 2, 3)) / 0.008).log1p().mean()
    return error.square().mean()


def tone_loss(output: Tensor, target: Tensor) -> Tensor:
    return pooled(output - target, 16).abs().mean()


def smoothness_loss(output: Tensor, target: Tensor) -> Tensor:
    """Feature losses reward any texture that is like the target's grain, and a network answers with a weave."""
    error = output - target
    loss = error.new_zeros(())
    for axis in (2, 3):
        activity = pooled(target.diff(dim=axis).abs(), 8).mean(1, keepdim=True)
        calm = 1 / (1 + (activity / CALM).square())
        loss = loss + (calm * pooled(error.diff(dim=axis).abs(), 8)).mean()
    return loss


def pooled(image: Tensor, side: int) -> Tensor:
    return F.avg_pool2d(image, side, ceil_mode=True)
