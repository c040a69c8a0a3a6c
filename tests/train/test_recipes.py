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
from redetail.train.data.sources import find_sources
from redetail.train.loop import Setup, train
from redetail.train.processes import join_processes
from redetail.train.recipe import Recipe
from redetail.train.recipes import BUILT_IN, find_recipe
from redetail.train.run.monitor import Observer
from redetail.weights.reading import read_checkpoint
from tests.helpers import SMALL, photo, save, saved_model


def shrunk(network):
    if network.kind == "atd-u":
        return replace(network, width=4, depths=(1,) * 4, window=(2,) * 4, entries=(4,) * 4)
    if network.kind == "atd":
        return replace(network, width=8, depths=(2,), heads=2, window=4, head_width=min(4, network.head_width))
    return replace(network, width=8, heads=2, depth=1, **({"residual_blocks": 1} if network.kind == "darts" else {}))


def chain(name):
    """The recipes that lead up to one, the earliest first. One that goes on from a bundled model follows its recipe."""
    parent = BUILT_IN[name].init.removeprefix("runs/").split("/")[0]
    return [*chain(parent), name] if parent not in ("", name) else [name]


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
        init = run(chain(name)[-2])[0].model if len(chain(name)) > 1 else ""
        data = {"batch": 2, "patch": 8, "views": 2, "drawings": 0, "facades": 0, "graphics": 0}
        stand_ins = {"vgg_weights": str(vgg), "resnet_weights": str(resnet), "discriminator_width": 4}
        stages = [replace(stage, start=0.5, data=stage.data and {"batch": 1, "patch": 12}) for stage in recipe.stages]
        recipe = recipe.extended(
            network=shrunk(recipe.network), data=data, losses=stand_ins, stages=stages, init=init, steps=2, minutes=0
        )
        paired = name in ("darts", "darts-l1")
        sources = find_sources(folder / "cufed" if paired else images, recipe, observer.say)
        with join_processes("cpu") as processes:
            return train(recipe, Setup(folder / name, sources, "test", processes), observer), recipe, observer.heard

    return run


class Listener(Observer):
    heard = ""

    def say(self, message):
        self.heard += message


QUICK = "atd-fast", "atd-tiny-camera", "atd-tiny-dejpeg", "darts-tiny", "darts", "atd-real-x4", "atd-u-grey-jpeg10"


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in BUILT_IN]
)
def test_every_recipe_runs_scaled_down_from_the_one_before_it(name, finished):
    result, recipe, heard = finished(name)
    assert result.steps == 2 and math.isfinite(result.psnr)
    assert read_checkpoint(Path(result.model)).network.config == recipe.network
    assert ("tensors fit" in heard) == (len(chain(name)) > 1)


def test_the_judge_is_in_no_loss():
    assert JUDGE not in {
        source for recipe in BUILT_IN.values() for source in (recipe.losses.resnet_weights, recipe.losses.vgg_weights)
    }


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
    factors = [light.lr_factor(step / light.steps) for step in (9_999, 249_999, 250_000, 400_000, 450_000, 480_000)]
    assert factors == pytest.approx([0.5, 1, 0.5, 0.25, 0.125, 0.0625])
    assert [(stage.data.batch, stage.data.patch) for stage in map(unet.at, (0.59, 0.6, 0.8))] == [
        (24, 256),
        (12, 384),
        (6, 512),
    ]
    assert [darts.lr_factor(moment) for moment in (0.3, 0.65, 1)] == pytest.approx([1, 0.5, 0])


