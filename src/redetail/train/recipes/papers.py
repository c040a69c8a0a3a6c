"""The papers' recipes and ablations. One that fine-tunes names the run that it starts from."""

from dataclasses import replace

from redetail.degrade import Jpeg, Noise, RealWorld
from redetail.networks.atd.config import ATDConfig
from redetail.networks.atd.presets import ATD, ATD_LIGHT, ATD_U
from redetail.networks.darts.config import DARTSConfig
from redetail.train.recipe import Data, Losses, Optimiser, Recipe, Stage


def _after(name: str) -> str:
    return f"runs/{name}/model.safetensors"


def main_ablation(network: ATDConfig) -> dict[str, ATDConfig]:
    """Window attention alone, then each of the three additions (Table IV)."""
    return {
        "window": replace(network, tdca=False, acmsa=False, cffn=False),
        "tdca": replace(network, acmsa=False, cffn=False),
        "acmsa": replace(network, cffn=False),
        "cffn": network,
    }


def darts_ablation(network: DARTSConfig) -> dict[str, DARTSConfig]:
    return {mode: replace(network, attention=mode) for mode in ("frozen", "self", "cross")}


_SCRATCH = Recipe(
    replace(ATD, scale=2), Data(batch=48, patch=64), Optimiser(warmup=5 / 300, milestones=(250 / 300,), ema=0.999),
    steps=300_000,
)  # fmt: skip
_TUNED = _SCRATCH.extended(
    data={"patch": 96}, optimiser={"warmup": 5 / 120, "milestones": [80 / 120, 100 / 120]},
    init=_after("atd-x2-scratch"), steps=120_000,
)  # fmt: skip
_LIGHT_X2 = Recipe(
    replace(ATD_LIGHT, scale=2), Data(batch=64, patch=64),
    Optimiser(lr=5e-4, warmup=0.04, milestones=(0.5, 0.8, 0.9, 0.96), ema=0.999), steps=500_000,
)  # fmt: skip
_LIGHT_X4 = _LIGHT_X2.extended(network=ATD_LIGHT, optimiser={"lr": 2e-4}, init=_after("atd-light-x2"), steps=250_000)
_COLOUR = Recipe(
    ATD_U, Data(batch=24, patch=256, mixup=0.5),
    Optimiser("muon", lr=1e-3, betas=(0.9, 0.95), weight_decay=0.01, milestones=(0.5, 0.7, 0.9), clip=0.01),
    Losses("charbonnier"), (Stage(0.6, {"batch": 12, "patch": 384}), Stage(0.8, {"batch": 6, "patch": 512})),
    steps=100_000,
)  # fmt: skip
_GREY = _COLOUR.extended(network={"channels": 1})

# The paper gives no schedule for these two, so they follow Real-ESRGAN's rates and loss weights.
_REAL_L1 = _SCRATCH.extended(
    network=replace(ATD, head="nearest"), data={"degradation": RealWorld()}, init=_after("atd-x4")
)
_REAL_GAN = _REAL_L1.extended(
    optimiser=Optimiser(lr=1e-4, betas=(0.9, 0.99), ema=0.999), init=_after("atd-real-x4-l1"), steps=200_000,
    losses=Losses(vgg=1.0, vgg_form="real-world", adversarial=0.1, discriminator="u-net"),
)  # fmt: skip

_DARTS_L1 = Recipe(
    DARTSConfig(), Data(batch=4, patch=40, random_views=True),
    Optimiser(lr=1e-4, betas=(0.0, 0.99), warmup=0.3, schedule="cosine"), steps=255_000,
)  # fmt: skip

_ABLATIONS = {
    **main_ablation(ATD_LIGHT),
    **{f"m{m}": replace(ATD_LIGHT, entries=m) for m in (32, 64, 128)},
    **{f"m{m}-plain-tau": replace(ATD_LIGHT, entries=m, log_temperature=False) for m in (32, 64, 128)},
    "ns0": main_ablation(ATD_LIGHT)["tdca"],  # Table VI's first row is Table IV's second
    **{f"ns{size}": replace(ATD_LIGHT, group_size=size) for size in (32, 64, 128, 256)},
}

RECIPES = {
    "atd-x2-scratch": _SCRATCH,
    **{f"atd-x{scale}": _TUNED.extended(network={"scale": scale}) for scale in (2, 3, 4)},
    "atd-light-x2": _LIGHT_X2,
    **{f"atd-light-x{scale}": _LIGHT_X4.extended(network={"scale": scale}) for scale in (3, 4)},
    **{f"atd-u-colour-noise{s}": _COLOUR.extended(data={"degradation": Noise(sigma=(s, s))}) for s in (15, 25, 50)},
    **{f"atd-u-grey-noise{s}": _GREY.extended(data={"degradation": Noise(sigma=(s, s))}) for s in (15, 25, 50)},
    **{f"atd-u-grey-jpeg{q}": _GREY.extended(data={"degradation": Jpeg(quality=(q, q))}) for q in (10, 20, 30, 40)},
    "atd-real-x4-l1": _REAL_L1,
    "atd-real-x4": _REAL_GAN,
    **{f"ablation-{name}": replace(_LIGHT_X2, network=net, steps=250_000) for name, net in _ABLATIONS.items()},
    "darts-l1": _DARTS_L1,
    "darts": replace(_DARTS_L1, losses=Losses(vgg=1e-4, adversarial=1e-4)),
    **{f"ablation-darts-{way}": replace(_DARTS_L1, network=net) for way, net in darts_ablation(DARTSConfig()).items()},
}
