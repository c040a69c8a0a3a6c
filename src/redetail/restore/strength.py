"""Less than the full repair."""

import torch
import torch.nn.functional as F
from torch import Tensor

from redetail.ops.pixels import ramp
from redetail.ops.resize import resize
from redetail.restore.guards import FLAT, keep_to_surroundings, spread_of_3x3

PASSES = 2


def weakened(result: Tensor, image: Tensor, strength: float) -> Tensor:
    """Give back a share of what `result` took from `image`.

    An enlargement with all of it given back reduces to the input again: its edges stay crisp, and the grain is there.
    """
    if strength == 1:
        return result
    if result.shape == image.shape:
        return image.lerp(result, strength)
    faithful = result
    for _ in range(PASSES):
        faithful = faithful + resize(image - resize(faithful, *image.shape[1:]), *result.shape[1:])
    # The passes ring beside a hard edge, and what was flat must be flat again.
    planes = torch.cat([image, ramp(spread_of_3x3(image), 0, FLAT)])
    plain, textured = F.interpolate(planes[None], result.shape[1:])[0].split(len(image))
    return plain.lerp(keep_to_surroundings(faithful, image), textured).lerp(result, strength)
