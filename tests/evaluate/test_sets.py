"""The one reader of data sets, which training shares."""

import pytest

from redetail.imaging.layouts import find_data
from tests.helpers import photo, save


@pytest.mark.parametrize(
    ("target", "given"),
    [
        ("target/a.png", "input/a.jpg"),
        ("HR/a.png", "LR/ax2.png"),
        ("gt/s/a.png", "LQ/s/a.png"),
        ("HR/a.png", "LR/X2/a_x2.png"),
    ],
)
def test_eval_and_train_both_take_a_sets_own_inputs(cli, plain_x2, tmp_path, target, given):
    save(tmp_path / "set" / target, photo(41, 40))
    save(tmp_path / "set" / given, 255 - photo(20, 20))  # nothing like a reduction of the target
    scored = cli("eval", tmp_path / "set", "-m", plain_x2, "--json")
    assert scored.json["sets"][0]["psnr"] < 15 and "1 pair of" in scored.err
    flags = "--data", tmp_path / "set", "--validation", tmp_path / "set", "-o", tmp_path / "run", "--steps", 1, "--json"
    assert cli("train", "smoke", *flags).json["start_psnr"] < 15


BASICSR = "original/a GTmod12/a LRbicx2/a LRbicx3/a LRbicx4/a"
DIV2K = "HR/a LR_bicubic/X2/ax2 LR_bicubic/X4/ax4 LR_unknown/X4/ax4"


@pytest.mark.parametrize(
    ("files", "scale", "found"),
    [
        (BASICSR, None, ["GTmod12/a LRbicx4/a"]),
        (BASICSR, 3, ["GTmod12/a LRbicx3/a"]),
        (BASICSR, 8, ["GTmod12/a"]),
        ("GTmod2/a GTmod3/a GTmod4/a LRbicx3/a", None, ["GTmod3/a LRbicx3/a"]),
        ("original/a LRbicx2/a", None, ["original/a LRbicx2/a"]),
        (DIV2K, None, ["HR/a LR_bicubic/X4/ax4"]),
        (DIV2K, 2, ["HR/a LR_bicubic/X2/ax2"]),
        (DIV2K, 3, ["HR/a"]),
        ("D_val_HR/a D_val_LR_bicubic/X2/ax2", None, ["D_val_HR/a D_val_LR_bicubic/X2/ax2"]),
        ("a_HR/1 a_LR/1 b_HR/1 b_LR/1", None, ["a_HR/1 a_LR/1", "b_HR/1 b_LR/1"]),
        ("s/HR/a s/LR/a t/gt/a t/lq/a", None, ["s/HR/a s/LR/a", "t/gt/a t/lq/a"]),
        ("b s/HR/a s/LR/a", None, ["s/HR/a", "b"]),
        ("HR/a_HR LR/a_LR4", None, ["HR/a_HR LR/a_LR4"]),
        ("a_SRF_2_HR a_SRF_2_LR", None, ["a_SRF_2_HR a_SRF_2_LR"]),
        ("input/a ref/a", None, ["input/a ref/a"]),
        ("a_hr b original/a team_HR/a trip/HR/a", None, ["a_hr", "b", "original/a", "team_HR/a", "trip/HR/a"]),
    ],
)
def test_published_layouts_never_give_an_input_as_a_target(tmp_path, files, scale, found):
    for name in files.split():
        save(tmp_path / f"{name}.png", photo(2, 2))
    items = find_data(tmp_path, scale).items
    assert [item.paths for item in items] == [[tmp_path / f"{name}.png" for name in row.split()] for row in found]
    assert len({item.name for item in items}) == len(items)


@pytest.mark.parametrize(("side", "scale"), [(25, 1), (12, 2), (6, 4)])
def test_ready_pairs_tell_their_scale_past_a_broken_one(tmp_path, side, scale):
    for name in "ab":
        save(tmp_path / f"target/{name}.png", photo(25, 25))
        save(tmp_path / f"input/{name}.png", photo(side, side))
    (tmp_path / "input/a.png").write_bytes(b"broken")
    assert find_data(tmp_path).scale == scale and find_data(tmp_path / "target").scale is None


def test_the_scale_comes_from_the_pairs_and_a_mis_sized_one_is_named(cli, tmp_path):
    for name, side in {"a": 20, "b": 19}.items():
        save(tmp_path / f"HR/{name}.png", photo(60, 60))
        save(tmp_path / f"LR/{name}.png", photo(20, side))
    result = cli("eval", tmp_path, "-m", "bicubic", "--json")
    assert result.status == 1 and "b.png: its input is 19×20, where ×3 needs 20×20" in result.err
    assert [image["name"] for image in result.json["sets"][0]["images"]] == ["a.png"]
    assert "its own are not read" in cli("eval", tmp_path, "-m", "bicubic", "--sigma", 5).err


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("a b.png\tc.png\n", [["a b.png", "c.png"]]),
        ('\ufeff# pairs of c.png\r\n\r\n"a b.png"  c.png\r\n', [["a b.png", "c.png"]]),
        (" a b.png \t.\\c.png\t\n", [["a b.png", "c.png"]]),
        ("a b.png\nc.png a b.png  # the best\n", [["a b.png"], ["c.png", "a b.png"]]),
        (',,\n""\n\t\nc.png,"Rome, May.JPG"\n;\n', [["c.png", "Rome, May.JPG"]]),
        ("#1.png\n#c.png\nshot #2.png\n", [["#1.png"], ["shot #2.png"]]),
    ],
)
def test_lists_as_people_write_them(tmp_path, text, rows):
    (tmp_path / "#1.png").touch()
    (tmp_path / "list.txt").write_bytes(text.encode())
    found = [item.paths for item in find_data(tmp_path / "list.txt").items]
    assert found == [[tmp_path / name for name in row] for row in rows]
