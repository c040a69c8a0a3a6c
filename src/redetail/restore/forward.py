"""Gives a network a batch in the form that it takes, and makes sure of what comes back."""

import threading
from collections.abc import Callable

import torch
from torch import Tensor

from redetail.backends import backend_of, in_fp32
from redetail.errors import InputError
from redetail.networks.base import Network
from redetail.ops.pixels import grey, with_channels

Note = Callable[[str], None]

_CHANGING_PRECISION = threading.Lock()


def forward(network: Network, images: Tensor, guidance: list[Tensor], note: Note) -> Tensor:
    """`images` is [B, 1 or 3, H, W]. The result has as many channels, lies on the same device, and is finite."""
    result, precision = unchecked(network, images, guidance, note), backend_of(network).precision
    if precision != "fp32" and not result.sum().isfinite():
        note(f"{precision} overflowed, so some tiles were redone in fp32")
        with _CHANGING_PRECISION, in_fp32(network):
            result = unchecked(network, images, guidance, note)
    if not result.sum().isfinite():
        raise InputError("the model gives numbers that are not finite, even in fp32; try another model")
    return result


@torch.no_grad()
def unchecked(network: Network, images: Tensor, guidance: list[Tensor], note: Note) -> Tensor:
    """As `forward`, but the result may have overflowed, since nothing here waits for the device."""
    channels, weight = network.config.channels, next(network.parameters())
    if images.shape[1] > channels:
        note("the model is grey, so red, green and blue were restored one by one")
        return torch.cat([unchecked(network, planes, [], note) for planes in images.split(1, 1)], 1)
    result: Tensor = network(*(x.to(weight) for x in (with_channels(images, channels), *guidance))).to(images)
    for sentence in backend_of(network).take_notes():
        note(sentence)
    return grey(result) if images.shape[1] == 1 else result
