"""What a parent model brings to a run: its network, and for a fine-tune the whole recipe."""

import json
from dataclasses import replace

from redetail.degrade import Varied
from redetail.errors import require
from redetail.migrations import recipes as migrations
from redetail.networks import Config
from redetail.networks.atd.presets import TINY
from redetail.schema import parse
from redetail.train.recipe import Data, Emphasis, Losses, Recipe
from redetail.train.recipes.bundled import BLENDER, DEJPEG, DENOISE, X4
from redetail.weights.format import Checkpoint

OWN_TURNS = 2  # the samples at the scale that is tuned, for each at another
_GENTLE = replace(X4.optimiser, lr=1.5e-3, vector_lr=4e-4, weight_decay=0.0, warmup=0.02)
_UPRIGHT = (Emphasis("*", 1, upright=1),)  # a scanner's or a tape's damage has a direction
# For a parent whose card holds no recipe.
_USUAL_DATA = {"denoise": DENOISE.data, "dejpeg": DEJPEG.data, "reference": BLENDER.data, "restore": Data(Varied())}


def fine_tune(init: str, parent: Checkpoint, scale: int | None) -> Recipe:
    """With a `scale`, the parent teaches its other heads, so that they stay as they were while the trunk changes."""
    network, card = parent.network.config, parent.card
    last = card.lineage[-1].recipe if card.lineage else ""
    data = parse(Data, migrations.stored(json.loads(last))["data"]) if last else _USUAL_DATA.get(card.task, Data())
    if scale and scale not in network.scales:
        require(network.kind == "atd", f"{init} has only ×{network.scale}, and cannot be tuned for ×{scale}")
        data = data if network.scale > 1 else Data()
        network = adapted(network, TINY.at_scale(scale))
    others = tuple(own for own in network.scales if scale and own != scale)
    scales = (scale,) * OWN_TURNS * len(others) + others if scale else network.scales
    data = replace(data, scales=scales, exclude=(), holdout=8, drawings=0, facades=0, graphics=0, emphasis=_UPRIGHT)
    if not network.needs_reference:
        data = replace(data, batch=18, patch=32 * getattr(network, "stem", 1))
    losses = Losses("psnr", teacher=init if others else "", teacher_scales=others)
    return Recipe(
        network, data, _GENTLE, losses, init=init, guards=card.guards, steps=2000, save_every=50, validate_every=200,
        name="fine-tune",
    )  # fmt: skip


def adapted(donor: Config, wanted: Config) -> Config:
    """The donor's network, at the scales that are wanted."""
    if donor.kind != "atd":
        return donor
    if wanted.needs_reference:
        return wanted
    if donor.scales == wanted.scales:
        return donor
    if len(wanted.scales) > 1:
        return replace(donor, scale=wanted.scale, other_scales=wanted.scales[1:], head="one-step")
    if donor.other_scales or donor.scale == wanted.scale:
        return donor.at_scale(wanted.scale)
    if wanted.scale == 1:
        return replace(donor, scale=1, head="one-step" if donor.skip else "same-size")
    return replace(donor, scale=wanted.scale, head="pixel-shuffle" if donor.head == "pixel-shuffle" else "one-step")
