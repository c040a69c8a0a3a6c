"""From what a user asks to have scored to the models and protocol that it implies."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from redetail.errors import nearest_hint, require
from redetail.evaluate.kinds import kinds
from redetail.evaluate.protocols import Protocol, choose_protocol
from redetail.evaluate.references import CHOICES
from redetail.evaluate.scoring import Scorer
from redetail.imaging.layouts import USUAL_SCALE, Data, Item, find_data
from redetail.metrics.features import FeatureDistance
from redetail.restore.model import Model
from redetail.tasks import GENERAL_MODEL, REFERENCE_MODEL, TASKS
from redetail.weights.locate import locate

JUDGE = "hf://timm/resnet50.a1_in1k/model.safetensors"  # it only ever scores: no recipe may train against it
CLEAN_MODELS = {2: "atd-tiny-x2", 3: "atd-tiny-x3", 4: "atd-tiny-x4"}


@dataclass(frozen=True)
class Plan:
    """One model on one set."""

    items: list[Item]
    scorers: list[Scorer]  # one for each protocol
    notes: list[str]  # what was found, and what was assumed


@dataclass(frozen=True)
class Request:
    scale: int | None
    sigma: float | None
    quality: int | None
    realistic: bool
    damaged: bool
    kinds: bool
    full_chroma: bool
    grey: bool
    distance: bool
    references: str | None
    seed: int
    tile: int
    strength: float

    def __post_init__(self) -> None:
        require(self.scale is None or self.scale > 0, f"scale must be above 0, not {self.scale}")
        others = self.sigma is not None or self.quality is not None or self.realistic or self.damaged
        require(not (self.kinds and others), "--kinds makes its own inputs, so it goes with no other damage")
        choice = self.references or "own"
        require(choice in CHOICES, f"--references cannot be {choice!r}; {nearest_hint(choice, CHOICES)}")

    @property
    def degrades(self) -> bool:
        """Whether it asks for inputs of its own making, whatever a set brings."""
        return self.sigma is not None or self.quality is not None or self.realistic or self.damaged or self.kinds

    def plan(self, name: str, path: Path, load: Callable[[str, int], Model]) -> Plan:
        """`name` is a model, "bicubic" for none, "auto" for the general one, or "" for the protocol's usual one."""
        found = find_data(path, self.scale)
        data = self._wanted(found)
        name, scale = GENERAL_MODEL if name == "auto" else name or self._usual_model(data), self._scale(data)
        model = None if name == "bicubic" else load(name, scale)
        if model and model.scale != scale:
            require(not self.scale, f"{name} enlarges ×{model.scale}, not ×{self.scale}; choose another model")
            scale = model.scale
            data = self._wanted(found := find_data(path, scale))
        notes = [f"{model.name}: {model.assumed}"] if model and model.assumed else []
        notes.append(f"{path}: {data}{', and its own are not read' * (found.has_inputs != data.has_inputs)}")
        choice = self.references
        if model and model.network.config.needs_reference:
            choice = choice or ("own" if data.has_references else "other")
        judge = FeatureDistance(locate(JUDGE)) if self.distance else None
        scorers = [
            Scorer(model.name if model else name, protocol, model, self.tile, self.strength, judge, choice, self.seed)
            for protocol in self._protocols(scale, paired=data.has_inputs)
        ]
        return Plan(data.items, scorers, notes)

    def _wanted(self, found: Data) -> Data:
        return found.keeping(inputs=not self.degrades, references=True)

    def _protocols(self, scale: int, paired: bool) -> list[Protocol]:
        if self.kinds:
            return [Protocol(f"×{scale}, {kind.name}", kind, scale, self.grey) for kind in kinds(scale)]
        damage = self.sigma, self.quality, self.realistic, self.damaged
        return [choose_protocol(scale, *damage, self.full_chroma, self.grey, paired)]

    def _scale(self, data: Data) -> int:
        return self.scale or data.scale or (USUAL_SCALE if self.sigma is None and self.quality is None else 1)

    def _usual_model(self, data: Data) -> str:
        scale = self._scale(data)
        if scale == 1 and not self.kinds:
            gaussian = self.sigma is not None
            return "atd-tiny-denoise" if gaussian else TASKS["denoise" if self.quality is None else "dejpeg"].model
        if self.references or data.has_references:
            return REFERENCE_MODEL
        as_in_the_papers = not self.degrades and (data.is_bicubic or not data.has_inputs)
        return CLEAN_MODELS.get(scale, GENERAL_MODEL) if as_in_the_papers else GENERAL_MODEL
