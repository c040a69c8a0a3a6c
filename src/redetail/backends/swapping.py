"""The one step between a plain network and a back end."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from torch import nn

from redetail.backends.base import Backend, StandIn, plain_class
from redetail.backends.pytorch import TorchBackend
from redetail.backends.whole import WHOLE_NETWORKS

Module = TypeVar("Module", bound=nn.Module)


def prepare(network: Module, backend: Backend, *, checkpointing: bool = False) -> Module:
    """Put the back end's stand-ins in place. Parameters, keys and hooks stay. It may be done again."""
    stand_ins = {stand_in.replaces: stand_in for stand_in in (*WHOLE_NETWORKS, *backend.stand_ins())}
    for module in network.modules():
        if isinstance(module, StandIn):
            module.forget()
        plain = plain_class(module)
        module.__class__ = stand_ins.get(plain, plain)
        if isinstance(module, StandIn):
            module.backend, module.checkpointing = backend, checkpointing
    return network


def backend_of(network: nn.Module) -> Backend:
    return network.backend if isinstance(network, StandIn) else TorchBackend()


@contextmanager
def in_fp32(network: nn.Module) -> Iterator[None]:
    """Run a prepared network in fp32 for a while."""
    backends = {module: module.backend for module in network.modules() if isinstance(module, StandIn)}
    try:
        for module, backend in backends.items():
            module.backend = backend.in_fp32()
        yield
    finally:
        for module, backend in backends.items():
            module.backend = backend
