"""Any other restoration network that spandrel knows, made to look like one of ours."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

from torch import Tensor

from redetail.errors import UsageError, first_line, require, require_extra
from redetail.networks.base import Network
from redetail.weights.card import Card
from redetail.weights.format import Checkpoint


@dataclass(frozen=True)
class OtherConfig:
    architecture: str
    scale: int
    channels: int
    kind: str = "other"
    needs_reference: bool = False
    multiple: int = 16

    @property
    def scales(self) -> tuple[int, ...]:
        return (self.scale,)


class OtherNetwork(Network):
    """It runs as spandrel runs it: with no gradients, and clamped."""

    def __init__(self, descriptor: Any) -> None:
        super().__init__()
        self.config = OtherConfig(descriptor.architecture.name, descriptor.scale, descriptor.input_channels)  # type: ignore[assignment]
        self.model, self._descriptor = descriptor.model, descriptor
        self.dislikes_tiles = descriptor.tiling.name != "SUPPORTED"
        lowered = {"fp16": descriptor.supports_half, "bf16": descriptor.supports_bfloat16}
        self.precisions = ["fp32", *(name for name, supported in lowered.items() if supported)]

    def forward(self, image: Tensor) -> Tensor:
        result: Tensor = self._descriptor(image)
        return result.clone()  # an inference tensor cannot be changed in place


def open_with_spandrel(stored: dict[str, Any]) -> Checkpoint:
    try:
        require_extra("spandrel", "spandrel")
        spandrel = import_module("spandrel")
    except UsageError as error:
        raise UsageError(f"it is not an ATD, and for another architecture {error}") from error
    except (ImportError, RuntimeError) as error:
        cause = f"spandrel, which opens another architecture, does not import ({first_line(error)})"
        raise UsageError(f"it is not an ATD, and {cause}; install the 'spandrel' extra again") from error
    try:
        descriptor = spandrel.ModelLoader().load_from_state_dict(spandrel.canonicalize_state_dict(stored))
    except Exception as error:  # each architecture fails in its own way
        raise UsageError("it is not an ATD, nor another architecture that spandrel knows") from error
    restores = isinstance(descriptor, spandrel.ImageModelDescriptor) and descriptor.purpose in ("SR", "Restoration")
    require(restores, f"it is for {descriptor.purpose}, and does not restore whole pictures")
    require(descriptor.input_channels == descriptor.output_channels, "it changes the number of channels")
    task = "upscale" if descriptor.scale > 1 else "restore"
    return Checkpoint(OtherNetwork(descriptor), Card(task, about=f"{descriptor.architecture.name}, through spandrel"))
