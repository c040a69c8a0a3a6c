"""Gives a network a batch in the form that it takes, and makes sure of what comes back."""

from collections.abc import Callable

import torch
from torch import Tensor

from redetail.backends import backend_of, in_fp32
from redetail.errors import InputError
from redetail.networks.base import Network
from redetail.ops.pixels import grey, with_channels


@torch.no_grad()
def forward(network: Network, images: Tensor, guidance: list[Tensor], note: Callable[[str], None]) -> Tensor:
    """`images` is [B, 1 or 3, H, W], and the result has as many channels."""
    channels = network.config.channels
    if images.shape[1] > channels:
        note("the model is grey, so red, green and blue were restored one by one")
        return torch.cat([_finite(network, [planes], note) for planes in images.split(1, 1)], 1)
    result = _finite(network, [with_channels(images, channels), *guidance], note)
    return grey(result) if images.shape[1] == 1 else result


def _finite(network: Network, inputs: list[Tensor], note: Callable[[str], None]) -> Tensor:
    weight, precision = next(network.parameters()), backend_of(network).precision
    inputs = [tensor.to(weight) for tensor in inputs]
    result: Tensor = network(*inputs).float().cpu()
    if not result.sum().isfinite() and precision != "fp32":
        note(f"{precision} overflowed, so some tiles were redone in fp32")
        with in_fp32(network):
            result = network(*inputs).float().cpu()
    if not result.sum().isfinite():
        raise InputError("the model gives numbers that are not finite, even in fp32; try another model")
    return result