def test_a_stage_keeps_what_it_does_not_name_and_a_new_optimiser_starts_a_new_schedule(recipe_file):
    recipe = find_recipe(
        str(
            recipe_file("""
                [optimiser]
                lr = 1
                warmup = 0
                milestones = [0.5]
                [data.degradation]
                kind = "mild"
                [[stages]]
                start = 0.2
                data = {patch = 8}
                [[stages]]
                start = 0.4
                optimiser = {lr = 0.1}
                losses = {tone = 2}
            """)
        )
    )
    first, second, third = map(recipe.at, (0.19, 0.2, 1))
    assert (first.data.patch, second.data.patch, second.optimiser.lr, second.losses.tone) == (16, 8, 1, 0)
    assert (third.data.patch, third.data.degradation.kind, third.optimiser.lr, third.losses.tone) == (8, "mild", 0.1, 2)
    assert [recipe.lr_factor(at) for at in (0.2, 0.3, 0.4, 0.7, 0.85, 1)] == pytest.approx([1, 0.5, 1, 1, 0.5, 0])


def test_a_flat_file_of_version_1_gives_the_same_settings(recipe_file):
    text = """
        rate = 1
        average = 0.5
        optimiser = "adamw"
        loss = "psnr"
        perceptual = 0.3
        perceptual_form = "resnet"
        growth = [{start = 0.7, batch = 2, patch = 9}, {start = 0.5, batch = 3, patch = 8}]
        [network]
        width = 32
        [degradation]
        kind = "mild"
        sigma = [1, 2]
    """
    recipe = find_recipe(str(recipe_file(text)), steps=7)
    assert (recipe.optimiser.kind, recipe.optimiser.lr, recipe.optimiser.ema, recipe.steps) == ("adamw", 1, 0.5, 7)
    assert (recipe.losses.pixel, recipe.losses.resnet, recipe.losses.vgg) == ("psnr", 0.3, 0)
    assert [(stage.data.batch, stage.data.patch) for stage in recipe.by_stage] == [(4, 16), (3, 8), (2, 9)]
    assert recipe.network == replace(BUILT_IN["smoke"].network, width=32) and recipe.data.degradation.sigma == (1, 2)
    assert find_recipe(str(recipe_file("perceptual = 0.5", "atd-real-x4"))).losses.vgg == 0.5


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
        ("growth = [{batch = 2}]", "stages[0]"),
        ("[network]\nheads = 3", "does not split"),
        ('[degradation]\nkind = "noise"', "scale 1"),
        ("version = 3", "upgrade"),
        ("steps = ", "line 2"),
        ("lr = 0.1", "did you mean 'lr' in [optimiser]?"),
        ("version = 2\nbatch = 2", "did you mean 'batch' in [data]?"),
        ("[optimiser]\nema_decay = 0.9", "did you mean 'ema'?"),
        ("[[stages]]\nstart = 0.5\nlosses = {vgg = -1}", "vgg cannot be negative"),
        ("[[stages]]\nstart = 0.5\nlosses = {vg = 1}", "unknown key 'losses.vg'; did you mean 'vgg'?"),
        ("[[stages]]\nstart = 0.5\nnetwork = {width = 8}", "unknown key 'stages[0].network'"),
        ("[[stages]]\nstart = 0.5\ndata = {holdout = 1}", "a stage cannot change data.holdout"),
        ("[[stages]]\nstart = 0.5\n[[stages]]\nstart = 0.2", "in order"),
        ('[losses]\nadversarial = 0.1\ndiscriminator = "conditional"', "needs resnet or vgg"),
        ("[network]\nmlp_ratio = 2", "did you mean 'ratio'?"),
        ('[degradation]\nkind = "MILD"', "did you mean 'mild'?"),
        ("rate = " + "9" * 400, "lr is far too large"),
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


def test_a_file_of_version_1_extends_what_its_name_meant_then(recipe_file):
    general = find_recipe(str(recipe_file("version = 1", "atd-general")))
    assert (general.steps, general.data.batch, general.losses.resnet, general.losses.vgg) == (3600, 24, 0.42, 0)
    said = []
    real = find_recipe(str(recipe_file('init = "atd-tiny-real-x2"\nsharpened = 0.2', "atd-tiny-real-x2")), said.append)
    assert (real.init, real.network.scales, real.data.degradation.kind) == ("atd-general", (2,), "everyday")
    assert "sharpened" in said[0] and find_recipe("darts-tiny-x4").network.kind == "blender"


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
