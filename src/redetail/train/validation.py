"""Scores a network on the held-out images."""

from statistics import fmean

import torch
from torch import Tensor, nn

from redetail.metrics import psnr
from redetail.ops.pixels import quantise
from redetail.train.losses import Reconstruction
from redetail.train.samples import Samples, seeded


@torch.no_grad()
def validate(
    network: nn.Module, held_out: Samples, reconstruction: Reconstruction, device: torch.device
) -> tuple[dict[str, float], list[list[Tensor]]]:
    """The scores, and an input, an output and a target for each image."""
    pictures, losses = [], []
    for index in range(len(held_out.examples)):
        target, *inputs = held_out.whole(index)
        output = network(*(image[None].to(device) for image in inputs))
        losses.append(reconstruction(output, target[None].to(device), seeded(index)).item())
        pictures.append([inputs[0], quantise(output[0].cpu()), target])
    if not pictures:
        return {}, []
    decibels = fmean(min(psnr(output, target), 100.0) for _, output, target in pictures)
    return {"psnr": decibels, "held_out_loss": fmean(losses)}, pictures
