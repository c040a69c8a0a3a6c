"""The settings of DARTS, and of our two forms of it for a reference that has been aligned."""

import math
from dataclasses import dataclass
from typing import Literal

from redetail.errors import require
from redetail.networks.atd.config import ATDConfig
from redetail.networks.limits import check_sizes, check_weights


@dataclass(frozen=True, kw_only=True)
class BlockSettings:
    """What all three share. The defaults are the paper's."""

    scale: int = 4
    width: int = 96
    depth: int = 2  # blocks in a stage
    heads: int = 12
    window: int = 8
    ratio: float = 4.0
    # The paper's ablations: λ frozen at 0, self-attention only, cross-attention only.
    attention: Literal["gated", "frozen", "self", "cross"] = "gated"
    closable: bool = False  # a match's confidence chooses between the reference's values and the input's
    like_with_like: bool = False  # plain windows meet plain ones, and shifted ones shifted

    channels = 3
    scales = (4,)
    needs_reference = True

    def __post_init__(self) -> None:
        check_sizes(self)
        check_weights([self] * 3, self.ratio)
        require(self.scale == 4, f"DARTS enlarges by 4, not {self.scale}")
        require(self.heads % 2 == 0, f"double attention needs an even number of heads, not {self.heads}")
        require(
            self.width % math.lcm(self.heads, 4) == 0, f"width must be a multiple of 4 and of heads, not {self.width}"
        )

    @property
    def multiple(self) -> int:
        return self.window


@dataclass(frozen=True, kw_only=True)
class DARTSConfig(BlockSettings):
    """The paper's network, which takes a reference as it is."""

    kind: Literal["darts"] = "darts"
    residual_blocks: int = 16
    stages: tuple[int, ...] = (1, 2, 4)  # each map's size, relative to the input

    def __post_init__(self) -> None:
        super().__post_init__()
        check_weights([], self.ratio, 18 * self.residual_blocks * self.width**2)
        require(self.stages == (1, 2, 4), "stages must be [1, 2, 4]")
        require(not self.closable, "a closable gate needs confidences, which only an aligned reference has")


@dataclass(frozen=True, kw_only=True)
class BlenderConfig(BlockSettings):
    """It improves another model's enlargement, at any scale."""

    kind: Literal["blender"] = "blender"


@dataclass(frozen=True, kw_only=True)
class AlignedConfig(BlockSettings):
    """It has an enlarger of its own. It can be run, but not trained."""

    kind: Literal["aligned"] = "aligned"
    base: ATDConfig
    stages: tuple[int, ...] = (1, 2, 4)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.stages in ((1,), (1, 2), (1, 2, 4)), "stages must be [1], [1, 2] or [1, 2, 4]")
        require((self.base.scale, self.base.channels) == (4, 3), "the base must be a ×4 colour network")
