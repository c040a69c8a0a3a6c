"""Files that each version of a format wrote. Never regenerate them: every later release must open them as they are."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.torch import load_file

import redetail
from redetail.imaging.stamp import read_stamp
from redetail.ops.pixels import to_pixels, to_tensor
from redetail.weights.reading import read_checkpoint
from tests.helpers import difference

STORED = Path(__file__).with_name("v1")


def stored(name):
    return np.array(Image.open(STORED / f"{name}.png"))


def test_weights_give_what_they_gave():
    model = redetail.load(STORED / "run/model.safetensors", "cpu", "fp32")
    assert difference(model(stored("input")), stored("model-output")).mean() < 0.1


def test_aligned_weights_give_what_they_gave_for_the_same_matches():
    """Matching is not stored, and may improve. The file holds what the release that wrote the weights found."""
    model, found = (
        redetail.load(STORED / "aligned.safetensors", "cpu", "fp32"),
        load_file(f"{STORED}-matches.safetensors"),
    )
    inputs = to_tensor(stored("input")), found["warped"].float(), found["confidence"]
    assert difference(to_pixels(model.network(*(x[None] for x in inputs))[0]), stored("aligned-output")).mean() < 0.1
    alone = to_pixels(model.network(inputs[0][None])[0])
    # What the reference adds is much of what it added then.
    now, then = (
        x.astype(float) - alone for x in (model(stored("input"), ref=[stored("reference")]), stored("aligned-output"))
    )
    assert np.abs(now - then).mean() < 0.75 and np.corrcoef(now.ravel(), then.ravel())[0, 1] > 0.5
    assert np.abs(now - then).mean() < 0.8 * np.abs(then).mean()


@pytest.mark.parametrize("scale", [1, 2])
def test_weights_of_version_2_keep_their_heads_guards_and_lineage(scale):
    path = STORED.with_name("v3") / "run/model.safetensors"
    model = redetail.load(path, "cpu", "fp32", scale=scale, guards=False)
    assert difference(model(stored("input")), stored(f"../v3/output-x{scale}")).mean() < 0.1
    card = read_checkpoint(path).card
    assert card.guards == ("surroundings",) and [leg.steps for leg in card.lineage] == [3]


@pytest.mark.parametrize(("version", "recipe"), [("v1", "v1"), ("v2", "v1"), ("v3", "v3"), ("v4", "v4")])
def test_a_run_resumes_from_its_recipe_and_pack(cli, tmp_path, version, recipe):
    recipe = STORED.with_name(recipe) / "recipe.toml"
    run = shutil.copytree(STORED.with_name(version) / "run", tmp_path / "run")
    result = cli("train", recipe, "--data", STORED / "pack.zip", "-o", run, "--steps", 4, "--json")
    assert result.json["steps"] == 4 and "going on from step 3" in result.err
    assert result.err.count("change of") == 1


def test_an_output_is_still_known_to_be_done(cli, tmp_path):
    out = Path(shutil.copy(STORED / "model-output.png", tmp_path))
    assert read_stamp(out)
    flags = "-m", STORED / "run/model.safetensors", "--precision", "fp32", "--json"
    assert cli("upscale", STORED / "input.png", "-o", out, *flags).json["skipped"] == 1
