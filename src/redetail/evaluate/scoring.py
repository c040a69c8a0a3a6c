"""Scores one model on one set."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from redetail.align.reference import Reference
from redetail.errors import InputError
from redetail.evaluate.protocols import Protocol
from redetail.evaluate.references import trials
from redetail.imaging.layouts import Item
from redetail.imaging.picture import Picture
from redetail.metrics.features import FeatureDistance
from redetail.ops.pixels import quantise, to_tensor
from redetail.ops.resize import resize
from redetail.restore.guides import Matched
from redetail.restore.model import Model, start, without_reference
from redetail.restore.restoration import Restoration


@dataclass(frozen=True)
class Row:
    image: str
    scores: dict[str, float]
    group: str = ""
    reference: str = ""


@dataclass(frozen=True)
class Scorer:
    name: str
    protocol: Protocol
    model: Model | None  # None scores the untreated input alone
    tile: int = 0
    strength: float = 1.0
    judge: FeatureDistance | None = None
    references: str | None = None  # one of `references.CHOICES`
    seed: int = 0

    def rows(self, items: list[Item], index: int) -> Iterator[tuple[Row, Tensor]]:
        """Each with the picture that it scores."""
        item = items[index]
        try:
            target, degraded, tables = self.protocol.pair(item)
        except InputError as error:
            named = any(str(path) in str(error) for path in item.paths)
            raise InputError(str(error) if named else f"{item.target}: {error}") from error
        plain = quantise(resize(degraded, *target.shape[1:])) if self.protocol.scale > 1 else degraded
        untreated = self._scores(plain, target)
        beside = {f"input_{name}": value for name, value in untreated.items()}
        if (model := self.model) is None:
            yield Row(item.name, untreated | beside), plain
            return
        picture = Picture(degraded.permute(1, 2, 0).numpy(), jpeg=tables)
        if self.references is None:
            output = _result(start(model, picture, self.tile, strength=self.strength, as_it_is=True))
            yield Row(item.name, self._scores(output, target) | beside), output
            return
        single = _result(start(without_reference(model), picture, self.tile, strength=self.strength))
        beside["single_image_psnr"] = self.protocol.scores(single, target)["psnr"]
        for trial in trials(self.references, items, index, target, self.seed):
            references = [Reference(photo) for photo in trial.photos]
            restoration = start(model, picture, self.tile, references, strength=self.strength)
            output = _result(restoration)
            scores = self._scores(output, target)
            scores["helped"] = restoration.assistance.share(*degraded.shape[1:])
            if isinstance(guide := restoration.assistance.guide, Matched):
                scores["matched"] = guide.matches.share
                if trial.turn:
                    scores["end_point_error"] = float(trial.end_point_errors(guide.matches).mean())
            yield Row(item.name, scores | beside, trial.group, trial.description), output

    @torch.no_grad()
    def _scores(self, output: Tensor, target: Tensor) -> dict[str, float]:
        distance = {"distance": self.judge(output[None], target[None]).item()} if self.judge else {}
        return self.protocol.scores(output, target) | distance


def _result(restoration: Restoration) -> Tensor:
    return quantise(to_tensor(restoration.result()))
