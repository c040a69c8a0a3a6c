"""Which references each image of a set is scored with."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from numpy.random import RandomState
from torch import Tensor

from redetail.align.matches import Matches
from redetail.degrade.views import similarity, turned_view
from redetail.errors import require
from redetail.imaging.layouts import Item
from redetail.imaging.read import read_colour
from redetail.ops.pixels import Pixels, to_pixels

CHOICES = ("own", "all", "other", "among-others", "itself", "turned")
# The ranges of the angle in degrees, and of the zoom or its inverse.
TURNS = {"a little": ((0, 10), (1, 1.1)), "moderately": ((10, 20), (1.1, 1.25)), "a lot": ((20, 30), (1.25, 1.4))}


@dataclass(frozen=True)
class Trial:
    group: str  # trials of one group are averaged
    description: str
    photos: list[Pixels]
    turn: tuple[float, float] | None = None  # the angle and zoom, where the reference is the target itself

    def end_point_errors(self, matches: Matches) -> Tensor:
        """The distance of each cell's match from the true one, in the reference's pixels."""
        assert self.turn is not None
        from_middle = (matches.centres - torch.tensor(matches.size[::-1]) / 2) * matches.scale
        true = from_middle @ similarity(*self.turn).inverse().T + torch.tensor(self.photos[0].shape[1::-1]) / 2
        errors: Tensor = (matches.affines[..., 2] - true).norm(dim=-1)
        return errors


def trials(choice: str, items: list[Item], index: int, target: Tensor, seed: int) -> Iterator[Trial]:
    item, random = items[index], RandomState([seed, index])
    if choice == "itself":
        yield Trial("itself", "itself", [to_pixels(target)])
        return
    if choice == "turned":
        for group, (angles, zooms) in TURNS.items():
            turn = random.uniform(*angles) * random.choice([-1, 1]), random.uniform(*zooms) ** random.choice([-1, 1])
            description = "itself, turned {:.0f}° and scaled {:.2f}".format(*turn)
            yield Trial(f"itself, turned {group}", description, [to_pixels(turned_view(target, *turn))], turn)
        return
    others = [items[i] for i in random.permutation(len(items)) if i != index]
    require(others or choice in ("own", "all"), f"--references {choice} needs a set of several images")
    require(item.references or choice == "other", f"{item.name} has no reference of its own; try --references other")
    strangers = [(other.references or (other.target,))[0] for other in others]
    if choice == "other":
        yield _from_files("another image", strangers[:1])
    elif choice == "among-others":
        yield _from_files("its own among others", [*strangers[:2], item.references[0], *strangers[2:3]])
    elif choice == "all":
        yield _from_files("all its own", list(item.references))
    else:
        for level, path in enumerate(item.references, 1):
            yield _from_files(f"its own, number {level}" if len(item.references) > 1 else "its own", [path])


def _from_files(group: str, paths: list[Path]) -> Trial:
    return Trial(group, " + ".join(path.name for path in paths), [read_colour(path) for path in paths])
