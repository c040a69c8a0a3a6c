"""What a GPU would be asked to do, counted on the meta device. Reading a number back fails there, so nothing waits."""

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.measuring import print_header, print_row
from redetail.backends import prepare
from redetail.backends.pytorch import TorchBackend
from redetail.networks.presets import build_network


class Counter(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.count += not operation.is_view
        return operation(*args, **(kwargs or {}))


def operations_in_a_pass() -> None:
    print_header("Network, 256²", "Operations, plain", "On the PyTorch engine")
    for preset in ("atd-tiny", "atd-light", "atd"):
        with torch.device("meta"):
            network, image = build_network(preset), torch.empty(1, 3, 256, 256)
        print_row(preset, *(f"{_count(network, image, engine):,}" for engine in (False, True)))


@torch.no_grad()
def _count(network: torch.nn.Module, image: torch.Tensor, engine: bool) -> int:
    if engine:
        prepare(network, TorchBackend())(image)  # the first pass makes the masks
    with Counter() as counter:
        network(image)
    return counter.count
