"""The processes that torchrun started. A lone process is a team of one."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from redetail.ops.choice import choose_device


@dataclass(frozen=True)
class Team:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def share(self, batch: int) -> range:
        return range(batch * self.rank // self.size, batch * (self.rank + 1) // self.size)

    def wrap(self, network: nn.Module) -> nn.Module:
        return network if self.size == 1 else DistributedDataParallel(network, broadcast_buffers=False)

    def syncing(self, wrapped: nn.Module, now: bool) -> AbstractContextManager[object]:
        """Gradients are exchanged only with the last piece of a batch."""
        return wrapped.no_sync() if isinstance(wrapped, DistributedDataParallel) and not now else nullcontext()

    def mean(self, tensor: Tensor) -> Tensor:
        if self.size > 1:
            dist.all_reduce(tensor)
        return tensor.div_(self.size)

    def wait(self) -> None:
        if self.size > 1:
            dist.barrier()


@contextmanager
def assemble(device_name: str) -> Iterator[Team]:
    device = choose_device(device_name)
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield Team(device)
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    # The others wait while the leader decodes the data.
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=timedelta(hours=6))
    try:
        yield Team(device, dist.get_rank(), dist.get_world_size())
    finally:
        dist.destroy_process_group()
