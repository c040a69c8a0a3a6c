"""Single legs of the bundled models' histories. They are not listed, but runs and recipe files may name them."""

from dataclasses import replace

from redetail.degrade import Everyday, Mild, Noise
from redetail.networks.atd.presets import TINY
from redetail.train.recipe import Stage
from redetail.train.recipes.papers import after
from redetail.train.recipes.tiny import BLENDER, DEJPEG, DENOISE, TUNING

_PHOTO = replace(TUNING, degradation=Mild(), steps=1000, candidates=2)
_LONG = replace(
    TUNING, seed=21, steps=12500, batch=24, patch=24, growth=(Stage(0.7, 24, 32), Stage(0.93, 14, 48)), rate=7e-3,
    vector_rate=2e-3, warmup=0.005, milestones=(0.05,), loss="psnr", candidates=4, drawings=15, facades=25,
)  # fmt: skip
_RESCALED = replace(
    _LONG, seed=23, batch=14, patch=32, growth=(Stage(0.75, 9, 48),), rate=1.5e-3, vector_rate=4e-4, warmup=0.03,
    milestones=(0.1,), drawings=8, facades=12,
)  # fmt: skip

_REAL_FIRST = replace(
    _PHOTO, init="atd-tiny-photo-x4", degradation=Everyday(sigma=(1.2, 28.0)), drawings=70, grey=0.08, recoloured=0.15,
    candidates=3, seed=4, steps=3396, growth=(Stage(0.6, 5, 48),), rate=7e-3, warmup=0.005, milestones=(0.15,),
    perceptual=0.6, perceptual_form="resnet",
)  # fmt: skip
_REAL_TUNING = replace(
    _REAL_FIRST, init=after("atd-tiny-real-x4-first"), batch=6, patch=40, growth=(), warmup=0.02, milestones=(0.1,),
    sharpened=0.2,
)  # fmt: skip
_REAL_ADVERSARIAL = replace(
    _REAL_TUNING, seed=8, steps=1453, batch=5, rate=3e-3, vector_rate=8e-4, warmup=0.03, milestones=(0.2,),
    sharpened=0.45, perceptual=0.8, adversarial=0.01, discriminator="u-net", discriminator_width=24,
)  # fmt: skip
_REAL_X2 = replace(_REAL_TUNING, network=replace(TINY, scale=2), seed=6, steps=1406, rate=5e-3)
_REAL_X3 = replace(
    _REAL_TUNING, network=replace(TINY, scale=3), init=after("atd-tiny-real-x2"), seed=7, steps=911, rate=4e-3
)

_DENOISE_MORE = replace(
    DENOISE, init="atd-tiny-denoise", degradation=Noise(sigma=(5, 50), rounded=0.2, camera=0.12), untouched=0.04,
    grey=0.2, seed=2, candidates=5, steps=7500, rate=6e-3, vector_rate=1.2e-3, warmup=0.02, milestones=(0.1,),
    growth=(Stage(0.6, 6, 80),),
)  # fmt: skip
_DENOISE_LONG = replace(
    _DENOISE_MORE, seed=12, steps=8000, batch=20, rate=5e-3, milestones=(0.05,), candidates=4, facades=12,
    growth=(Stage(0.6, 14, 64), Stage(0.9, 10, 96)),
)  # fmt: skip
_DEJPEG_LONG = replace(
    DEJPEG, init="atd-tiny-dejpeg", seed=11, steps=7000, batch=16, rate=5e-3, vector_rate=1.2e-3, warmup=0.02,
    growth=(Stage(0.7, 24, 48), Stage(0.92, 14, 64)), candidates=4, grey=0.5,
)  # fmt: skip

RECIPES = {
    "atd-tiny-x4-more": replace(TUNING, steps=5500, seed=1, rate=7e-3, growth=(Stage(0.6, 5, 48),)),
    "atd-tiny-x4-long": _LONG,
    "atd-tiny-x3-rescaled": replace(_RESCALED, network=replace(TINY, scale=3), steps=1700),
    "atd-tiny-x2-rescaled": replace(_RESCALED, network=replace(TINY, scale=2), steps=1400, rate=2e-3),
    **{
        f"atd-tiny-photo-x{s}": replace(_PHOTO, network=replace(TINY, scale=s), init=f"atd-tiny-x{s}")
        for s in (2, 3, 4)
    },
    "atd-tiny-real-x4-first": _REAL_FIRST,
    "atd-tiny-real-x4": _REAL_ADVERSARIAL,
    "atd-tiny-real-x2": _REAL_X2,
    "atd-tiny-real-x3": _REAL_X3,
    "atd-tiny-denoise-more": _DENOISE_MORE,
    "atd-tiny-denoise-long": _DENOISE_LONG,
    "atd-tiny-dejpeg-more": replace(DEJPEG, init="atd-tiny-dejpeg", seed=1, steps=900, rate=3e-3, vector_rate=1e-3),
    "atd-tiny-dejpeg-long": _DEJPEG_LONG,
    "darts-tiny-x4": BLENDER,
}
