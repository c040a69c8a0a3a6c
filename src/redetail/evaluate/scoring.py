"""Scores one model on one set."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from torch import Tensor

from redetail.align.reference import Reference
from redetail.errors import InputError
from redetail.evaluate.protocols import Protocol
from redetail.evaluate.references import Trial, trials
from redetail.imaging.layouts import Item, targets, with_references
from redetail.imaging.read import read_photo
from redetail.networks.base import Network
from redetail.ops.pixels import quantise, to_tensor
from redetail.ops.resize import resize
from redetail.restore.guides import Aligned, Guide, guide_for
from redetail.restore.run import Run
from redetail.restore.tiles import Tiling


@dataclass(frozen=True)
class Row:
    image: str
    scores: dict[str, float]
    group: str = ""
    reference: str = ""


def find_set(path: Path) -> list[Item]:
    return with_references(path) or targets(path)


@dataclass(frozen=True)
class Scorer:
    protocol: Protocol
    network: Network | None  # None scores the untreated input alone
    tiling: Tiling
    single_image: Network | None = None  # for a reference network, the one to compare it with
    references: str = "own"
    seed: int = 0

    def rows(self, items: list[Item], index: int) -> Iterator[Row]:
        item, protocol = items[index], self.protocol
        image = to_tensor(read_photo(item.target).colour)
        try:
            target = protocol.target(image)
        except InputError as error:
            raise InputError(f"{item.target}: {error}") from error
        spoilt = protocol.input(target)
        untreated = protocol.scores(
            quantise(resize(spoilt, *target.shape[1:])) if protocol.scale > 1 else spoilt, target
        )
        beside = {f"input_{name}": value for name, value in untreated.items()}
        if self.network is None:
            yield Row(item.name, untreated | beside)
        elif self.single_image is None:
            yield Row(item.name, self._scores(self.network, spoilt, target) | beside)
        else:
            beside["single_image_psnr"] = self._scores(self.single_image, spoilt, target)["psnr"]
            for trial in trials(self.references, items, index, target, self.seed):
                scores = self._reference_scores(self.network, trial, spoilt, target)
                yield Row(item.name, scores | beside, trial.group, trial.description)

    def _reference_scores(self, network: Network, trial: Trial, spoilt: Tensor, target: Tensor) -> dict[str, float]:
        guide = guide_for(network, spoilt.permute(1, 2, 0).numpy(), [Reference(photo) for photo in trial.photos])
        scores = self._scores(network, spoilt, target, guide)
        if isinstance(guide, Aligned):
            scores["matched"] = guide.matches.share
            if trial.turn:
                scores["end_point_error"] = float(trial.end_point_errors(guide.matches).mean())
        return scores

    def _scores(self, network: Network, spoilt: Tensor, target: Tensor, guide: Guide | None = None) -> dict[str, float]:
        strips = Run(network, spoilt.permute(1, 2, 0).numpy(), self.tiling, guide).strips()
        return self.protocol.scores(quantise(to_tensor(np.concatenate(list(strips)))), target)
