import hashlib
import json
import math
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest

import redetail
from redetail.evaluate.request import JUDGE
from redetail.schema import parse
from redetail.train.folders import find_sources
from redetail.train.loop import Setup, train
from redetail.train.observer import Observer
from redetail.train.processes import join_processes
from redetail.train.recipe import Recipe
from redetail.train.recipes import BUILT_IN, LISTED, find_recipe
from redetail.weights.reading import read_checkpoint
from tests.helpers import SMALL, photo, save, saved_model


def shrunk(network):
    if network.kind == "atd-u":
        return replace(network, width=4, depths=(1,) * 4, window=(2,) * 4, entries=(4,) * 4)
    if network.kind == "atd":
        return replace(network, width=8, depths=(2,), heads=2, window=4)
    return replace(network, width=8, heads=2, depth=1, **({"residual_blocks": 1} if network.kind == "darts" else {}))


def chain(name):
    """The recipes that lead up to one, the earliest first. One that goes on from a bundled model follows its recipe."""
    parent = BUILT_IN[name].init.removeprefix("runs/").split("/")[0]
    return [*chain(parent), name] if parent else [name]


@pytest.fixture(scope="session")
def finished(images, vgg, resnet, tmp_path_factory):
    """Runs a recipe scaled down, from the result of the one that it starts from."""
    folder = tmp_path_factory.mktemp("runs")
    for part in ("input", "ref"):
        for number in range(2):
            save(folder / "cufed" / part / f"{number}.png", photo(40, 40, left=9 * number))

    @cache
    def run(name):
        recipe, observer = BUILT_IN[name], Listener()
        init = run(chain(name)[-2])[0].model if recipe.init else ""
        growth = tuple(replace(stage, start=0.5, batch=1, patch=12) for stage in recipe.growth[:1])
        small = {"steps": 2, "minutes": 0, "batch": 2, "patch": 8, "growth": growth, "views": 2}
        small |= {"drawings": 0, "facades": 0, "graphics": 0}
        stand_ins = {"vgg": str(vgg), "resnet": str(resnet), "discriminator_width": 4}
        recipe = replace(recipe, network=shrunk(recipe.network), init=init, **small, **stand_ins)
        paired = name in ("darts", "darts-l1")
        sources = find_sources(folder / "cufed" if paired else images, recipe, observer.say)
        with join_processes("cpu") as processes:
            return train(recipe, Setup(folder / name, sources, "test", processes), observer), recipe, observer.heard

    return run


class Listener(Observer):
    heard = ""

    def say(self, message):
        self.heard += message


QUICK = "atd-general", "atd-tiny-camera", "atd-tiny-dejpeg", "darts-tiny", "darts", "atd-real-x4", "atd-u-grey-jpeg10"


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in BUILT_IN]
)
def test_every_recipe_runs_scaled_down_from_the_one_before_it(name, finished):
    result, recipe, heard = finished(name)
    assert result.steps == 2 and math.isfinite(result.psnr)
    assert read_checkpoint(Path(result.model)).network.config == recipe.network
    assert ("tensors fit" in heard) == (len(chain(name)) > 1)


def test_the_judge_is_in_no_loss():
    assert JUDGE not in {source for recipe in BUILT_IN.values() for source in (recipe.resnet, recipe.vgg)}


def test_the_ablation_without_groups_is_the_one_with_the_dictionary_alone():
    network = BUILT_IN["ablation-ns0"].network
    assert (network.tdca, network.acmsa, network.cffn) == (True, False, False)


