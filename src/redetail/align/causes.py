"""Why a reference gave nothing, in the words that a user reads."""

from torch import Tensor

UNMATCHED = "no match was found; it must be another frame of the same scene, or show the same thing more sharply"
TOO_SMALL = "it or the photo is too small to be aligned"
NOTHING_NEW = "it has no detail that the photo lacks"
COPY = f"{NOTHING_NEW}, and looks like a copy of it"
ITSELF = f"{NOTHING_NEW}, since it is the photo itself or an exact copy"
TOO_DIFFERENT = "it shows the scene, but differs from the photo by far more than the photo's noise"
DISAGREES = "it matches, but too little of it agrees with the photo closely enough"
REPEATS = "it adds nothing to {}"
OUTDONE = "it matches, but is outdone by {}"
TOO_MANY = "it matches, but only the {} that match best are used"
TOO_WEAK = "the strength is too low for any reference to count"


def lies_square(linear: Tensor, side: int) -> bool:
    """Whether a map turns by right angles at most, as a copy's does and a hand-held camera's hardly ever.

    `side` is the input's longer one, which limits how well a turn can be measured.
    """
    straight, across = linear.diagonal().abs().sum(), linear.flip(0).diagonal().abs().sum()
    return bool(straight.minimum(across) < max(0.002, 1 / side) * straight.maximum(across))
