"""Brings another frame to the input's exposure and colours."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from redetail.ops.pixels import grey
from redetail.ops.resize import blur

_BLOCK = 8  # the side of the means that are fitted, in which little noise is left
_CLIPPED = 0.015  # how near to black or white a value may have been cut off


@dataclass(frozen=True)
class Tones:
    curves: Tensor  # [C, terms]; see `_terms`
    mix: Tensor | None  # for a grey or tinted frame: [3], the shares of red, green and blue in its brightness

    @classmethod
    def fitted(cls, own: Tensor, seen: Tensor) -> "Tones":
        """To pairs of patches, [N, C, H, W], that show the same thing."""
        wanted, given = (_blocks(x).double() for x in (own, seen))
        whole = (_blocks(((own - 0.5).abs().maximum((seen - 0.5).abs()) > 0.5 - _CLIPPED).float()) < 0.2) + 1e-3
        terms, weights = torch.cat(_terms(given[..., None]), 2), whole.double()
        # Where the patches leave it open, the curve is a plain gain.
        plain = F.one_hot(torch.tensor(1), 6) * (wanted.mean(1) / given.mean(1).clamp(min=1e-6))[:, None]
        hold = torch.tensor([2e-5] * 4 + [2e-3] * 2) * (2 * given.mean()).clamp(1e-3, 1) ** torch.tensor(
            [0, 2, 4, 6, 2, 2]
        )
        for _ in range(5):
            weighted, held = (terms * weights[..., None]).mT, hold * weights.sum(1)[:, None]
            right = (weighted @ wanted[..., None])[..., 0] + held * plain
            curves: Tensor = torch.linalg.solve(weighted @ terms + held.diag_embed(), right)
            errors = (terms @ curves[..., None])[..., 0] - wanted
            weights = whole / (1 + errors.square() / (4 * errors.square().median(1, keepdim=True).values + 1e-12)) ** 2
        if len(wanted) == 1 or _own_colour(errors + wanted) > 0.5 * _own_colour(wanted):
            return cls(curves.float(), None)
        # The mix in which the two differ least.
        luma = grey(torch.eye(3)[..., None].double())[0, :, 0]
        spread = (errors * whole) @ errors.T
        spread = spread + 0.01 * spread.trace() * torch.eye(3) + 1e-12 * torch.eye(3)
        pull = (spread - (errors * whole) @ errors.T) @ luma
        free, ones = torch.linalg.solve(spread, torch.stack([pull, torch.ones_like(pull)], 1)).T
        return cls(curves.float(), (free + ones * (1 - free.sum()) / ones.sum()).float())

    def __call__(self, frame: Tensor) -> Tensor:
        toned = torch.zeros_like(frame)
        for term, factor in zip(_terms(frame), self.curves.T[..., None, None], strict=True):
            toned.addcmul_(term, factor)
        return toned.clamp_(0, 1)

    def change(self, difference: Tensor) -> Tensor:
        """The part of a difference from the input that the frame can know."""
        if self.mix is None:
            return difference
        return (difference * self.mix[:, None, None]).sum(-3, keepdim=True).expand_as(difference)

    def clipped(self, frame: Tensor) -> Tensor:
        """Where the frame is white or black, and the input can be brighter or darker still: [N, 1, H, W]."""
        black, white = self(torch.tensor([0.0, 1.0]).expand(frame.shape[1], 1, 2)).split(1, 2)
        cut = ((frame > 1 - _CLIPPED) & (white < 0.9)) | ((frame < _CLIPPED) & (black > 0.05))
        return blur(cut.float(), 1.5).amax(1, keepdim=True) > 0.3


def _terms(image: Tensor) -> list[Tensor]:
    """Of [..., C, H, W], for each channel: four powers of it, and how far the other two lie from it."""
    others = (image.roll(shift, -3) - image for shift in (1, 2))
    return [torch.ones_like(image), image, image**2, image**3, *others]


def _blocks(patches: Tensor) -> Tensor:
    return F.avg_pool2d(patches, _BLOCK).transpose(0, 1).flatten(1)


def _own_colour(colours: Tensor) -> Tensor:
    """Of [3, n]: the typical energy of the colour that does not follow from the brightness."""
    luma = grey(colours[..., None])[0]
    powers, chroma = (luma / (luma.mean() + 1e-9)) ** torch.arange(4), colours.T - luma
    return (chroma - powers @ (torch.linalg.pinv(powers) @ chroma)).square().mean()
