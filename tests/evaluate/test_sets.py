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


def test_the_scale_comes_from_the_pairs_and_a_mis_sized_one_is_named(cli, tmp_path):
    for name, side in {"a": 20, "b": 19}.items():
        save(tmp_path / f"HR/{name}.png", photo(60, 60))
        save(tmp_path / f"LR/{name}.png", photo(20, side))
    result = cli("eval", tmp_path, "-m", "bicubic", "--json")
    assert result.status == 1 and "b.png: its input is 19×20, where ×3 needs 20×20" in result.err
    assert [image["name"] for image in result.json["sets"][0]["images"]] == ["a.png"]
    assert "not read from LR/" in cli("eval", tmp_path, "-m", "bicubic", "--sigma", 5).err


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
