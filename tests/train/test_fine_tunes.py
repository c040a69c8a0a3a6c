"""`redetail train --init MODEL --data FOLDER`, as the manual gives it."""

from pathlib import Path

import numpy as np
import pytest

import redetail
from redetail.metrics import psnr
from redetail.ops.pixels import to_tensor
from redetail.train.recipes import find_recipe
from redetail.weights.catalogue import catalogue
from redetail.weights.reading import read_checkpoint
from tests.helpers import photo, save


def pairs(folder, scale):
    """Of a made-up damage: a double image."""
    for number in range(5):
        target = photo(64, 64, 20 * number, 40 * number)
        doubled = (target + np.roll(target, 3, 1).astype(float)) / 2
        save(folder / f"target/{number}.png", target)
        save(folder / f"input/{number}.png", doubled[::scale, ::scale].round().astype(np.uint8))
    return folder


@pytest.mark.parametrize(("scale", "recipe"), [(4, ()), (1, ("atd-general",)), (None, ())])
def test_the_default_is_fine_tuned_and_keeps_what_its_parent_had(cli, images, tmp_path, scale, recipe):
    data = pairs(tmp_path / "mine", scale) if scale else images
    result = cli(
        "train", *recipe, "--init", "atd-general", "--data", data, "-o", tmp_path / "run", "--steps", 3, "--json"
    )
    assert result.status == 0 and "generated" not in result.err
    assert result.json["psnr"] > result.json["start_psnr"] or not scale
    card, parent = read_checkpoint(Path(result.json["model"])).card, catalogue()["atd-general"].card
    assert (card.guards, card.licence, card.companions) == (parent.guards, parent.licence, parent.companions)
    assert card.data == f"{parent.data}; then {data.name}" and card.lineage[:-1] == parent.lineage
    for own in (1, 2, 3, 4):
        before, after = (redetail.load(name, scale=own)(photo()) for name in ("atd-general", result.json["model"]))
        assert not np.array_equal(before, after) and psnr(to_tensor(before), to_tensor(after)) > 30


@pytest.mark.parametrize("name", [name for name, entry in catalogue().items() if not entry.url])
def test_each_bundled_model_needs_no_recipe(name):
    recipe, entry = find_recipe(None, init=name), catalogue()[name]
    assert (recipe.task, recipe.guards, sorted({*recipe.scales})) == (entry.card.task, entry.card.guards, entry.scales)
    assert not (recipe.data.drawings or recipe.data.facades or recipe.data.graphics or recipe.losses.perceptual)


def test_the_parents_damage_is_taken_from_its_card_and_a_scale_from_the_flag(cli, images, recipe_file, tmp_path):
    first = cli(
        "train",
        recipe_file('data.degradation = {kind = "mild", quality = [33, 44]}'),
        "--data",
        images,
        "-o",
        tmp_path / "run",
        "--steps",
        1,
        "--json",
    )
    assert find_recipe(None, init=first.json["model"]).data.degradation.quality == (33, 44)
    assert find_recipe(None, scale=3, init=first.json["model"]).network.scales == (3,)
    chosen = find_recipe(None, scale=2, init="atd-general")
    assert chosen.scales[0] == 2 and (chosen.losses.teacher, chosen.losses.teacher_scales) == ("atd-general", (4, 1, 3))
    cli("train", "smoke", "--data", images, "-o", tmp_path / "other", "--scale", 3).refused(2, "--scale", "fine-tune")
    cli("train", "--data", images, "-o", tmp_path / "other").refused(2, "--init")


def test_a_file_that_names_only_a_model_changes_its_fine_tune(tmp_path):
    (path := tmp_path / "slow.toml").write_text('init = "atd-tiny-dejpeg"\n[optimiser]\nlr = 1e-4')
    plain = find_recipe(None, init="atd-tiny-dejpeg")
    assert find_recipe(str(path)) == plain.extended(name="slow", optimiser={"lr": 1e-4})
