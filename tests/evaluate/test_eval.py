import csv

import numpy as np
import pytest
from PIL import Image

from tests.helpers import SMALL, difference, photo, save, saved_model, tree


@pytest.mark.parametrize(
    ("folder", "flags", "published"),
    [("Set5", [], 28.43), ("BSD100", ["-s", 4], 25.96), ("Classic5", ["--quality", 10], 27.82)],
)
def test_the_protocols_give_the_published_baselines(cli, shared, folder, flags, published):
    found = cli("eval", shared / "data" / folder, "-m", "bicubic", *flags, "--json").json
    assert found["sets"][0]["psnr"] == pytest.approx(published, abs=0.006)


def test_table_csv_and_json_agree_and_names_stay_text(cli, tmp_path):
    save(tmp_path / "=1+1.png", photo(40, 40))
    save(tmp_path / "[red]b.png", photo(33, 47)[..., 0])
    (found,) = cli("eval", tmp_path, "--quality", 20, "--json").json["sets"]
    assert found["psnr"] == pytest.approx(sum(image["psnr"] for image in found["images"]) / 2)
    assert found["psnr"] > found["input_psnr"] > found["input_psnr_b"]
    rows = list(csv.DictReader(cli("eval", tmp_path, "--quality", 20, "--csv").out.splitlines()))
    assert [row["image"] for row in rows] == ["'=1+1.png", "[red]b.png", ""]
    assert float(rows[-1]["psnr_b"]) == pytest.approx(found["psnr_b"], abs=1e-4)
    table = cli("eval", tmp_path, "--quality", 20, "--each").out
    assert f"{found['psnr']:.2f}" in table and "[red]b.png" in table


def test_a_bad_image_is_named_and_the_rest_are_scored(cli, tmp_path):
    save(tmp_path / "good.png", photo())
    save(tmp_path / "tiny.png", photo(4, 4))
    result = cli("eval", tmp_path, "--sigma", 0, "--grey", "--json")
    assert result.status == 1 and "tiny.png: at 4×4 it is too small" in result.err
    assert [(image["name"], image["input_psnr"]) for image in result.json["sets"][0]["images"]] == [("good.png", None)]


def test_reference_sets_say_what_was_used(cli, tmp_path):
    for level in range(6):
        save(tmp_path / f"cufed/001_{level}.png", photo(64, 64, left=150 - 30 * max(0, level - 1)))
    sets = cli("eval", tmp_path / "cufed", "--json").json["sets"]
    assert [found["images"][0]["references"] for found in sets] == [f"001_{level}.png" for level in range(1, 6)]
    assert sets[0]["psnr"] > sets[0]["single_image_psnr"] + 2 > sets[4]["psnr"]

    (tmp_path / "list.txt").write_text("cufed/001_0.png cufed/001_1.png\ncufed/001_5.png cufed/001_4.png\n")
    used = {
        choice: cli("eval", tmp_path / "list.txt", "--references", choice, "--json").json["sets"]
        for choice in ("other", "among-others", "turned")
    }
    assert used["other"][0]["images"][0]["references"] == "001_4.png"
    assert used["among-others"][0]["images"][0]["references"] == "001_4.png + 001_1.png"
    assert len(used["turned"]) == 3 and used["turned"][0]["end_point_error"] < 3


def test_several_models_share_one_table_and_their_pictures_are_saved(cli, plain_x2, tmp_path):
    save(tmp_path / "set/a.png", photo(40, 40))
    namesake = saved_model(tmp_path / plain_x2.name, SMALL, stir=0.02)
    call = "eval", tmp_path / "set", "-m", plain_x2, "-m", namesake, "-m", "atd-tiny-x2"
    found = cli(*call, "--json", "--save", tmp_path / "pictures").json
    scores = {model["model"]: model["sets"][0]["psnr"] for model in found["models"]}
    assert scores["atd-tiny-x2"] > scores[str(plain_x2)] > scores[str(namesake)] and found["model"] == "atd-tiny-x2"
    assert all(f"{score:.2f}" in cli(*call).out for score in scores.values())
    assert {row["model"] for row in csv.DictReader(cli(*call, "--csv").out.splitlines())} == set(scores)
    saved = np.array(Image.open(tmp_path / "pictures/set/a.png - atd-tiny-x2.png"))
    assert len(tree(tmp_path / "pictures")) == 3 and 0 < difference(saved, photo(40, 40)).mean() < 8
    cli(*call, "--save", tmp_path / "pictures").refused(2, "not empty")


