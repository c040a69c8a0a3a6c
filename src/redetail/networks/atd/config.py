"""Every setting of the ATD networks. The defaults are the published ATD ×4 and ATD-U."""

from dataclasses import dataclass, replace
from typing import Literal

from redetail.errors import require
from redetail.networks.limits import check_sizes, check_weights


@dataclass(frozen=True)
class LayerSettings:
    """What all layers of a network have in common."""

    generation: Literal["journal", "cvpr"] = "journal"
    group_size: int = 256  # n_s
    kernel: int = 5
    ratio: float = 2.0
    bias: bool = True
    # The paper's ablations.
    tdca: bool = True
    acmsa: bool = True
    cffn: bool = True  # the CVPR generation has none, whatever this says
    log_temperature: bool = True  # 1 + τ·ln M, not plain τ

    needs_reference = False

    def __post_init__(self) -> None:
        check_sizes(self)
        require(self.kernel % 2, f"kernel must be odd, not {self.kernel}")
        require(self.tdca or not (self.acmsa or self.cffn), "acmsa and cffn need the categories that tdca makes")


@dataclass(frozen=True)
class BlockConfig:
    layers: LayerSettings
    width: int  # C
    depth: int
    heads: int
    window: int  # w
    entries: int  # M
    reduced_width: int  # d_r
    category_width: int

    def __post_init__(self) -> None:
        check_sizes(self)
        require(self.width % self.heads == 0, f"width {self.width} does not split into {self.heads} heads")


@dataclass(frozen=True)
class ATDConfig(LayerSettings):
    kind: Literal["atd"] = "atd"
    scale: int = 4
    channels: int = 3
    width: int = 216
    depths: tuple[int, ...] = (6,) * 6
    heads: int = 4
    window: int = 16
    entries: int = 512
    reduced_width: int = 16
    category_width: int = 16
    head: Literal["one-step", "pixel-shuffle", "nearest", "same-size"] = "pixel-shuffle"
    bottleneck: bool = False  # three narrow convolutions in place of each wide one
    subtract_mean: bool = True
    mean: tuple[float, float, float] = (0.4488, 0.4371, 0.4040)  # of red, green and blue
    # Settings of our own, which let a small model learn more in the same time.
    skip: bool = False  # predict the difference from a bicubic enlargement
    stem: int = 1  # pixel-unshuffle the input by this factor
    head_width: int = 0  # of a hidden layer in the one-step head, at the input's size; 0 is none
    other_scales: tuple[int, ...] = ()  # each gets a head of its own on the same trunk

    def __post_init__(self) -> None:
        super().__post_init__()
        scales = {"pixel-shuffle": (1, 2, 3, 4, 8), "nearest": (4,), "same-size": (1,)}.get(self.head, range(1, 9))
        require(self.scale in scales, f"the {self.head} head cannot enlarge by {self.scale}")
        require(self.stem == 1 or self.head == "one-step", "a stem needs the one-step head")
        require(not self.head_width or self.head == "one-step", "head_width needs the one-step head")
        require(0 <= self.head_width <= self.width, f"head_width must lie in 0..width, not {self.head_width}")
        check_weights(self.blocks(), self.ratio)
        if self.other_scales:
            require(self.head == "one-step" and self.skip, "other_scales need the one-step head and a skip")
            require(len(set(self.scales)) == len(self.scales), f"each scale may have one head, not {self.scales}")
            require(set(self.scales) <= set(scales), f"other_scales must lie in 1..8, not {self.other_scales}")

    @property
    def scales(self) -> tuple[int, ...]:
        return self.scale, *self.other_scales

    def at_scale(self, scale: int) -> "ATDConfig":
        return replace(self, scale=scale, other_scales=())

    def blocks(self) -> list[BlockConfig]:
        sizes = self.heads, self.window, self.entries, self.reduced_width, self.category_width
        return [BlockConfig(self, self.width, depth, *sizes) for depth in self.depths]

    @property
    def multiple(self) -> int:
        """Inputs are padded to a multiple of this."""
        return self.window * self.stem


@dataclass(frozen=True)
class UNetConfig(LayerSettings):
    """Lists have one value for each level, from the top."""

    kind: Literal["atd-u"] = "atd-u"
    group_size: int = 128
    ratio: float = 2.66
    bias: bool = False
    channels: int = 3
    width: int = 48
    depths: tuple[int, int, int, int] = (6, 8, 8, 6)
    heads: tuple[int, int, int, int] = (1, 2, 4, 8)
    window: tuple[int, int, int, int] = (16, 8, 8, 8)
    entries: tuple[int, int, int, int] = (128, 128, 128, 128)
    reduced_width: tuple[int, int, int, int] = (6, 12, 24, 24)
    category_width: tuple[int, int, int, int] = (6, 12, 12, 12)

    scale = 1
    scales = (1,)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_weights(self.blocks(), self.ratio)
        require(self.width % 2 == 0, f"width must be even, not {self.width}")
        for level, block in enumerate(self.blocks()):
            require((self.multiple >> level) % block.window == 0, f"window {block.window} does not tile level {level}")

    def blocks(self) -> list[BlockConfig]:
        columns = self.depths, self.heads, self.window, self.entries, self.reduced_width, self.category_width
        return [BlockConfig(self, self.width << i, *sizes) for i, sizes in enumerate(zip(*columns, strict=True))]

    @property
    def multiple(self) -> int:
        return 8 * self.window[-1]
