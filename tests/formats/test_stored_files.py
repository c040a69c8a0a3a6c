"""Files that version 1 of each format wrote. Never regenerate them: every later release must open them as they are."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import redetail
from redetail.imaging.stamp import read_stamp
from tests.helpers import difference

STORED = Path(__file__).with_name("v1")


@pytest.mark.parametrize("name", ["run/model", "aligned"])
def test_weights_give_what_they_gave(name):
    model, pixels = (
        redetail.load(STORED / f"{name}.safetensors", "cpu", "fp32"),
        np.array(Image.open(STORED / "input.png")),
    )
    expected = np.array(Image.open(STORED / f"{Path(name).name}-output.png"))
    found = model(pixels, ref=[np.array(Image.open(STORED / "reference.png"))] if name == "aligned" else None)
    assert difference(found, expected).mean() < 0.1


def test_a_run_resumes_from_its_recipe_and_pack(cli, tmp_path):
    run = shutil.copytree(STORED / "run", tmp_path / "run")
    result = cli("train", STORED / "recipe.toml", "--data", STORED / "pack.zip", "-o", run, "--steps", 4, "--json")
    assert result.json["steps"] == 4 and "going on from step 3" in result.err
    assert result.err.count("change of") == 1


def test_an_output_is_still_known_to_be_done(cli, tmp_path):
    out = Path(shutil.copy(STORED / "model-output.png", tmp_path))
    assert read_stamp(out)
    flags = "-m", STORED / "run/model.safetensors", "--precision", "fp32", "--json"
    assert cli("upscale", STORED / "input.png", "-o", out, *flags).json["skipped"] == 1
