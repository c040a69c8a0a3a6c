"""Scores a network on the held-out images."""

from statistics import fmean

import torch
from torch import Tensor

from redetail.metrics import psnr
from redetail.networks.base import Network
from redetail.ops.pixels import quantise, to_tensor
from redetail.restore.forward import forward
from redetail.restore.restoration import Restoration, Treatment
from redetail.train.data.samples import Samples
from redetail.train.losses import Objective
from redetail.weights.card import Guard


@torch.no_grad()
def validate(
    network: Network, held_out: Samples, objective: Objective, device: torch.device
) -> tuple[dict[str, float], list[list[Tensor]]]:
    """The scores, and an input, an output and a target for each image."""
    pictures, losses = [], []
    for index in range(len(held_out.examples)):
        scale, (target, *inputs) = held_out.whole(index)
        output = _as_users_get_it(network.at_scale(scale), inputs, held_out.recipe.guards)[None].to(device)
        losses.append(objective(output, target[None].to(device), inputs[0][None], output.new_zeros(4)).item())
        pictures.append([inputs[0], quantise(output[0].cpu()), target])
    if not pictures:
        return {}, []
    decibels = fmean(min(psnr(output, target), 100.0) for _, output, target in pictures)
    return {"psnr": decibels, "held_out_loss": fmean(losses)}, pictures


def _as_users_get_it(network: Network, inputs: list[Tensor], guards: tuple[Guard, ...]) -> Tensor:
    image, *guidance = inputs
    if guidance:  # the references were aligned when the example was made
        return forward(network, image[None], [x[None] for x in guidance], lambda note: None)[0]
    return to_tensor(Restoration(network, image.permute(1, 2, 0).numpy(), treatment=Treatment(guards)).result())
