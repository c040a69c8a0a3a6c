"""Everything that decides a training run. Moments in a run are fractions of it, so a shorter run keeps its shape."""

import math
from dataclasses import asdict, dataclass
from typing import Any, Literal

from redetail.degrade import Bicubic, Camera, Degradation, Jpeg, Noise, Sensor
from redetail.degrade.steps import require_shares
from redetail.errors import require, require_positive
from redetail.networks import Config
from redetail.tasks import TASKS
from redetail.weights.card import Guard

# Far above any paper's recipe: a setting past these is a slip, which would otherwise fill the memory or the disk.
LIMITS = {
    "batch": 4096,
    "patch": 2048,
    "candidates": 100,
    "views": 1_000_000,
    "drawings": 10_000,
    "facades": 10_000,
    "graphics": 10_000,
    "zoom": 16,
    "discriminator_width": 512,
}


@dataclass(frozen=True)
class Stage:
    start: float
    batch: int  # over all devices
    patch: int  # the side of the network's input

    def __post_init__(self) -> None:
        require_positive(self, "batch", "patch")
        _require_within_limits(self)
        require(0 <= self.start < 1, f"a stage's start is a fraction of the run, not {self.start}")


@dataclass(frozen=True)
class Emphasis:
    """A fixed share of the samples comes from the images whose names match."""

    pattern: str
    share: float
    zoom: float = 1.0  # they are first reduced by up to this factor, so that faces and letters come in all sizes
    upright: float = 0.0  # the share of these samples that are neither turned nor mirrored

    def __post_init__(self) -> None:
        require(0 < self.share <= 1, f"a share of emphasis must be above 0 and at most 1, not {self.share}")
        _require_within_limits(self)
        require_shares(self, "upright")
        require(self.zoom >= 1, f"zoom must be at least 1, not {self.zoom}")