def test_damage_is_fixed_and_differs_by_name_and_the_distance_ranks_it(cli, resnet, tmp_path, monkeypatch):
    monkeypatch.setattr("redetail.evaluate.request.JUDGE", str(resnet))
    for number in range(12):
        save(tmp_path / f"{number}.png", photo(64, 64)[..., 0] if number % 2 else photo(64, 64))
    first, again, clean = (
        cli("eval", tmp_path, "-m", "bicubic", "--distance", "--json", *flags).json["sets"][0]
        for flags in (["--damaged"], ["--damaged"], [])
    )
    assert first == again and len({image["psnr"] for image in first["images"]}) > 6
    assert first["psnr"] < clean["psnr"] - 0.5 and first["distance"] > clean["distance"] > 0


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["-m", "atd-tiny-denoise"], "--sigma"),
        (["-m", "atd-tiny-x4", "-s", 2], "not ×2"),
        (["--quality", 0], "1..100"),
        (["-s", 4, "--sigma", 5], "keeps the size"),
    ],
)
def test_a_protocol_that_does_not_fit_is_refused(cli, tmp_path, flags, cause):
    save(tmp_path / "a.png", photo())
    cli("eval", tmp_path, *flags).refused(2, cause)


@pytest.mark.parametrize(("scale", "count"), [(1, 9), (2, 12)])
def test_each_kind_of_input_has_a_row_and_a_tone_error(cli, tmp_path, scale, count):
    save(tmp_path / "set/a.png", photo(64, 64))
    save(tmp_path / "set/grey.png", photo(40, 40)[..., 1])
    *rows, mean = cli("eval", tmp_path / "set", "--kinds", "-s", scale, "-m", "bicubic", "--json").json["sets"]
    assert len({row["psnr"] for row in rows}) == len({row["protocol"] for row in rows}) == count
    assert mean["protocol"] == "all kinds" and mean["tone"] == pytest.approx(sum(row["tone"] for row in rows) / count)


def test_sets_and_images_of_one_name_are_all_saved_and_never_scored_later(cli, plain_x2, tmp_path):
    for left, name in enumerate(["a/val/s/1.png", "a/val/s_1.png", "b/val/s_1.png"]):
        save(tmp_path / name, photo(32, 32, left=50 * left))
    sets, pictures = [tmp_path / "a/val", tmp_path / "b/val", tmp_path / "a/../b/val"], tmp_path / "a/val/pictures"
    first = cli("eval", *sets, "-m", plain_x2, "--save", pictures, "--json").json["sets"]
    assert [found["name"] for found in first] == ["a/val", "b/val"]
    assert len(set(tree(pictures).values())) == 3
    assert cli("eval", *sets, "-m", plain_x2, "--json").json["sets"] == first
    cli("eval", pictures).refused(2, "no images")


@pytest.mark.parametrize(
    ("inputs", "flags", "model", "protocol"),
    [
        ("LRbicx2", [], "atd-tiny-x2", "×2 from the given inputs"),
        ("LR_bicubic/X2", [], "atd-tiny-x2", "×2 from the given inputs"),
        ("LR_bicubic/X2", ["-s", 3], "atd-tiny-x3", "×3"),
        ("LR_bicubic/X2", ["-m", "atd-tiny-x3"], "atd-tiny-x3", "×3"),
        ("LR_bicubic/X2", ["-m", "atd-general"], "atd-general", "×2 from the given inputs"),
        ("LR_bicubic/X2", ["--damaged"], "atd-general", "×4 from damaged pictures"),
        ("LR_unknown/X2", [], "atd-general", "×2 from the given inputs"),
    ],
)
def test_the_clean_models_are_for_the_papers_protocol_only(cli, tmp_path, inputs, flags, model, protocol):
    save(tmp_path / "HR/a.png", photo(24, 24))
    save(tmp_path / inputs / "a.png", photo(24, 24)[::2, ::2])
    found = cli("eval", tmp_path, *flags, "--json").json
    assert (found["model"], found["protocol"]) == (model, protocol)
