"""The processes that torchrun started, or the only one."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from redetail.backends import choose_device
from redetail.backends.choice import cpu_only


@dataclass(frozen=True)
class Processes:
    device: torch.device
    rank: int = 0
    count: int = 1

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def share(self, batch: int) -> range:
        return range(batch * self.rank // self.count, batch * (self.rank + 1) // self.count)

    def wrap(self, network: nn.Module, has_idle_parts: bool = False) -> nn.Module:
        if self.count == 1:
            return network
        return DistributedDataParallel(network, broadcast_buffers=False, find_unused_parameters=has_idle_parts)

    def syncing(self, wrapped: nn.Module, now: bool) -> AbstractContextManager[object]:
        """Gradients are exchanged only with the last piece of a batch."""
        return wrapped.no_sync() if isinstance(wrapped, DistributedDataParallel) and not now else nullcontext()

    def mean(self, tensor: Tensor) -> Tensor:
        if self.count > 1:
            dist.all_reduce(tensor)
        return tensor.div_(self.count)

    def wait(self) -> None:
        if self.count > 1:
            dist.barrier()

    @contextmanager
    def main_first(self) -> Iterator[None]:
        if not self.is_main:
            self.wait()
        yield
        if self.is_main:
            self.wait()


@contextmanager
def join_processes(device_name: str, precision: str = "auto", engine: str = "auto") -> Iterator[Processes]:
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield Processes(choose_device(device_name, precision, engine))
        return
    # Named before it is touched, or every process would also take memory on the first GPU.
    if device_name == "cuda" or (
        device_name == "auto" and torch.cuda.is_available() and not cpu_only(precision, engine)
    ):
        device_name = f"cuda:{os.environ['LOCAL_RANK']}"
    device = choose_device(device_name, precision, engine)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    # The others wait while the main one decodes the data.
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=timedelta(hours=6))
    try:
        yield Processes(device, dist.get_rank(), dist.get_world_size())
    finally:
        dist.destroy_process_group()
