"""What a GPU would be asked to do, counted on the meta device. Reading a number back fails there, so nothing waits."""

from typing import Any
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.measuring import print_header, print_row
from redetail.backends import Backend, prepare
from redetail.backends.gpu import backend as gpu
from redetail.backends.gpu import heads, kernels
from redetail.backends.pytorch import TorchBackend
from redetail.networks.presets import build_network


class Counter(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.count += not (operation.is_view or "empty" in operation.__name__)
        return operation(*args, **(kwargs or {}))

    def launch(self, *arguments: Any, **constants: Any) -> None:
        self.count += 1


def operations_in_a_pass() -> None:
    print_header("Network, 256²", "Operations, plain", "On the PyTorch engine", "On the Triton engine")
    for preset in ("atd-tiny", "atd-light", "atd"):
        with torch.device("meta"):
            network, image = build_network(preset), torch.empty(1, 3, 256, 256)
        backends = None, TorchBackend(), gpu.TritonBackend()
        print_row(preset, *(f"{launches(network, image, backend):,}" for backend in backends))


@torch.no_grad()
def launches(network: torch.nn.Module, image: torch.Tensor, backend: Backend | None) -> int:
    """Views and allocations are left out."""
    with (
        patch.object(gpu, "kernel_devices", return_value=("meta",)),
        patch.object(gpu, "watched", return_value=False),  # or the counter would make them step aside
        patch.object(heads, "watched", return_value=False),
    ):
        for _ in range(2):  # the first pass makes the masks and layouts
            with Counter() as counter, patch.object(kernels, "runner", counter.launch):
                (prepare(network, backend) if backend else network)(image)
    return counter.count
