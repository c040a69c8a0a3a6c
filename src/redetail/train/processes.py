"""The processes that torchrun started, or the only one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import Tensor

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

    @property
    def share(self) -> slice:
        """Of a batch's samples."""
        return slice(self.rank, None, self.count)

    def add_up(self, tensors: list[Tensor]) -> None:
        """Each tensor becomes its sum over the processes."""
        if self.count > 1:
            dist.all_reduce(flat := torch.cat([tensor.flatten() for tensor in tensors]))
            for tensor, part in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
                tensor.copy_(part.view(tensor.shape))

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
