"""Works out which kind of help each reference can give, and says afterwards how much it gave."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch
import torch.nn.functional as F
from torch import Tensor

from redetail.align.burst import Burst, find_frames
from redetail.align.reference import Reference
from redetail.networks.base import Network
from redetail.ops.pixels import Pixels
from redetail.restore.guides import Guide, guide_for
from redetail.restore.tiles import Place

HELPED = 0.2  # a pixel of which this much is the references' counts as helped
LEAST_SHARE = 0.002  # of the picture
LARGEST_FRAME = 1.5  # times the input's area; for an enlargement, a larger photo has detail to give
_USUAL_CAUSE = "it must be another frame of the same scene, or show the same thing more sharply"


@dataclass
class Assistance:
    """Frames are merged before the network runs. Sharper photos guide its enlargement. By default, there are none."""

    references: Sequence[Reference] = ()
    burst: Burst = field(default_factory=Burst)
    guide: Guide = field(default_factory=Guide)

    @classmethod
    def find(
        cls,
        pixels: Pixels,
        references: Sequence[Reference],
        taker: Network | None,
        scale: int,
        advance: Callable[[float], None],
    ) -> "Assistance":
        """`taker` is the network that takes sharper photos, if there is one."""
        if taker is None:
            return cls(references, find_frames(pixels, references, advance))
        largest = 0 if taker.config.kind == "darts" else LARGEST_FRAME * pixels.shape[0] * pixels.shape[1]
        similar = [reference for reference in references if reference.height * reference.width <= largest]
        share = len(similar) / len(references) / 2
        burst = find_frames(pixels, similar, lambda done: advance(done * share))
        others = [reference for reference in references if reference not in burst.aligned]
        return cls(references, burst, guide_for(taker, pixels, others, scale, lambda done: advance(done * (1 - share))))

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
            results.append(self.guide.improved(result, merged[index], place, lambda x: run(x[None], [])[0]))
        return torch.stack(results), merged

    def taken(self) -> dict[Reference, Tensor]:
        """For each pixel of the input that has been done, from 0 to 255: how much each reference gave."""
        return self.burst.taken | self.guide.taken()

    def help_map(self, height: int, width: int) -> Tensor:
        """All references together: [1, H, W]."""
        total = torch.zeros(1, height, width, dtype=torch.uint8)
        for taken in self.taken().values():
            total = total.maximum(taken)
        return total / 255

    def share(self, height: int, width: int) -> float:
        """How much of the picture they helped."""
        return (self.help_map(height, width) > HELPED).float().mean().item()

    def shares(self) -> list[float]:
        """How much of the picture each reference helped."""
        taken = {
            reference: (levels > 255 * HELPED).sum() / levels.numel() for reference, levels in self.taken().items()
        }
        return [float(taken.get(reference, 0)) for reference in self.references]

    def warnings(self, is_whole: bool) -> list[str]:
        """After only a part, nothing is said of a reference that may yet help elsewhere."""
        taken, causes = self.taken(), self.burst.aligned | self.guide.causes
        return [
            f"warning: {reference.name} did not help; {causes.get(reference) or _USUAL_CAUSE}"
            for reference, share in zip(self.references, self.shares(), strict=True)
            if share <= LEAST_SHARE and (is_whole or reference not in taken)
        ]
