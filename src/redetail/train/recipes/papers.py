"""The papers' recipes and ablations. One that fine-tunes names the run that it starts from."""

from dataclasses import replace

from redetail.degrade import Jpeg, Noise, RealWorld
from redetail.networks.atd.config import ATDConfig
from redetail.networks.atd.presets import ATD, ATD_LIGHT, ATD_U
from redetail.networks.darts.config import DARTSConfig
from redetail.train.recipe import Recipe, Stage


def after(name: str) -> str:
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
    replace(ATD, scale=2), steps=300_000, batch=48, patch=64, warmup=5 / 300, milestones=(250 / 300,), average=0.999
)
_TUNED = replace(
    _SCRATCH, init=after("atd-x2-scratch"), steps=120_000, patch=96, warmup=5 / 120, milestones=(80 / 120, 100 / 120)
)
_LIGHT_X2 = replace(
    _SCRATCH,
    network=replace(ATD_LIGHT, scale=2),
    steps=500_000,
    batch=64,
    rate=5e-4,
    warmup=0.04,
    milestones=(0.5, 0.8, 0.9, 0.96),
)
_LIGHT_X4 = replace(_LIGHT_X2, network=ATD_LIGHT, init=after("atd-light-x2"), steps=250_000, rate=2e-4)
_COLOUR_UNET = Recipe(
    ATD_U, steps=100_000, batch=24, patch=256, growth=(Stage(0.6, 12, 384), Stage(0.8, 6, 512)), mixup=0.5,
    optimiser="muon", rate=1e-3, betas=(0.9, 0.95), weight_decay=0.01, milestones=(0.5, 0.7, 0.9), clip=0.01,
    loss="charbonnier",
)  # fmt: skip
_GREY_UNET = replace(_COLOUR_UNET, network=replace(ATD_U, channels=1))

# The paper gives no schedule for these two, so they follow Real-ESRGAN's rates and loss weights.
_REAL_L1 = replace(_SCRATCH, network=replace(ATD, head="nearest"), init=after("atd-x4"), degradation=RealWorld())
_REAL_GAN = replace(
    _REAL_L1, init=after("atd-real-x4-l1"), steps=200_000, rate=1e-4, betas=(0.9, 0.99), warmup=0.0, milestones=(),
    perceptual=1.0, perceptual_form="real-world", adversarial=0.1, discriminator="u-net",
)  # fmt: skip

_DARTS_L1 = Recipe(
    DARTSConfig(),
    steps=255_000,
    batch=4,
    patch=40,
    rate=1e-4,
    betas=(0.0, 0.99),
    warmup=0.3,
    schedule="cosine",
    random_views=True,
)

_ABLATIONS = {
    **main_ablation(ATD_LIGHT),
    **{f"m{m}": replace(ATD_LIGHT, entries=m) for m in (32, 64, 128)},
    **{f"m{m}-plain-tau": replace(ATD_LIGHT, entries=m, log_temperature=False) for m in (32, 64, 128)},
    "ns0": main_ablation(ATD_LIGHT)["tdca"],  # Table VI's first row is Table IV's second
    **{f"ns{size}": replace(ATD_LIGHT, group_size=size) for size in (32, 64, 128, 256)},
}

RECIPES = {
    "atd-x2-scratch": _SCRATCH,
    **{f"atd-x{scale}": replace(_TUNED, network=replace(ATD, scale=scale)) for scale in (2, 3, 4)},
    "atd-light-x2": _LIGHT_X2,
    "atd-light-x3": replace(_LIGHT_X4, network=replace(ATD_LIGHT, scale=3)),
    "atd-light-x4": _LIGHT_X4,
    **{f"atd-u-colour-noise{s}": replace(_COLOUR_UNET, degradation=Noise(sigma=(s, s))) for s in (15, 25, 50)},
    **{f"atd-u-grey-noise{s}": replace(_GREY_UNET, degradation=Noise(sigma=(s, s))) for s in (15, 25, 50)},
    **{f"atd-u-grey-jpeg{q}": replace(_GREY_UNET, degradation=Jpeg(quality=(q, q))) for q in (10, 20, 30, 40)},
    "atd-real-x4-l1": _REAL_L1,
    "atd-real-x4": _REAL_GAN,
    **{f"ablation-{name}": replace(_LIGHT_X2, network=net, steps=250_000) for name, net in _ABLATIONS.items()},
    "darts-l1": _DARTS_L1,
    "darts": replace(_DARTS_L1, perceptual=1e-4, adversarial=1e-4),
    **{
        f"ablation-darts-{name}": replace(_DARTS_L1, network=net) for name, net in darts_ablation(DARTSConfig()).items()
    },
}
