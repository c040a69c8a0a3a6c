import csv

import pytest

from redetail.imaging.layouts import with_references
from tests.helpers import photo, save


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


@pytest.mark.parametrize(
    "text", ["a b.png\tc.png\n", '\ufeff# pairs\r\n\r\n"a b.png"  c.png\r\n', " a b.png \t.\\c.png\t\n"]
)
def test_lists_as_people_write_them(tmp_path, text):
    (tmp_path / "list.txt").write_bytes(text.encode())
    (item,) = with_references(tmp_path / "list.txt")
    assert (item.target, item.partners) == (tmp_path / "a b.png", (tmp_path / "c.png",))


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
