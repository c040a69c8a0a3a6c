"""Everything that decides a training run. Moments in a run are fractions of it, so a shorter run keeps its shape."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from redetail.degrade import Bicubic, Camera, Degradation, Jpeg, Noise, Sensor
from redetail.degrade.steps import require_shares
from redetail.errors import require, require_positive
from redetail.networks import Config
from redetail.schema import differences, parse
from redetail.tasks import TASKS
from redetail.weights.card import Guard

# Far above any paper's recipe: a setting past these is a slip, which would otherwise fill the memory or the disk.
LIMITS = {
    "batch": 4096, "patch": 2048, "candidates": 100, "views": 1_000_000, "drawings": 10_000, "facades": 10_000,
    "graphics": 10_000, "zoom": 16, "discriminator_width": 512,
}  # fmt: skip
# These decide which pictures and tensors a run has, so no stage can change them.
_FOR_THE_WHOLE_RUN = (
    "data.exclude", "data.holdout", "data.drawings", "data.facades", "data.graphics", "data.views", "optimiser.kind",
    "losses.discriminator", "losses.discriminator_width",
)  # fmt: skip


def _check_numbers(settings: object, *positive: str) -> None:
    require_positive(settings, *positive)
    for name, value in vars(settings).items():
        if isinstance(value, int | float):
            require(value >= 0, f"{name} cannot be negative")
            require(value <= LIMITS.get(name, value), f"{name} must be at most {LIMITS.get(name, 0):,}, not {value:,}")


@dataclass(frozen=True)
class Emphasis:
    """A fixed share of the samples comes from the images whose names match."""

    pattern: str
    share: float
    zoom: float = 1.0  # they are first reduced by up to this factor, so that faces and letters come in all sizes
    upright: float = 0.0  # the share of these samples that are neither turned nor mirrored

    def __post_init__(self) -> None:
        _check_numbers(self, "share")
        require_shares(self, "share", "upright")
        require(self.zoom >= 1, f"zoom must be at least 1, not {self.zoom}")


@dataclass(frozen=True)
class Data:
    degradation: Degradation = Bicubic()  # noqa: RUF009 - frozen
    batch: int = 8  # over all devices
    patch: int = 32  # the side of the network's input
    scales: tuple[int, ...] = ()  # share a batch by how often they are named; by default, all of the network's
    exclude: tuple[str, ...] = ()  # patterns of file names
    holdout: int = 8  # images kept for validation; at most a fifth of them
    drawings: int = 0  # made-up pictures of text, line art, screenshots and flat shapes that join the data
    facades: int = 0  # and of buildings
    graphics: int = 0  # and of flat colour, skies, stars, screentone, cartoons, masks, titles and small print
    emphasis: tuple[Emphasis, ...] = ()  # the images that none of these names share the rest, by area
    candidates: int = 1  # crops drawn for each sample, of which detailed ones are likelier to be taken
    darkened: float = 0.0  # the share of samples that are made very dark
    defocused: float = 0.0  # the share whose target has a background far out of focus, which must stay so
    recoloured: float = 0.0  # the share whose colours and exposure are changed
    softened: float = 0.0  # the share whose target is made as soft as a camera's picture is at 100%
    overlaid: float = 0.0  # the share that get a sharp border or caption after their damage
    grey: float = 0.0  # the share that are made grey
    untouched: float = 0.0  # the share that are clean already, and must come back as they are
    mixup: float = 0.0  # the share of batches whose samples are blended in pairs
    views: int = 600  # for a reference model, how many pairs are made up before the first step
    random_views: bool = False  # each stage of the paper's DARTS sees a random part of the reference, not its middle

    def __post_init__(self) -> None:
        _check_numbers(self, "batch", "patch", "candidates", "views")
        require_shares(
            self, "darkened", "defocused", "recoloured", "softened", "overlaid", "grey", "untouched", "mixup"
        )
        require(math.fsum(group.share for group in self.emphasis) <= 1, "the shares of emphasis come to more than 1")


@dataclass(frozen=True)
class Optimiser:
    kind: Literal["adamw", "muon"] = "adamw"
    lr: float = 2e-4
    vector_lr: float = 2e-4  # with Muon, AdamW's rate for vectors, tables and the first convolution
    betas: tuple[float, float] = (0.9, 0.9)
    weight_decay: float = 0.0
    warmup: float = 0.0
    schedule: Literal["halve", "linear", "cosine"] = "halve"
    milestones: tuple[float, ...] = ()  # when the rate halves; the other schedules fall to 0 from the first
    clip: float = 0.0  # the gradient's largest norm
    ema: float = 0.0  # the decay of the weights' moving average, which is what gets saved

    def __post_init__(self) -> None:
        _check_numbers(self, "lr", "vector_lr")
        require_shares(self, "warmup")
        for name, values in {"milestones": self.milestones, "betas": self.betas, "ema": (self.ema,)}.items():
            require(all(0 <= value < 1 for value in values), f"{name} must be at least 0 and below 1")


@dataclass(frozen=True)
class Losses:
    pixel: Literal["l1", "l2", "charbonnier", "psnr", "log-l1"] = "l1"
    tone: float = 0.0  # the error that is left after a wide blur
    smoothness: float = 0.0  # fine detail where the target has none
    teacher: str = ""  # a model whose output takes the target's place
    teacher_scales: tuple[int, ...] = ()  # by default, all
    resnet: float = 0.0  # the cosine distance between a ResNet's features
    contrast: float = 0.0  # with `resnet`, the error in the local mean and deviation of its first maps
    resnet_weights: str = "hf://timm/resnet18.a1_in1k/model.safetensors"
    vgg: float = 0.0  # a distance between a VGG's features
    vgg_form: Literal["darts", "real-world", "cosine"] = "darts"
    vgg_weights: str = "hf://timm/vgg19.tv_in1k/model.safetensors"
    adversarial: float = 0.0  # with the conditional discriminator, a share of the feature losses' gradient
    discriminator: Literal["wavelet", "u-net", "conditional"] = "wavelet"
    discriminator_width: int = 64

    def __post_init__(self) -> None:
        _check_numbers(self, "discriminator_width")
        is_a_share = self.adversarial and self.discriminator == "conditional"
        require(self.perceptual or not is_a_share, "the conditional discriminator needs resnet or vgg above 0")

    @property
    def perceptual(self) -> bool:
        return bool(self.resnet or self.vgg)


@dataclass(frozen=True)
class Stage:
    """What changes from `start` on. A stage that changes the optimiser begins a new schedule."""

    start: float
    data: dict[str, Any] = field(default_factory=dict)
    optimiser: dict[str, Any] = field(default_factory=dict)
    losses: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Recipe:
    name: str = field(default="", kw_only=True)
    network: Config
    data: Data = Data()
    optimiser: Optimiser = Optimiser()
    losses: Losses = Losses()
    stages: tuple[Stage, ...] = ()

    init: str = ""  # a model to start from; tensors that do not fit start afresh
    guards: tuple[Guard, ...] = ()  # the steps around the network, in validation and in use
    seed: int = 0
    steps: int = 1000
    minutes: float = 0.0  # if above 0, the run lasts this long instead
    # These change the cost of a run, not its result.
    micro_batch: int = 0  # the most samples that a device takes at once; 0 is no limit
    checkpointing: bool = False
    save_every: int = 1000
    validate_every: int = 5000

    def __post_init__(self) -> None:
        _check_numbers(self, "steps", "save_every", "validate_every")
        network, data, kind = self.network, self.data, self.data.degradation.kind
        require(set(self.scales) <= set(network.scales), f"scales must be among the network's, {network.scales}")
        keeps_size = isinstance(data.degradation, Noise | Jpeg | Camera | Sensor)
        require(max(self.scales) == 1 or not keeps_size, f"degradation {kind!r} needs a network of scale 1")
        require(max(self.scales) == 1 or not data.untouched, "untouched needs a network of scale 1")
        require(not data.random_views or network.kind == "darts", "random_views is for the paper's DARTS")
        require(not (self.losses.teacher and network.needs_reference), "a reference model cannot have a teacher")
        require(network.kind != "aligned", "a reference model with a base cannot be trained; use darts-tiny")
        require(network.channels in (1, 3), "network.channels must be 1 or 3")
        starts = [stage.start for stage in self.stages]
        require(starts == sorted(starts) and all(0 <= at < 1 for at in starts), "stages must start in order, in 0..1")
        for later in self.by_stage[1:] if self.stages else ():
            for key in differences(self, later).keys() & _FOR_THE_WHOLE_RUN:
                require(False, f"a stage cannot change {key}; set it for the whole run")

    def extended(self, **changes: object) -> "Recipe":
        """A part's table changes only the settings that it names."""
        return parse(Recipe, changes, self)

    @cached_property
    def by_stage(self) -> list["Recipe"]:
        """The settings that hold at the start, and then in each stage."""
        recipes = [replace(self, stages=())]
        for stage in self.stages:
            recipes.append(recipes[-1].extended(data=stage.data, optimiser=stage.optimiser, losses=stage.losses))
        return recipes

    def at(self, progress: float) -> "Recipe":
        return self.by_stage[sum(stage.start <= progress for stage in self.stages)]

    @property
    def scales(self) -> tuple[int, ...]:
        """Validation takes the first."""
        return self.data.scales or self.network.scales

    @property
    def sample_scales(self) -> list[int]:
        """The scale of each sample in a batch. Every scale has one at least."""
        shares = {scale: self.scales.count(scale) / len(self.scales) for scale in self.scales}
        return [scale for scale, share in shares.items() for _ in range(max(1, round(share * self.data.batch)))]

    @property
    def task(self) -> str:
        if self.network.scale > 1:
            return "reference" if self.network.needs_reference else "upscale"
        kind = self.data.degradation.kind
        return next((task.name for task in TASKS.values() if kind in task.degradations), "restore")

    def lr_factor(self, progress: float) -> float:
        starts = [0, *(stage.start for stage in self.stages if stage.optimiser)]
        start, end = max(at for at in starts if at <= progress), min([1, *(at for at in starts if at > progress)])
        settings, done = self.at(progress).optimiser, (progress - start) / (end - start)
        warming = min(1.0, (done + 1 / self.steps) / settings.warmup) if settings.warmup else 1.0
        if settings.schedule == "halve":
            return warming * math.pow(0.5, sum(done >= milestone for milestone in settings.milestones))
        left = min(1.0, (1 - done) / (1 - min(settings.milestones, default=settings.warmup % 1)))
        return warming * (left if settings.schedule == "linear" else (1 - math.cos(math.pi * left)) / 2)
