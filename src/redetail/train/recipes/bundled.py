"""The recipes of the bundled models, each under its model's name, and others of their size."""

from dataclasses import replace

from redetail.degrade import Everyday, Jpeg, Noise, Sensor, Varied
from redetail.networks.atd.presets import ATD_LIGHT, TINY
from redetail.networks.darts.config import DARTSConfig
from redetail.networks.presets import TINY_BLENDER
from redetail.train.recipe import Data, Emphasis, Losses, Optimiser, Recipe, Stage
from redetail.train.recipes.papers import darts_ablation, main_ablation

_SCREENSHOT = "*house-lossless.webp"  # of a game

X4 = Recipe(
    TINY, Data(exclude=(_SCREENSHOT,), holdout=12, candidates=3),
    Optimiser("muon", 1.2e-2, 3e-3, (0.9, 0.99), 0.02, warmup=0.01, schedule="linear", milestones=(0.2,), ema=0.99),
    stages=(Stage(0.8, {"batch": 4, "patch": 48}),), guards=("exposure", "surroundings"), steps=5350, save_every=100,
    validate_every=500,
)  # fmt: skip
_RESCALED = X4.extended(optimiser={"lr": 5e-3, "vector_lr": 1.5e-3, "warmup": 0.02, "milestones": [0.1]})

# For one GPU: first the pixels, and then their look.
_LOOK = Stage(
    0.36,
    optimiser={"lr": 2e-3, "vector_lr": 5e-4, "warmup": 0.03, "milestones": [0.4]},
    losses={"resnet": 0.25, "contrast": 0.04, "vgg": 0.2, "adversarial": 0.15},
)
GENERAL = Recipe(
    replace(TINY, other_scales=(1, 2, 3)),
    Data(
        Varied(clean=0.2, soft=0.16, shaken=0.1, compressed=0.15, noisy=0.07, dithered=0.03, second_order=0.22),
        batch=48, patch=64, scales=(4,) * 11 + (1,) * 8 + (2,) * 3 + (3,) * 2, exclude=(_SCREENSHOT, "GB82/sunset*"),
        holdout=12, drawings=300, facades=100, graphics=600, candidates=2, grey=0.07, recoloured=0.12, darkened=0.04,
        defocused=0.05, overlaid=0.08,
        emphasis=(
            Emphasis("Portraits/*", 0.1, zoom=8, upright=0.7), Emphasis("drawing *", 0.055, zoom=2, upright=0.6),
            Emphasis("facade *", 0.02), Emphasis("*, flat", 0.012), Emphasis("*, sky", 0.014),
            Emphasis("*, stars", 0.014, zoom=1.5), Emphasis("graphic *", 0.08, zoom=1.7, upright=0.7),
            Emphasis("PepperCarrot/*", 0.05, zoom=2), Emphasis("CID22/*", 0.35, zoom=1.3, upright=0.3),
            Emphasis("*", 0.3, zoom=1.8),
        ),
    ),
    replace(X4.optimiser, lr=6e-3, vector_lr=1.5e-3, weight_decay=0.03, milestones=(0.25,), ema=0.997),
    Losses(
        "log-l1", tone=0.3, smoothness=0.8, vgg_form="cosine", vgg_weights="hf://timm/vgg16.tv_in1k/model.safetensors",
        discriminator="conditional",
    ),
    (_LOOK,), init="atd-general", guards=(*X4.guards, "focus"), seed=42, minutes=25, validate_every=2000,
)  # fmt: skip
_FAST = GENERAL.extended(
    network={"stem": 2, "head_width": 32}, data={"batch": 72}, losses={"teacher": "atd-general"}, init="atd-fast",
    stages=(Stage(0.08, losses={"teacher": ""}), replace(_LOOK, start=0.42, data={"batch": 48})), seed=43,
)  # fmt: skip

