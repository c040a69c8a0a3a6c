"""What tells a true match from a false one. Nothing here is learned."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from redetail.ops.pixels import grey, ramp
from redetail.ops.resize import blur

CHANNELS = 15
CELL = 4  # pixels of the enlargement to one of the evidence, at any scale
CHANCE, SURE = 0.08, 0.22  # between these supports the gate opens; look-alikes in an unrelated photo get about 0.06
DOUBTFUL, CONTRADICTED = 0.25, 0.6  # between these shares of the local texture, a mismatch closes it
_FAINT = (3 / 255) ** 2  # a mismatch below this contradicts nothing


def evidence_for(image: Tensor, kept: Tensor, seen: Tensor, confidence: Tensor, noise: float, scale: int) -> Tensor:
    """[B, CHANNELS, sH / CELL, sW / CELL]. The first channel is the gate: where it is 0, nothing may be taken.

    `kept` is the plain enlargement reduced again, which shows how much of `image` the enlarger took for damage.
    `seen` is the warped reference as the input's camera would have seen it, and `noise` what true matches leave over.
    """
    score, support = confidence.split(1, 1)
    own, theirs = (grey(x - blur(x, 1.5)) for x in (image, seen))
    errors = ((image - other).square().mean(1, keepdim=True) for other in (kept, seen))
    energies = torch.cat([(own - theirs) ** 2, own**2, theirs**2, *errors], 1)
    near, around = blur(energies, 0.8), blur(energies, 2.5)

    contradiction = (near[:, :1] - 3 * noise**2) / (around[:, 1:3].mean(1, keepdim=True) + _FAINT)
    veto = blur(F.max_pool2d(ramp(contradiction, DOUBTFUL, CONTRADICTED), 3, 1, 1), 0.6)
    gate = opening_for(support) * (1 - veto).clamp(min=0)

    constants = (torch.full_like(gate, value) for value in (math.log(noise + 1e-3) + 4.5, math.log2(scale) - 1.5))
    evidence = torch.cat([gate, score, support, *constants, level(near), level(around)], 1)
    size = [-(-side * scale // CELL) for side in image.shape[2:]]
    return F.interpolate(evidence, size, mode="bilinear", antialias=True)


def level(energy: Tensor) -> Tensor:
    """An energy on a log scale, where detail of a few levels in 255 is near 0."""
    return (energy + 2e-7).log() / 2 + 4.5


def opening_for(support: Tensor) -> Tensor:
    return ramp(support, CHANCE, SURE)
