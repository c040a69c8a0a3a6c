"""Weights files and their cards. Never regenerate the samples: every later release must open them as they are."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import redetail
from redetail.weights.card import Companions
from redetail.weights.locate import locate
from tests.helpers import difference, photo

STORED = Path(__file__).parent


def test_version_3_keeps_its_pixels_guards_and_companions():
    pixels, expected = (np.array(Image.open(STORED / name)) for name in ("v1/input.png", "v4/weights-output.png"))
    path = STORED / "v4/weights.safetensors"
    assert difference(redetail.load(path, "cpu", "fp32", guards=False)(pixels), expected).mean() < 0.1
    card = redetail.load(path).card
    assert card.guards == ("exposure", "surroundings")
    assert card.companions == Companions(("atd-tiny-x2",), "darts-tiny", "atd-general")


@pytest.mark.parametrize("name", ["v1/run/model.safetensors", "v3/run/model.safetensors"])
def test_older_models_go_on_enlarging_their_own_alpha(name):
    assert redetail.load(STORED / name).card.companions == Companions()


def test_a_renamed_general_model_of_version_2_gets_the_clean_models_for_alpha(tmp_path):
    with safe_open(locate("atd-general"), "pt") as file:
        header = json.loads(file.metadata()["redetail"])
    card = {"task": "upscale", "guards": ["surroundings"], "lineage": [{"name": "atd-general", "steps": 1550}]}
    metadata = {"redetail": json.dumps(header | {"version": 2, "card": card})}
    save_file(load_file(locate("atd-general")), path := tmp_path / "mine.safetensors", metadata)
    pixels = np.dstack([photo(), 255 * (photo()[..., 0] > 150).astype(np.uint8)])
    copied, clean = (redetail.load(name, scale=2)(pixels)[..., 3] for name in (path, "atd-tiny-x2"))
    assert np.array_equal(copied, clean)
