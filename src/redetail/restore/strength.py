"""Less than the full repair."""

from torch import Tensor

from redetail.ops.resize import resize
from redetail.restore.guards.surroundings import keep_flat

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
    return keep_flat(faithful, image).lerp(result, strength)  # the passes ring beside a hard edge
