import numpy as np
import pytest
from PIL import Image
from safetensors.torch import load_file

import redetail
from redetail.inspection.dictionary import watch
from tests.helpers import conformance_case, photo, save, tree


def test_without_a_photo_the_checkpoint_is_described(cli, plain_x2):
    facts = cli("inspect", "-m", plain_x2, "--json").json
    assert (facts["task"], facts["scale"], facts["width"]) == ("upscale", 2, 16)
    assert "CC BY-SA 4.0" in cli("inspect").out


@pytest.mark.parametrize("case", ["cvpr-light-x4", "journal-unet-grey"])
def test_the_categories_drawn_are_the_authors(cli, shared, tmp_path, case):
    checkpoint, image, _ = conformance_case(shared, case)
    stored = load_file(checkpoint.with_name("expected.safetensors"))
    expected = [value.flatten().tolist() for name, value in stored.items() if name.startswith("categories/")]
    found = [
        seen.categories.flatten().tolist() for seen in watch(redetail.load(checkpoint, "cpu", "fp32").network, image[0])
    ]
    assert sorted(found) == sorted(expected)

    assert cli("inspect", save(tmp_path / "a.png", photo(37, 53)), "-m", checkpoint, "--layer", 2).status == 0
    pictures = sorted((tmp_path / "a_inspected").iterdir())
    assert len(pictures) == len(expected) + 5
    assert {Image.open(path).size for path in pictures if not path.stem.startswith(("usage", "weights"))} == {(53, 37)}


def test_the_pixels_of_a_category_and_wrong_calls(cli, tmp_path):
    path = save(tmp_path / "a.png", photo())
    facts = cli("inspect", path, "--json").json
    kept = (np.array(Image.open(next((tmp_path / "a_inspected").glob("pixels-*")))) == photo()).all(2).mean()
    assert 1 / 32 < kept < 1 and all(0 < value < 1 for value in facts["evenness"])
    cli("inspect", path).refused(2, "--overwrite")
    cli("inspect", path, "--overwrite", "--layer", 8).refused(2, "0..7")


def test_a_reference_model_shows_matches_confidence_and_gates(cli, tmp_path):
    sharp = save(tmp_path / "sharp.png", photo(80, 96))
    small = save(tmp_path / "small.png", np.array(Image.open(sharp).resize((24, 20))))
    facts = cli("inspect", small, "--ref", sharp, "-o", tmp_path / "out", "--json").json
    assert facts["matched"] > 0.8 and len(facts["gates of stages.0.blocks.0"]) == 2
    assert {path.stem for path in (tmp_path / "out").iterdir()} == {"confidence", "matches", "warped-reference"}


def test_the_group_of_a_pixel_holds_it_and_has_the_groups_size(cli, tmp_path):
    cli("inspect", save(tmp_path / "a.png", photo()), "--at", "5,7")
    members = (np.array(Image.open(tmp_path / "a_inspected/group-layer-07-of-5-7.png")) == photo()).all(2)
    assert members[7, 5] and members.sum() == 64


def test_the_input_is_never_replaced(cli, tmp_path):
    before = (path := save(tmp_path / "usage.png", photo())).read_bytes()
    cli("inspect", path, "-o", tmp_path, "--overwrite").refused(2, "never replaced")
    assert tree(tmp_path) == {"usage.png": before}


def test_multiply_adds_are_counted_for_an_output_of_any_size(cli, plain_x2):
    small, large = (cli("inspect", "-m", plain_x2, "--size", size, "--json").json for size in ("1280x640", "2560×1280"))
    # For each of 640×320 pixels: four convolutions; and in each of two layers, projections, attentions and the FFN.
    layer = 16 * (48 + 8 + 2 * 16) + 8 * (8 + 16) + 2 * 64 * 2 * 16 + 16 * 24 + 32 * (25 + 16)
    expected = 640 * 320 * (9 * 16 * (2 * 3 + 16 + 16 + 12) + 2 * layer) / 1e9
    assert small["G multiply-adds for 1280×640"] == pytest.approx(expected, abs=0.06)
    assert large["G multiply-adds for 2560×1280"] == pytest.approx(4 * expected, abs=0.06)
