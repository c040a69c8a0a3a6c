import math
from dataclasses import replace

import pytest

from redetail.train.folders import find_sources
from redetail.train.loop import train
from redetail.train.observer import Observer
from redetail.train.recipes import BUILT_IN, find_recipe
from redetail.train.team import assemble
from redetail.train.trainer import Setup
from redetail.weights.reading import read_checkpoint
from tests.helpers import SMALL, photo, save, saved_model


def shrunk(network):
    if network.kind == "atd-u":
        return replace(network, width=4, depths=(1,) * 4, window=(2,) * 4, entries=(4,) * 4)
    if network.kind == "atd":
        return replace(network, width=8, depths=(2,), heads=2, window=4)
    return replace(network, width=8, heads=2, residual_blocks=1, depth=1, base=network.base and shrunk(network.base))


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_recipe_runs_scaled_down(name, images, vgg, tmp_path):
    recipe = BUILT_IN[name]
    assert not recipe.init or recipe.init.removeprefix("runs/").split("/")[0] in BUILT_IN
    growth = tuple(replace(stage, start=0.5, batch=1, patch=12) for stage in recipe.growth[:1])
    small = {"steps": 2, "minutes": 0, "batch": 2, "patch": 8, "growth": growth, "views": 2, "discriminator_width": 4}
    recipe = replace(recipe, network=shrunk(recipe.network), init="", vgg=str(vgg), **small)
    paired = name in ("darts", "darts-l1", "darts-tiny-x4")
    if paired:
        for part in ("input", "ref"):
            for number in range(2):
                save(tmp_path / "cufed" / part / f"{number}.png", photo(40, 40, left=9 * number))
    sources = find_sources(tmp_path / "cufed" if paired else images, recipe, tmp_path / "run")
    with assemble("cpu") as team:
        result = train(recipe, Setup(tmp_path / "run", sources, "test", team), Observer())
    assert result.steps == 2 and math.isfinite(result.psnr)
    assert read_checkpoint(tmp_path / "run/model.safetensors").network.config == recipe.network


def test_the_papers_schedules():
    light, unet, darts = (BUILT_IN[name] for name in ("atd-light-x2", "atd-u-grey-jpeg10", "darts"))
    factors = [light.rate_factor(step / light.steps) for step in (9_999, 249_999, 250_000, 400_000, 450_000, 480_000)]
    assert factors == pytest.approx([0.5, 1, 0.5, 0.25, 0.125, 0.0625])
    assert [(stage.batch, stage.patch) for stage in map(unet.stage, (0.59, 0.6, 0.8))] == [
        (24, 256),
        (12, 384),
        (6, 512),
    ]
    assert [darts.rate_factor(moment) for moment in (0.3, 0.65, 1)] == pytest.approx([1, 0.5, 0])


def test_a_file_extends_a_recipe(recipe_file):
    recipe = find_recipe(
        str(recipe_file('rate = 1\n[network]\nwidth = 32\n[degradation]\nkind = "mild"\nsigma = [1, 2]')), steps=7
    )
    assert (recipe.rate, recipe.steps, recipe.degradation.sigma) == (1.0, 7, (1.0, 2.0))
    assert recipe.network == replace(BUILT_IN["smoke"].network, width=32)


def test_init_brings_its_architecture_and_the_recipe_keeps_its_scale(recipe_file, tmp_path):
    donor = replace(SMALL, generation="cvpr", head="pixel-shuffle", scale=4, width=24)
    saved_model(tmp_path / "donor.safetensors", donor)
    assert find_recipe(str(recipe_file('init = "donor.safetensors"'))).network == replace(donor, scale=2)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("stpes = 5", "unknown key 'stpes'; did you mean 'steps'?"),
        ("[network]\nwidht = 8", "did you mean 'width'?"),
        ('steps = "5"', "steps must be a whole number"),
        ("steps = true", "steps must be a whole number"),
        ("rate = nan", "finite"),
        ("batch = 0", "batch must be above 0"),
        ('optimiser = "moun"', "did you mean 'muon'?"),
        ("betas = [0.9]", "list of 2"),
        ("growth = [{start = 0.5, batch = 2}]", "growth[0].patch is missing"),
        ("[network]\nheads = 3", "does not split"),
        ('[degradation]\nkind = "noise"', "scale 1"),
        ("version = 2", "upgrade"),
        ("steps = ", "line 2"),
    ],
)
def test_a_mistake_is_named_before_any_work(cli, recipe_file, images, tmp_path, text, complaint):
    cli("train", recipe_file(text), "--data", images, "-o", tmp_path / "run").refused(2, "recipe.toml", complaint)
    assert not (tmp_path / "run").exists()
