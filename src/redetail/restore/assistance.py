"""Works out which kind of help each reference can give, and says afterwards how much it gave."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch
import torch.nn.functional as F
from torch import Tensor

from redetail.align import causes
from redetail.align.burst import SMALLEST, Burst, find_frames
from redetail.align.reference import Reference
from redetail.networks.base import Network
from redetail.ops.pixels import Pixels
from redetail.restore.guides import Guide, guide_for
from redetail.restore.tiles import Place

HELPED = 0.2  # a pixel of which this much is the references' counts as helped
LEAST_SHARE = 0.002  # of the picture
FULL_STRENGTH = 0.25  # below this strength, references fade out


@dataclass
class Assistance:
    """Frames are merged before the network runs. Sharper photos guide its enlargement. By default, there are none."""

    references: Sequence[Reference] = ()
    burst: Burst = field(default_factory=Burst)
    guide: Guide = field(default_factory=Guide)
    unused: dict[Reference, str] = field(default_factory=dict)  # why, where neither of those knows
    fade: float = 1.0

    @classmethod
    def find(
        cls,
        pixels: Pixels,
        references: Sequence[Reference],
        taker: Network | None,
        scale: int,
        strength: float,
        advance: Callable[[float], None],
    ) -> "Assistance":
        """`taker` is the network that takes sharper photos, if there is one."""
        if taker and taker.config.kind == "darts":
            return cls(references, guide=guide_for(taker, pixels, references, scale, advance))
        if not strength:
            advance(1)
            return cls(references, fade=0.0)
        unused = _repeated(references)
        distinct, share = [reference for reference in references if reference not in unused], 0.2 if taker else 1
        burst = find_frames(pixels, distinct, lambda done: advance(done * share), same_size=bool(taker))
        others = [reference for reference in distinct if reference not in burst.frames | burst.unused]
        guide = guide_for(taker, pixels, others, scale, lambda done: advance(done * (1 - share))) if taker else Guide()
        unused |= {x: causes.TOO_SMALL for x in others if min(x.height, x.width, *pixels.shape[:2]) < SMALLEST}
        return cls(references, burst, guide, unused, min(1, strength / FULL_STRENGTH))

    def restored(
        self, run: Callable[[Tensor, list[Tensor]], Tensor], images: Tensor, places: list[Place]
    ) -> tuple[Tensor, Tensor]:
        """The results for a batch of tiles, and the merged tiles that `run(images, guidance)` made them from."""
        if not self.references:
            return run(images, []), images
        merged = torch.stack([self.burst.merged(*pair) for pair in zip(images, places, strict=True)])
        guidance = [torch.stack(parts) for parts in zip(*map(self.guide.inputs, places), strict=True)]
        results = []
        for index, (result, place) in enumerate(zip(run(merged, guidance), places, strict=True)):
            if self.burst.frames and (soft := self.burst.left_soft(place)).any():
                # Amid sharp surroundings the network would leave these places blurred, so the input gives them.
                alone = run(images[index, None], [part[index, None] for part in guidance])[0]
                result = result.lerp(alone, F.interpolate(soft[None, None], result.shape[1:], mode="bilinear")[0])
            improved = self.guide.improved(result, merged[index], place, lambda x: run(x[None], [])[0])
            results.append(result.lerp(improved, self.fade))
        return torch.stack(results), merged

    def taken(self) -> dict[Reference, Tensor]:
        """For each pixel of the input that has been done, from 0 to 255: how much each reference gave."""
        return self.burst.taken | self.guide.taken()

    def help_map(self, height: int, width: int) -> Tensor:
        """All references together: [1, H, W]."""
        total = torch.zeros(1, height, width, dtype=torch.uint8)
        for taken in self.taken().values():
            total = total.maximum(taken)
        return total * (self.fade / 255)

    def share(self, height: int, width: int) -> float:
        """How much of the picture they helped."""
        return (self.help_map(height, width) > HELPED).float().mean().item()

    def shares(self) -> list[float]:
        """How much of the picture each reference helped."""
        taken = {
            reference: (levels > 255 * HELPED / max(self.fade, HELPED)).sum() / levels.numel()
            for reference, levels in self.taken().items()
        }
        return [float(taken.get(reference, 0)) for reference in self.references]

    def warnings(self, is_whole: bool) -> list[str]:
        """After only a part, nothing is said of a reference that may yet help elsewhere."""
        taken = self.taken()
        known = self.unused | self.burst.unused | dict.fromkeys(self.burst.frames, causes.DISAGREES) | self.guide.causes
        if self.fade < 1:
            known |= dict.fromkeys(taken if self.fade else self.references, causes.TOO_WEAK)
        return [
            f"warning: {reference.name} did not help; {known.get(reference, causes.UNMATCHED)}"
            for reference, share in zip(self.references, self.shares(), strict=True)
            if share <= LEAST_SHARE and (is_whole or reference not in taken)
        ]


def _repeated(references: Sequence[Reference]) -> dict[Reference, str]:
    """Those that are the very picture of an earlier one."""
    firsts = {one: next(other for other in references if one.equals(other)) for one in references}
    return {one: causes.REPEATS.format(first.name) for one, first in firsts.items() if first is not one}
