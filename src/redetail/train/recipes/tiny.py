"""The recipes of the bundled models, each under its model's name, and others that are sized for a CPU."""

from dataclasses import replace

from redetail.degrade import Everyday, Jpeg, Noise, Sensor, Varied
from redetail.networks.atd.presets import ATD_LIGHT, TINY
from redetail.networks.darts.config import DARTSConfig
from redetail.networks.presets import TINY_BLENDER
from redetail.train.recipe import Emphasis, Recipe, Stage
from redetail.train.recipes.papers import darts_ablation, main_ablation

# The excluded image is a screenshot of a game.
X4 = Recipe(
    TINY, exclude=("*house-lossless.webp",), holdout=12, candidates=3, steps=5350, growth=(Stage(0.8, 4, 48),),
    optimiser="muon", rate=1.2e-2, vector_rate=3e-3, betas=(0.9, 0.99), weight_decay=0.02, warmup=0.01,
    schedule="linear", milestones=(0.2,), average=0.99, save_every=100, validate_every=500,
)  # fmt: skip
TUNING = replace(X4, init="atd-tiny-x4", steps=1500, rate=5e-3, vector_rate=1.5e-3, warmup=0.02, milestones=(0.1,))
_GENERAL = replace(
    X4, network=replace(TINY, other_scales=(1, 2, 3)), init="atd-tiny-real-x4", seed=41, degradation=Varied(),
    scales=(4, 1, 4, 2, 1, 4, 1, 4, 3, 1, 2), drawings=100, facades=25, graphics=320, candidates=2, grey=0.07,
    recoloured=0.12, darkened=0.04, defocused=0.05,
    exclude=(*X4.exclude, "GB82/sunset*"),
    emphasis=(
        Emphasis("Portraits/*", 0.17, zoom=8, upright=0.7), Emphasis("drawing *", 0.06, zoom=2, upright=0.6),
        Emphasis("facade *", 0.03), Emphasis("*, flat", 0.015), Emphasis("*, sky", 0.015),
        Emphasis("*, stars", 0.015, zoom=1.5), Emphasis("graphic *", 0.09, zoom=1.7, upright=0.7),
        Emphasis("CID22/*", 0.34), Emphasis("*", 0.265, zoom=1.8),
    ),
    steps=3600, batch=24, patch=32, growth=(Stage(0.85, 12, 48),), micro_batch=8, rate=5e-3, vector_rate=1.2e-3,
    warmup=0.002, milestones=(0.5,), average=0.995, loss="log-l1", tone=0.3, smoothness=0.8, perceptual=0.42,
    perceptual_form="resnet", contrast=0.07, save_every=50, validate_every=250,
)  # fmt: skip

DENOISE = replace(
    X4, network=replace(TINY, scale=1, stem=2), degradation=Noise(sigma=(5, 50), rounded=0.3, camera=0.22),
    grey=0.25, untouched=0.07, candidates=2, steps=5500, batch=12, patch=48, growth=(Stage(0.8, 6, 80),),
    loss="psnr",
)  # fmt: skip
_CAMERA = replace(
    DENOISE, init="atd-tiny-denoise", degradation=Sensor(sigma=(1.6, 24.0), white=0.45, merged=0.14), drawings=30,
    graphics=48, grey=0.1, untouched=0.03, recoloured=0.25, softened=0.3, darkened=0.03, candidates=3, seed=5,
    emphasis=(
        Emphasis("*, sky", 0.025), Emphasis("*, flat", 0.01), Emphasis("*, stars", 0.01, zoom=4),
        Emphasis("graphic *", 0.02, zoom=3),
    ),
    steps=3000, batch=16, patch=64, growth=(), micro_batch=8, rate=4e-3, vector_rate=1e-3, warmup=0.005,
    milestones=(0.68,), average=0.995,
)  # fmt: skip
DEJPEG = replace(
    DENOISE, init="atd-tiny-denoise", degradation=Jpeg(quality=(6, 85), full_chroma=0.2, off_grid=0.2),
    grey=0.3, untouched=0.03, candidates=3, steps=2470, rate=7e-3, vector_rate=2e-3, milestones=(0.1,),
)  # fmt: skip

BLENDER = replace(
    X4, network=TINY_BLENDER, degradation=Everyday(second_order=0.05), drawings=30, views=900, steps=4500, growth=(),
    candidates=2, rate=6e-3, vector_rate=2e-3, loss="psnr",
)  # fmt: skip

_NARROW = replace(TINY, width=32, depths=(4,), heads=1, ratio=1.75)
_BRIEF = replace(X4, network=_NARROW, steps=600, growth=(), rate=2e-2)
_SMALL_DARTS = DARTSConfig(width=32, residual_blocks=2, heads=2, depth=1, ratio=2.0)
_BRIEF_DARTS = replace(_BRIEF, network=_SMALL_DARTS, steps=250, batch=4, patch=16, views=320, rate=1e-2)

_SMOKE = replace(
    X4, network=replace(TINY, scale=2, width=16, depths=(2,), heads=1, entries=8, ratio=1.5), exclude=(), holdout=2,
    steps=40, batch=4, patch=16, growth=(), candidates=1, save_every=5, validate_every=20,
)  # fmt: skip

# For a few minutes on a GPU: the published ATD-light, with a skip so that it learns quickly.
_GPU_LIGHT = replace(
    X4, network=replace(ATD_LIGHT, skip=True), minutes=8, batch=64, patch=64, growth=(), rate=5e-3, vector_rate=2e-3,
    save_every=1000, validate_every=1000,
)  # fmt: skip

RECIPES = {
    "smoke": _SMOKE,
    "atd-general": _GENERAL,
    "atd-fast": replace(_GENERAL, network=replace(_GENERAL.network, stem=2), init="atd-fast"),
    "atd-tiny-x4": X4,
    "atd-tiny-x3": replace(TUNING, network=replace(TINY, scale=3), steps=1130),
    "atd-tiny-x2": replace(TUNING, network=replace(TINY, scale=2), init="atd-tiny-x3", steps=1920),
    "atd-tiny-denoise": DENOISE,
    "atd-tiny-camera": _CAMERA,
    "atd-tiny-dejpeg": DEJPEG,
    "darts-tiny": BLENDER,
    **{f"brief-{name}": replace(_BRIEF, network=net) for name, net in main_ablation(_NARROW).items()},
    "brief-darts": _BRIEF_DARTS,
    **{f"brief-darts-{name}": replace(_BRIEF_DARTS, network=net) for name, net in darts_ablation(_SMALL_DARTS).items()},
    "gpu-light-x4": _GPU_LIGHT,
    "gpu-light-x2": replace(_GPU_LIGHT, network=replace(ATD_LIGHT, skip=True, scale=2), minutes=4),
}