@pytest.mark.parametrize("name", ["darts-tiny", "atd-general", "darts", "atd-u-grey-jpeg10", "atd-tiny-x2", "atd-x4"])
def test_a_printed_recipe_is_a_file_that_gives_it_again(cli, tmp_path, name):
    (tmp_path / "copy.toml").write_text(cli("recipes", name).out)
    assert find_recipe(str(tmp_path / "copy.toml")) == BUILT_IN[name]
    assert cli("recipes", name, "--json").json["steps"] == BUILT_IN[name].steps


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
    said = []
    assert find_recipe(str(recipe_file('init = "donor.safetensors"')), said.append).network == replace(donor, scale=2)
    assert "brings its own network" in said[0] and "width from 16 to 24" in said[0]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("stpes = 5", "unknown key 'stpes'; did you mean 'steps'?"),
        ("[network]\nwidht = 8", "did you mean 'width'?"),
        ('steps = "5"', "steps must be a whole number"),
        ("steps = true", "steps must be a whole number"),
        ("rate = nan", "finite"),
        ("batch = 1000000", "batch must be at most 4,096"),
        ("growth = [{start = 0.5, batch = 2, patch = 99999}]", "patch must be at most"),
        ("batch = 0", "batch must be above 0"),
        ('optimiser = "moun"', "did you mean 'muon'?"),
        ("betas = [0.9]", "list of 2"),
        ("growth = [{start = 0.5, batch = 2}]", "growth[0].patch is missing"),
        ("[network]\nheads = 3", "does not split"),
        ('[degradation]\nkind = "noise"', "scale 1"),
        ("version = 2", "upgrade"),
        ("steps = ", "line 2"),
        ("lr = 0.1", "did you mean 'rate'?"),
        ("ema = 0.9", "did you mean 'average'?"),
        ("[network]\nmlp_ratio = 2", "did you mean 'ratio'?"),
        ('[degradation]\nkind = "MILD"', "did you mean 'mild'?"),
        ("rate = " + "9" * 400, "rate is far too large"),
        ("growth = " + "[" * 3000, "nested too deeply"),
        (r'init = "runs\first\best.safetensors"', "backslashes are escapes; write a path with /"),
        (r'init = "C:\Users\me"', "backslashes are escapes; write a path with /"),
    ],
)
def test_a_mistake_is_named_before_any_work(cli, recipe_file, images, tmp_path, text, complaint):
    cli("train", recipe_file(text), "--data", images, "-o", tmp_path / "run").refused(2, "recipe.toml", complaint)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le"])
def test_a_recipe_or_list_in_utf_16_is_told_to_be_utf_8(cli, tmp_path, encoding):
    (path := tmp_path / "a.toml").write_text('extends = "smoke"', encoding=encoding)
    cli("recipes", path).refused(2, "save it as UTF-8")
    cli("eval", path).refused(2, "save it as UTF-8")


def test_single_legs_are_not_listed_but_still_resolve(cli):
    listed = cli("recipes").out
    assert all(name not in listed and find_recipe(name) for name in ("atd-tiny-x4-long", "darts-tiny-x4"))
    assert not [name for name in LISTED if BUILT_IN[name].init == name]


def test_a_reference_recipe_as_earlier_releases_printed_it(tmp_path):
    table = 'kind = "darts"\nresidual_blocks = 16\nstages = [1]\nblends = true\nwidth = 16'
    (path := tmp_path / "a.toml").write_text(f'version = 1\nextends = "darts-tiny"\n[network]\n{table}')
    assert find_recipe(str(path)).network == replace(BUILT_IN["darts-tiny"].network, width=16)
    assert redetail.build_network("darts-tiny", stages=[1], width=16).config.kind == "blender"


def test_the_card_tells_the_lineage(finished):
    (parent, *_), (result, recipe, _) = finished("atd-tiny-denoise"), finished("atd-tiny-camera")
    card = read_checkpoint(Path(result.model)).card
    first, second = card.lineage
    assert card.recipe == "atd-tiny-denoise, 2 steps; then atd-tiny-camera, 2 steps" and not first.parent
    assert second.parent == hashlib.sha256(Path(parent.model).read_bytes()).hexdigest()
    assert parse(Recipe, json.loads(second.recipe)) == recipe and len(second.data) == 64 and second.commit


def test_a_model_that_brightens_scores_in_use_what_it_scored_in_training(cli, recipe_file, tmp_path):
    for number in range(3):
        pixels = photo(48, 48, left=40 * number) // 2
        save(tmp_path / f"data/input/{number}.png", pixels)
        save(tmp_path / f"data/target/{number}.png", pixels + 30)
    recipe, data = recipe_file("steps = 60\n[network]\nscale = 1"), tmp_path / "data"
    result = cli("train", recipe, "--data", data, "--validation", data, "-o", tmp_path / "run", "--json").json
    scored = cli("eval", data, "-m", result["model"], "--json").json["sets"][0]["psnr"]
    assert scored == pytest.approx(result["psnr"], abs=0.05) and scored > result["start_psnr"] + 8
