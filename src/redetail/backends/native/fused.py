"""When a block may run on the kernels, and how its packed weights follow its parameters."""

from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

import torch
from torch import Tensor

from redetail.backends.base import StandIn, tracing
from redetail.backends.native.kernels import Kernels
from redetail.backends.untouched import Parts, is_untouched, is_usual, watched

Packed = TypeVar("Packed")

_CPU = torch.device("cpu")


class Fused(StandIn):
    """Runs `fused` in place of the plain block, but only while the block is exactly what the kernels compute.

    That is asked at every call, since a hook or an adapter may come at any time.
    """

    parts: ClassVar[Parts] = {}
    _packed: tuple[object, Any] | None = None

    def fused(self, kernels: Kernels, *inputs: Any) -> Any:
        raise NotImplementedError

    def forward(self, *inputs: Any, **named: Any) -> Any:
        kernels = None if tracing() or named else self.kernels_for(*inputs)
        if kernels is None:
            return super().forward(*inputs, **named)
        with torch.autocast("cpu", enabled=False):
            return self.fused(kernels, *inputs)

    def kernels_for(self, *inputs: Any) -> Kernels | None:
        """None if the plain block must run."""
        find = getattr(getattr(self, "backend", None), "kernels", None)
        kernels: Kernels | None = find() if find and not watched() else None
        if kernels is None or not all(is_usual(x, _CPU, kernels.dtype) for x in inputs if isinstance(x, Tensor)):
            return None
        return kernels if is_untouched(self, self.parts, _CPU) else None

    def packed(self, kernels: Kernels, pack: Callable[[], Packed]) -> Packed:
        """What `pack` makes of the parameters. Outside training, it is kept while they hold the same numbers.

        Their version counters would not do, since writes through `.data` or NumPy pass those by.
        """
        if torch.is_grad_enabled() and any(parameter.requires_grad for parameter in self.parameters()):
            return pack()
        numbers = [(parameter.shape, kernels.fingerprint(parameter)) for parameter in self.parameters()]
        key = kernels.precision, torch.is_grad_enabled(), numbers
        if self._packed is None or self._packed[0] != key:
            self._packed = key, pack()
        return self._packed[1]

    def forget(self) -> None:
        super().forget()
        vars(self).pop("_packed", None)

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = super().__getstate__()  # type: ignore[no-untyped-call]
        return {name: value for name, value in state.items() if name != "_packed"}
