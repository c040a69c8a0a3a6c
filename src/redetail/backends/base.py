"""What a back end is: a precision, and a stand-in for each kind of block that it runs in its own way."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class Backend(ABC):
    name: ClassVar[str]
    dtype: torch.dtype = torch.float32
    batch_pixels: int = 0  # how many input pixels one call should get; 0 is one tile at a time

    @property
    def precision(self) -> str:
        return next(name for name, dtype in DTYPES.items() if dtype == self.dtype)

    def in_fp32(self) -> "Backend":
        return replace(self, dtype=torch.float32)

    @abstractmethod
    def stand_ins(self) -> list[type["StandIn"]]:
        """Of two for the same plain class, the later is used."""

    def keeping_memory(self) -> AbstractContextManager[None]:
        """For a series of passes, each of which may then reuse the last one's memory."""
        return nullcontext()

    def take_notes(self) -> list[str]:
        """What the user should be told of the passes so far. Each note is given once."""
        return []

    def tidy(self) -> None:  # noqa: B027
        """Called after each pass through a whole network."""


class StandIn(nn.Module):
    """Becomes the class of a plain module, which keeps its parameters, submodules and hooks.

    Declare one as `class Fast(StandIn, Plain, replaces=Plain)`, so that `super().forward` is the plain computation.
    """

    replaces: ClassVar[type[nn.Module]]
    backend: Backend
    checkpointing = False

    def __init_subclass__(cls, replaces: type[nn.Module] | None = None) -> None:
        if replaces:
            cls.replaces = replaces

    def forget(self) -> None:
        """Drop what was kept for the back end, before the module leaves it."""
        vars(self).pop("backend", None)


class Checkpointed(StandIn):
    """With checkpointing on, the backward pass runs this block again, so that its insides need not be kept."""

    def forward(self, *inputs: Any, **named: Any) -> Any:
        if self.checkpointing and torch.is_grad_enabled():
            return checkpoint(super().forward, *inputs, use_reentrant=False, **named)
        return super().forward(*inputs, **named)


def plain_class(module: nn.Module) -> type[nn.Module]:
    """The class that a module had before it was prepared. Anyone else's subclass is a class of its own."""
    return vars(type(module)).get("replaces", type(module))


def tracing() -> bool:
    return torch.compiler.is_compiling() or torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]
