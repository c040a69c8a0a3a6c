"""The steps around a network that its card may name, for what training cannot promise."""

from collections.abc import Collection

from redetail.restore.guards.exposure import Exposure
from redetail.restore.guards.focus import Focus
from redetail.restore.guards.jpeg_bounds import JpegBounds
from redetail.restore.guards.step import Source, Step
from redetail.restore.guards.surroundings import Surroundings
from redetail.weights.card import Guard

# In the order in which they work.
STEPS: dict[Guard, type[Step]] = {
    "exposure": Exposure,
    "focus": Focus,
    "surroundings": Surroundings,
    "jpeg-bounds": JpegBounds,
}


def steps_for(guards: Collection[Guard], source: Source) -> list[Step]:
    if source.jpeg and "jpeg-bounds" in guards:  # brightened, a fine JPEG would be repaired as if it were a coarse one
        guards = set(guards) - {"exposure"}
    return [step(source) for name, step in STEPS.items() if name in guards]