@dataclass(frozen=True)
class Recipe:
    network: Config
    name: str = ""
    init: str = ""  # a model to start from; tensors that do not fit start afresh
    seed: int = 0
    guards: tuple[Guard, ...] = ()  # the steps around the network, in validation and in use

    # Data
    degradation: Degradation = Bicubic()  # noqa: RUF009 - frozen
    exclude: tuple[str, ...] = ()  # patterns of file names
    holdout: int = 8  # images kept for validation; at most a fifth of them
    drawings: int = 0  # made-up pictures of text, line art, screenshots and flat shapes that join the data
    facades: int = 0  # and made-up pictures of buildings
    graphics: int = 0  # and of flat colour, skies, stars, screentone, cartoons, masks, titles and small print
    emphasis: tuple[Emphasis, ...] = ()  # the images that none of these names share the rest, by area
    scales: tuple[int, ...] = ()  # for a network with several heads, the steps take these in turn; by default, each
    darkened: float = 0.0  # the share of samples that are made very dark
    defocused: float = 0.0  # the share whose target has a background far out of focus, which must stay so
    recoloured: float = 0.0  # the share of samples whose colours and exposure are changed
    softened: float = 0.0  # the share whose target is made as soft as a camera's picture is at 100%
    sharpened: float = 0.0  # the amount of an unsharp mask on each target, after its input is made
    grey: float = 0.0  # the share of samples that are made grey
    untouched: float = 0.0  # the share that are clean already, and must come back as they are
    candidates: int = 1  # crops drawn for each sample, of which detailed ones are likelier to be taken
    mixup: float = 0.0  # the share of batches whose samples are blended in pairs
    views: int = 600  # for a reference model, how many pairs are made up before the first step
    random_views: bool = False  # each stage of the paper's DARTS sees a random part of the reference, not its middle

    # Length
    steps: int = 1000
    minutes: float = 0.0  # if above 0, the run lasts this long instead
    batch: int = 8
    patch: int = 32
    growth: tuple[Stage, ...] = ()

    # Optimiser
    optimiser: Literal["adamw", "muon"] = "adamw"
    rate: float = 2e-4
    vector_rate: float = 2e-4  # with Muon, AdamW's rate for vectors, tables and the first convolution
    betas: tuple[float, float] = (0.9, 0.9)
    weight_decay: float = 0.0
    warmup: float = 0.0
    schedule: Literal["halve", "linear", "cosine"] = "halve"
    milestones: tuple[float, ...] = ()  # when the rate halves; the other schedules fall to 0 from the first
    clip: float = 0.0  # the gradient's largest norm
    average: float = 0.0  # the decay of the weight average, which is what gets saved

    # Loss
    loss: Literal["l1", "l2", "charbonnier", "psnr", "log-l1"] = "l1"
    tone: float = 0.0  # the error that is left after a wide blur
    smoothness: float = 0.0  # fine detail where the target has none
    perceptual: float = 0.0
    perceptual_form: Literal["darts", "real-world", "resnet"] = "darts"  # the first two take `vgg`
    contrast: float = 0.0  # with "resnet", the error in the local mean and deviation of its first maps
    vgg: str = "hf://timm/vgg19.tv_in1k/model.safetensors"
    resnet: str = "hf://timm/resnet18.a1_in1k/model.safetensors"
    adversarial: float = 0.0
    discriminator: Literal["wavelet", "u-net"] = "wavelet"
    discriminator_width: int = 64

    # These change the cost of a run, not its result.
    micro_batch: int = 0  # the most samples that a device takes at once; 0 is no limit
    checkpointing: bool = False
    save_every: int = 1000
    validate_every: int = 5000

    def __post_init__(self) -> None:
        require_positive(self, "steps", "batch", "patch", "rate", "vector_rate", "candidates", "views")
        require_positive(self, "save_every", "validate_every", "discriminator_width")
        _require_within_limits(self)
        counts = "seed", "holdout", "drawings", "facades", "graphics", "micro_batch"
        weights = "tone", "smoothness", "perceptual", "contrast", "adversarial"
        for name in (*counts, *weights, "minutes", "weight_decay", "clip"):
            require(getattr(self, name) >= 0, f"{name} cannot be negative")
        require_shares(self, "grey", "untouched", "recoloured", "softened", "sharpened", "mixup", "warmup")
        require_shares(self, "darkened", "defocused")
        require(math.fsum(group.share for group in self.emphasis) <= 1, "the shares of emphasis come to more than 1")
        heads = self.network.scales
        require(set(self.scales) <= set(heads), f"scales must be among the network's, {heads}, not {self.scales}")
        for name, values in {"milestones": self.milestones, "betas": self.betas, "average": (self.average,)}.items():
            require(all(0 <= value < 1 for value in values), f"{name} must be at least 0 and below 1")
        scale, kind = self.network.scale, self.degradation.kind
        keeps_size = isinstance(self.degradation, Noise | Jpeg | Camera | Sensor)
        require(scale == 1 or not keeps_size, f"degradation {kind!r} needs a network of scale 1, not {scale}")
        require(scale == 1 or not self.untouched, "untouched needs a network of scale 1")
        require(not self.random_views or self.network.kind == "darts", "random_views is for the paper's DARTS")
        require(self.network.kind != "aligned", "a reference model with a base cannot be trained; use darts-tiny")
        require(self.network.channels in (1, 3), "network.channels must be 1 or 3")

    @property
    def task(self) -> str:
        if self.network.scale > 1:
            return "reference" if self.network.needs_reference else "upscale"
        return next((task.name for task in TASKS.values() if self.degradation.kind in task.degradations), "restore")

    @property
    def stages(self) -> list[Stage]:
        return [Stage(0, self.batch, self.patch), *sorted(self.growth, key=lambda stage: stage.start)]

    def stage(self, progress: float) -> Stage:
        return [stage for stage in self.stages if stage.start <= progress][-1]

    def scale_at(self, step: int) -> int:
        turns = self.scales or self.network.scales
        return turns[step % len(turns)]

    def rate_factor(self, progress: float) -> float:
        warming = min(1.0, (progress + 1 / self.steps) / self.warmup) if self.warmup else 1.0
        if self.schedule == "halve":
            return warming * math.pow(0.5, sum(progress >= milestone for milestone in self.milestones))
        left = min(1.0, (1 - progress) / (1 - min(self.milestones, default=self.warmup if self.warmup < 1 else 0)))
        return warming * (left if self.schedule == "linear" else (1 - math.cos(math.pi * left)) / 2)


def differences(before: Any, after: Any) -> dict[str, str]:
    """How two dataclasses of one type differ, by dotted key."""
    return _differences(asdict(before), asdict(after), "")


def _differences(before: dict[str, Any], after: dict[str, Any], prefix: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for key, value in after.items():
        if isinstance(value, dict) and before[key] and value["kind"] == before[key]["kind"]:
            found |= _differences(before[key], value, f"{prefix}{key}.")
        elif value != before[key]:
            old, new = (side["kind"] if isinstance(side, dict) else side for side in (before[key], value))
            found[prefix + key] = f"from {old} to {new}"
    return found


def _require_within_limits(settings: object) -> None:
    for name, limit in LIMITS.items():
        value = getattr(settings, name, 0)
        require(value <= limit, f"{name} must be at most {limit:,}, not {value:,}")
