"""From what a user asks to have scored to the model and protocol that it implies."""

from collections.abc import Callable
from dataclasses import dataclass

from redetail.errors import nearest_hint, require
from redetail.evaluate.protocols import choose_protocol
from redetail.evaluate.references import CHOICES
from redetail.evaluate.scoring import Scorer
from redetail.networks.darts.aligned import AlignedDARTS
from redetail.restore.model import Model, check_references
from redetail.restore.tiles import Tiling
from redetail.weights.catalogue import default_model


@dataclass(frozen=True)
class Request:
    model: str | None
    scale: int | None
    sigma: float | None
    quality: int | None
    realistic: bool
    grey: bool
    references: str | None
    sets_have_references: bool
    seed: int
    tile: int

    def scorer(self, load: Callable[[str], Model]) -> tuple[str, Scorer]:
        """The model's name, and what scores it."""
        choice = self.references or ("own" if self.sets_have_references else "other")
        require(choice in CHOICES, f"--references cannot be {choice!r}; {nearest_hint(choice, CHOICES)}")
        require(self.scale is None or self.scale > 0, f"scale must be above 0, not {self.scale}")
        keeps_size = self.scale in (None, 1) and (self.sigma is not None or self.quality is not None)
        model = None if self.model == "bicubic" else load(self.model or self._default_model(keeps_size))
        scale = model.scale if model else self.scale or (1 if keeps_size else 4)
        protocol = choose_protocol(scale, self.sigma, self.quality, self.realistic, self.grey)
        if model is None:
            return "bicubic", Scorer(protocol, None, Tiling(0))
        require(self.scale in (None, scale), f"{model.name} enlarges ×{scale}, not ×{self.scale}; choose another model")
        network, single_image = model.network, None
        if network.config.kind == "darts" or self.references:
            check_references(model, 1)
            single_image = network.base if isinstance(network, AlignedDARTS) else load(default_model("upscale")).network
        return model.name, Scorer(protocol, network, Tiling(self.tile), single_image, choice, self.seed)

    def _default_model(self, keeps_size: bool) -> str:
        if keeps_size or self.scale == 1:
            return default_model("denoise" if self.quality is None else "dejpeg")
        if self.references or self.sets_have_references:
            return default_model("reference", self.scale)
        return default_model("upscale", self.scale, lossy=self.realistic or self.quality is not None)
