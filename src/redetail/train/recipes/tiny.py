"""The recipes of the bundled models, each under its model's name, and others that are sized for a CPU."""

from dataclasses import replace

from redetail.degrade import Everyday, Jpeg, Mild, Noise, Sensor, Varied
from redetail.networks.atd.presets import ATD_LIGHT, TINY
from redetail.networks.darts.config import DARTSConfig
from redetail.networks.presets import TINY_BLENDER, TINY_DARTS
from redetail.train.recipe import Emphasis, Recipe, Stage
from redetail.train.recipes.papers import after, darts_ablation, main_ablation

# The excluded image is a screenshot of a game.
_X4 = Recipe(
    TINY, exclude=("*house-lossless.webp",), holdout=12, candidates=3, steps=5350, growth=(Stage(0.8, 4, 48),),
    optimiser="muon", rate=1.2e-2, vector_rate=3e-3, betas=(0.9, 0.99), weight_decay=0.02, warmup=0.01,
    schedule="linear", milestones=(0.2,), average=0.99, save_every=100, validate_every=500,
)  # fmt: skip
_TUNING = replace(_X4, init="atd-tiny-x4", steps=1500, rate=5e-3, vector_rate=1.5e-3, warmup=0.02, milestones=(0.1,))
_PHOTO = replace(_TUNING, degradation=Mild(), steps=1000, candidates=2)
_LONG = replace(
    _TUNING, seed=21, steps=12500, batch=24, patch=24, growth=(Stage(0.7, 24, 32), Stage(0.93, 14, 48)), rate=7e-3,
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

_GENERAL = replace(
    _X4, network=replace(TINY, other_scales=(1, 2, 3)), init="atd-tiny-real-x4", seed=41, degradation=Varied(),
    scales=(4, 1, 4, 2, 4, 1, 4, 3, 1, 2), drawings=100, facades=25, graphics=320, candidates=2, grey=0.07,
    recoloured=0.12, darkened=0.04, defocused=0.05,
    exclude=(*_X4.exclude, "GB82/sunset*"),
    emphasis=(
        Emphasis("Portraits/*", 0.17, zoom=8, upright=0.7), Emphasis("drawing *", 0.06, zoom=2, upright=0.6),
        Emphasis("facade *", 0.03), Emphasis("*, flat", 0.015), Emphasis("*, sky", 0.015),
        Emphasis("*, stars", 0.015, zoom=1.5), Emphasis("graphic *", 0.09, zoom=1.7, upright=0.7),
        Emphasis("CID22/*", 0.34), Emphasis("*", 0.265, zoom=1.8),
    ),
    steps=20_000, batch=24, patch=32, growth=(), micro_batch=8, rate=5e-3, vector_rate=1.2e-3, warmup=0.002,
    milestones=(0.8,), average=0.995, loss="log-l1", tone=0.3, smoothness=0.8, perceptual=0.35,
    perceptual_form="resnet", contrast=0.07, save_every=50, validate_every=250,
)  # fmt: skip

_DENOISE = replace(
    _X4, network=replace(TINY, scale=1, stem=2), degradation=Noise(sigma=(5, 50), rounded=0.3, camera=0.22),
    grey=0.25, untouched=0.07, candidates=2, steps=5500, batch=12, patch=48, growth=(Stage(0.8, 6, 80),),
    loss="psnr",
)  # fmt: skip
_DENOISE_MORE = replace(
    _DENOISE, init="atd-tiny-denoise", degradation=Noise(sigma=(5, 50), rounded=0.2, camera=0.12), untouched=0.04,
    grey=0.2, seed=2, candidates=5, steps=7500, rate=6e-3, vector_rate=1.2e-3, warmup=0.02, milestones=(0.1,),
    growth=(Stage(0.6, 6, 80),),
)  # fmt: skip
_DENOISE_LONG = replace(
    _DENOISE_MORE, seed=12, steps=8000, batch=20, rate=5e-3, milestones=(0.05,), candidates=4, facades=12,
    growth=(Stage(0.6, 14, 64), Stage(0.9, 10, 96)),
)  # fmt: skip
_CAMERA = replace(
    _DENOISE_MORE, degradation=Sensor(), drawings=40, grey=0.1, untouched=0.07, recoloured=0.35, softened=0.45,
    candidates=2, seed=5, steps=4024, batch=8, patch=64, growth=(Stage(0.7, 5, 96),), warmup=0.005, milestones=(0.15,),
)  # fmt: skip
_DEJPEG = replace(
    _DENOISE, init="atd-tiny-denoise", degradation=Jpeg(quality=(6, 85), full_chroma=0.2, off_grid=0.2),
    grey=0.3, untouched=0.03, candidates=3, steps=2470, rate=7e-3, vector_rate=2e-3, milestones=(0.1,),
)  # fmt: skip
_DEJPEG_LONG = replace(
    _DEJPEG, init="atd-tiny-dejpeg", seed=11, steps=7000, batch=16, rate=5e-3, vector_rate=1.2e-3, warmup=0.02,
    growth=(Stage(0.7, 24, 48), Stage(0.92, 14, 64)), candidates=4, grey=0.5,
)  # fmt: skip

_REFERENCE = replace(
    _X4, network=TINY_DARTS, init="atd-tiny-x4", views=480, steps=500, batch=6, growth=(), candidates=2,
    rate=8e-3, loss="psnr", validate_every=200,
)  # fmt: skip

_BLENDER = replace(
    _REFERENCE, network=TINY_BLENDER, init="", degradation=Everyday(second_order=0.05), drawings=30, views=900,
    steps=4500, batch=8, candidates=2, rate=6e-3, vector_rate=2e-3, validate_every=500,
)  # fmt: skip

_NARROW = replace(TINY, width=32, depths=(4,), heads=1, ratio=1.75)
_BRIEF = replace(_X4, network=_NARROW, steps=600, growth=(), rate=2e-2)
_SMALL_DARTS = DARTSConfig(width=32, residual_blocks=2, heads=2, depth=1, ratio=2.0)
_BRIEF_DARTS = replace(_BRIEF, network=_SMALL_DARTS, steps=250, batch=4, patch=16, views=320, rate=1e-2)

_SMOKE = replace(
    _X4, network=replace(TINY, scale=2, width=16, depths=(2,), heads=1, entries=8, ratio=1.5), exclude=(), holdout=2,
    steps=40, batch=4, patch=16, growth=(), candidates=1, save_every=5, validate_every=20,
)  # fmt: skip

# For a few minutes on a GPU: the published ATD-light, with a skip so that it learns quickly.
_GPU_LIGHT = replace(
    _X4, network=replace(ATD_LIGHT, skip=True), minutes=8, batch=64, patch=64, growth=(), rate=5e-3, vector_rate=2e-3,
    save_every=1000, validate_every=1000,
)  # fmt: skip

RECIPES = {
    "smoke": _SMOKE,
    "atd-general": _GENERAL,
    "atd-tiny-x4": _X4,
    "atd-tiny-x4-more": replace(_TUNING, steps=5500, seed=1, rate=7e-3, growth=(Stage(0.6, 5, 48),)),
    "atd-tiny-x4-long": _LONG,
    "atd-tiny-x3-rescaled": replace(_RESCALED, network=replace(TINY, scale=3), steps=1700),
    "atd-tiny-x2-rescaled": replace(_RESCALED, network=replace(TINY, scale=2), steps=1400, rate=2e-3),
    "atd-tiny-x3": replace(_TUNING, network=replace(TINY, scale=3), steps=1130),
    "atd-tiny-x2": replace(_TUNING, network=replace(TINY, scale=2), init="atd-tiny-x3", steps=1920),
    **{
        f"atd-tiny-photo-x{s}": replace(_PHOTO, network=replace(TINY, scale=s), init=f"atd-tiny-x{s}")
        for s in (2, 3, 4)
    },
    "atd-tiny-real-x4-first": _REAL_FIRST,
    "atd-tiny-real-x4": _REAL_ADVERSARIAL,
    "atd-tiny-real-x2": _REAL_X2,
    "atd-tiny-real-x3": _REAL_X3,
    "atd-tiny-denoise": _DENOISE,
    "atd-tiny-denoise-more": _DENOISE_MORE,
    "atd-tiny-denoise-long": _DENOISE_LONG,
    "atd-tiny-camera": _CAMERA,
    "atd-tiny-dejpeg": _DEJPEG,
    "atd-tiny-dejpeg-more": replace(_DEJPEG, init="atd-tiny-dejpeg", seed=1, steps=900, rate=3e-3, vector_rate=1e-3),
    "atd-tiny-dejpeg-long": _DEJPEG_LONG,
    "darts-tiny": _BLENDER,
    "darts-tiny-x4": _REFERENCE,
    **{f"brief-{name}": replace(_BRIEF, network=net) for name, net in main_ablation(_NARROW).items()},
    "brief-darts": _BRIEF_DARTS,
    **{f"brief-darts-{name}": replace(_BRIEF_DARTS, network=net) for name, net in darts_ablation(_SMALL_DARTS).items()},
    "gpu-light-x4": _GPU_LIGHT,
    "gpu-light-x2": replace(_GPU_LIGHT, network=replace(ATD_LIGHT, skip=True, scale=2), minutes=4),
}
