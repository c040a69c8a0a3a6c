"""Every setting of DARTS. The defaults are the paper's network."""

import math
from dataclasses import dataclass
from typing import Literal

from redetail.errors import require
from redetail.networks.atd.config import ATDConfig
from redetail.networks.limits import check_sizes, check_weights


@dataclass(frozen=True)
class DARTSConfig:
    kind: Literal["darts"] = "darts"
    scale: int = 4
    width: int = 96
    residual_blocks: int = 16
    stages: tuple[int, ...] = (1, 2, 4)  # each map's size, relative to the input
    depth: int = 2  # blocks in a stage
    heads: int = 12
    window: int = 8
    ratio: float = 4.0
    # The paper's ablations: λ frozen at 0, self-attention only, cross-attention only.
    attention: Literal["gated", "frozen", "self", "cross"] = "gated"
    # Our changes, for a reference that has been aligned.
    blends: bool = False  # it improves another model's enlargement, at any scale
    base: ATDConfig | None = None  # a single-image network to build on; it is not trained
    closable: bool = False  # a match's confidence chooses between the reference's values and the input's
    like_with_like: bool = False  # plain windows meet plain ones, and shifted ones shifted

    channels = 3
    scales = (4,)

    def __post_init__(self) -> None:
        check_sizes(self)
        check_weights([self] * len(self.stages), self.ratio, 18 * self.residual_blocks * self.width**2)
        require(self.scale == 4, f"DARTS enlarges by 4, not {self.scale}")
        require(self.heads % 2 == 0, f"double attention needs an even number of heads, not {self.heads}")
        require(
            self.width % math.lcm(self.heads, 4) == 0, f"width must be a multiple of 4 and of heads, not {self.width}"
        )
        require(not (self.blends and self.base), "a model that blends has no base of its own")
        allowed = [(1,)] if self.blends else [(1, 2, 4)] if self.base is None else [(1,), (1, 2), (1, 2, 4)]
        require(self.stages in allowed, f"stages must be {' or '.join(str(list(stages)) for stages in allowed)}")
        require(
            self.reference != "unaligned" or not self.closable,
            "a closable gate needs confidences, which only a model that blends or has a base gets",
        )
        require(
            not self.base or (self.base.scale, self.base.channels) == (4, 3), "the base must be a ×4 colour network"
        )

    @property
    def reference(self) -> Literal["unaligned", "aligned", "blended"]:
        """What it takes: a photo as it is, one warped onto the image, or that and another model's enlargement."""
        return "blended" if self.blends else "aligned" if self.base else "unaligned"

    @property
    def multiple(self) -> int:
        return self.window