DENOISE = X4.extended(
    network={"scale": 1, "stem": 2}, losses={"pixel": "psnr"}, stages=(Stage(0.8, {"batch": 6, "patch": 80}),),
    data={
        "degradation": Noise(sigma=(5, 50), rounded=0.3, camera=0.22), "batch": 12, "patch": 48, "candidates": 2,
        "grey": 0.25, "untouched": 0.07,
    },
    steps=5500,
)  # fmt: skip
_CAMERA = DENOISE.extended(
    data=replace(
        DENOISE.data, degradation=Sensor(sigma=(1.6, 24.0), white=0.45, merged=0.14), batch=16, patch=64, drawings=30,
        graphics=48, candidates=3, grey=0.1, untouched=0.03, recoloured=0.25, softened=0.3, darkened=0.03,
        emphasis=(
            Emphasis("*, sky", 0.025), Emphasis("*, flat", 0.01), Emphasis("*, stars", 0.01, zoom=4),
            Emphasis("graphic *", 0.02, zoom=3),
        ),
    ),
    optimiser={"lr": 4e-3, "vector_lr": 1e-3, "warmup": 0.005, "milestones": [0.68], "ema": 0.995},
    stages=(), init="atd-tiny-denoise", seed=5, steps=3000, micro_batch=8,
)  # fmt: skip
DEJPEG = DENOISE.extended(
    data={
        "degradation": Jpeg(quality=(6, 85), full_chroma=0.2, off_grid=0.2), "candidates": 3, "grey": 0.3,
        "untouched": 0.03,
    },
    optimiser={"lr": 7e-3, "vector_lr": 2e-3, "milestones": [0.1]}, init="atd-tiny-denoise",
    guards=(*X4.guards, "jpeg-bounds"), steps=2470,
)  # fmt: skip

_BARE = replace(X4, stages=(), guards=())
BLENDER = _BARE.extended(
    network=TINY_BLENDER, optimiser={"lr": 6e-3, "vector_lr": 2e-3}, losses={"pixel": "psnr"}, steps=4500,
    data={"degradation": Everyday(second_order=0.05), "drawings": 30, "candidates": 2, "views": 900},
)  # fmt: skip

_NARROW = replace(TINY, width=32, depths=(4,), heads=1, ratio=1.75)
_BRIEF = _BARE.extended(optimiser={"lr": 2e-2}, steps=600)
_SMALL_DARTS = DARTSConfig(width=32, residual_blocks=2, heads=2, depth=1, ratio=2.0)
_BRIEF_DARTS = _BARE.extended(
    network=_SMALL_DARTS, data={"batch": 4, "patch": 16, "views": 320}, optimiser={"lr": 1e-2}, steps=250
)
_SMOKE = _BARE.extended(
    network=replace(TINY, scale=2, width=16, depths=(2,), heads=1, entries=8, ratio=1.5),
    data=Data(batch=4, patch=16, holdout=2), steps=40, save_every=5, validate_every=20,
)  # fmt: skip
# For a few minutes on a GPU: the published ATD-light, with a skip so that it learns quickly.
_GPU_LIGHT = _BARE.extended(
    network=replace(ATD_LIGHT, skip=True), data={"batch": 64, "patch": 64}, optimiser={"lr": 5e-3, "vector_lr": 2e-3},
    minutes=8, save_every=1000, validate_every=1000,
)  # fmt: skip

RECIPES = {
    "smoke": _SMOKE,
    "atd-general": GENERAL,
    "atd-fast": _FAST,
    "atd-tiny-x4": X4,
    "atd-tiny-x3": _RESCALED.extended(network={"scale": 3}, init="atd-tiny-x4", steps=1130),
    "atd-tiny-x2": _RESCALED.extended(network={"scale": 2}, init="atd-tiny-x3", steps=1920),
    "atd-tiny-denoise": DENOISE,
    "atd-tiny-camera": _CAMERA,
    "atd-tiny-dejpeg": DEJPEG,
    "darts-tiny": BLENDER,
    **{f"brief-{name}": replace(_BRIEF, network=net) for name, net in main_ablation(_NARROW).items()},
    "brief-darts": _BRIEF_DARTS,
    **{f"brief-darts-{name}": replace(_BRIEF_DARTS, network=net) for name, net in darts_ablation(_SMALL_DARTS).items()},
    "gpu-light-x4": _GPU_LIGHT,
    "gpu-light-x2": _GPU_LIGHT.extended(network={"scale": 2}, minutes=4),
}
