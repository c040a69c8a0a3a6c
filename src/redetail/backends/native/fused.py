"""When a block may run on the kernels, and how its packed weights follow its parameters."""

from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.nn.modules import module as every_module

from redetail.backends.base import StandIn, plain_class, tracing
from redetail.backends.native.kernels import Kernels

Packed = TypeVar("Packed")

_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


class Fused(StandIn):
    """Runs `fused` in place of the plain block, but only while the block is exactly what the kernels compute.

    That is asked at every call, since a hook or an adapter may come at any time.
    """

    parts: ClassVar[dict[str, type[nn.Module]]] = {}  # the plain class of each submodule that the block may have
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
        kernels: Kernels | None = find() if find and not _watched() else None
        if kernels is None or not all(_is_usual(x, kernels.dtype) for x in inputs if isinstance(x, Tensor)):
            return None
        expected = self.parts | {"": self.replaces}
        return kernels if all(_is_untouched(part, expected.get(name)) for name, part in self.named_modules()) else None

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


def _watched() -> bool:
    """Whether something sees or changes every module or operation, as vmap and the FLOP counter do."""
    return bool(
        torch._C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
        or torch._C._len_torch_dispatch_stack()
        or any(getattr(every_module, f"_global{hooks}") for hooks in _HOOKS)
    )


def _is_usual(x: Tensor, lowered: torch.dtype = torch.float32) -> bool:
    return type(x) in (Tensor, nn.Parameter) and x.is_cpu and x.dtype in (torch.float32, lowered) and x.numel() > 0


def _is_untouched(module: nn.Module, expected: type[nn.Module] | None) -> bool:
    state = vars(module)
    if plain_class(module) is not expected or "forward" in state or any(state[hooks] for hooks in _HOOKS):
        return False
    if "weight" in state or not all(_is_usual(x) for x in state["_parameters"].values() if x is not None):
        return False
    match module:
        case nn.LayerNorm():
            return module.eps == 1e-5 and module.bias is not None and len(module.normalized_shape) == 1
        case nn.InstanceNorm1d():
            return module.affine and not module.track_running_stats
        case nn.Conv2d():
            _, _, height, width = module.weight.shape
            settings = module.stride, module.dilation, module.padding, module.padding_mode
            return height == width and width % 2 == 1 and settings == ((1, 1), (1, 1), (width // 2,) * 2, "zeros")
    return True
