"""From what a user asks to have scored to the models and protocol that it implies."""

from collections.abc import Callable
from dataclasses import dataclass

from redetail.errors import nearest_hint, require
from redetail.evaluate.protocols import choose_protocol
from redetail.evaluate.references import CHOICES
from redetail.evaluate.scoring import Scorer
from redetail.imaging.layouts import Data
from redetail.imaging.read import open_photo
from redetail.metrics.features import FeatureDistance
from redetail.ops.pixels import Pixels
from redetail.restore.chooser import is_damaged
from redetail.restore.model import Model, at_scale, check_references
from redetail.weights.catalogue import default_model
from redetail.weights.locate import locate

JUDGE = "hf://timm/resnet50.a1_in1k/model.safetensors"  # it only ever scores: no recipe may train against it


@dataclass(frozen=True)
class Request:
    scale: int | None
    sigma: float | None
    quality: int | None
    realistic: bool
    damaged: bool
    full_chroma: bool
    grey: bool
    distance: bool
    references: str | None
    seed: int
    tile: int
    strength: float

    def __post_init__(self) -> None:
        require(self.scale is None or self.scale > 0, f"scale must be above 0, not {self.scale}")
        choice = self.references or "own"
        require(choice in CHOICES, f"--references cannot be {choice!r}; {nearest_hint(choice, CHOICES)}")

    @property
    def degrades(self) -> bool:
        """Whether it asks for inputs of its own making, whatever a set brings."""
        return self.sigma is not None or self.quality is not None or self.realistic or self.damaged

    def scorer(self, name: str, data: Data, load: Callable[[str], Model]) -> Scorer:
        """`name` is a model, "bicubic" for none, "auto" for what `upscale` would choose, or "" for the usual one."""
        paired = bool(data.input_folder)
        name = name or self._usual_model(data)
        model = None if name in ("bicubic", "auto") else load(name)
        if model and model.task == "reference":  # only such a model may take its scale from the set
            model = at_scale(model, self._scale(data))
        scale = model.scale if model else self._scale(data)
        require(self.scale in (None, scale), f"{name} enlarges ×{scale}, not ×{self.scale}; choose another model")
        protocol = choose_protocol(
            scale, self.sigma, self.quality, self.realistic, self.damaged, self.full_chroma, self.grey, paired
        )
        common = self.tile, self.strength, FeatureDistance(locate(JUDGE)) if self.distance else None
        if name == "bicubic":
            return Scorer(name, protocol, None, *common)
        if model is None:
            default_model("upscale", scale)  # refuses a scale that has no model, before any work
        choice = self.references
        if model and (choice or model.network.config.reference):
            check_references(model, 1)
            choice = choice or ("own" if data.has_references else "other")

        def model_for(pixels: Pixels) -> Model:
            return model or load(default_model("upscale", scale, is_damaged(pixels)))

        return Scorer(model.name if model else name, protocol, model_for, *common, choice, self.seed)

    def _scale(self, data: Data) -> int:
        if self.scale:
            return self.scale
        if given := next((item for item in data.items if item.input and item.input.exists()), None):
            target, small = (open_photo(path).width for path in given.paths[:2])
            return max(1, round(target / small))
        return 1 if self.sigma is not None or self.quality is not None else 4

    def _usual_model(self, data: Data) -> str:
        scale = self._scale(data)
        if scale == 1:
            gaussian = self.sigma is not None
            return "atd-tiny-denoise" if gaussian else default_model("denoise" if self.quality is None else "dejpeg")
        if self.references or data.has_references:
            return default_model("reference")
        return "auto" if self.degrades or data.input_folder else default_model("upscale", scale)
