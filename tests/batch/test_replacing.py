"""The rule for what may be replaced, case by case."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import IFD, Base

import redetail
from redetail.imaging.stamp import read_stamp
from redetail.weights.locate import locate
from tests.batch.mixed import counts
from tests.helpers import photo, save, tree


def taken_at(time):
    exif = Image.Exif()
    exif[IFD.Exif] = {Base.DateTimeOriginal: f"2021:06:05 {time}"}
    return {"exif": exif.tobytes()}


def page_of_text(seed):
    page = np.full((200, 150), 255, np.uint8)
    for top in range(20, 180, 10):
        page[top : top + 5, 15:135] = 255 * np.random.default_rng([seed, top]).integers(0, 2, 40).repeat(3)
    return page


def retouched(pixels):
    pixels = (255 * (pixels / 255) ** 0.8).astype(np.uint8)
    pixels[5:15, 5:15] = 255
    return pixels


@pytest.mark.parametrize("format", ["jpg", "png", "tif", "webp", "avif", "bmp", "ppm"])
def test_an_edit_that_keeps_the_stamp_is_left_alone(upscale, photos, format):
    out = photos / f"out.{format}"
    upscale(photos / "a.jpg", "-o", out)
    assert "settings differ" in upscale(photos / "a.jpg", "-o", out, "--outscale", 3).err
    edited = bytearray(out.read_bytes())
    edited[len(edited) // 2] ^= 1
    out.write_bytes(edited)
    assert read_stamp(out)
    upscale(photos / "a.jpg", "-o", out).refused(1, out, "edited")
    assert counts(upscale(photos / "a.jpg", "-o", out, "--outscale", 3, "--json")) == {"skipped": 1}
    assert out.read_bytes() == edited


def test_an_edit_made_while_the_photo_is_computed_is_left_alone(plain_x2, photos):
    out, options = photos / "out.png", redetail.Options(model=plain_x2)
    with pytest.raises(redetail.InputError, match="did not make it"):
        redetail.restore_file(photos / "a.jpg", out, options, on_progress=lambda _: out.write_text("mine"))
    assert out.read_text() == "mine"


SCENE = photo(60, 80)


@pytest.mark.parametrize(
    ("first", "second", "folder", "fate"),
    [
        ((SCENE, taken_at("04:03:02")), (SCENE, taken_at("04:03:03")), "card", "left alone"),
        ((SCENE, taken_at("12:00:00")), (SCENE[::-1], taken_at("12:00:00")), "card", "kept"),
        ((page_of_text(1), {}), (page_of_text(2), {}), "card", "kept"),
        ((SCENE, {}), (retouched(SCENE), {}), "other card", "kept"),
        ((SCENE, {}), (retouched(SCENE), {}), "card", "kept"),
        ((SCENE, taken_at("04:03:02")), (retouched(SCENE), {}), "card", "kept"),
        ((SCENE, {}), (SCENE, {}), "other card", "replaced"),
        ((SCENE, taken_at("04:03:02")), (SCENE[20:, 30:], taken_at("04:03:02")), "card", "kept"),
    ],
    ids=["tripod", "unset-clock", "pages", "elsewhere", "retouched", "lost-exif", "moved", "cropped"],
)
def test_a_result_is_replaced_only_if_this_input_gives_it_again(upscale, tmp_path, first, second, folder, fate):
    out = tmp_path / "out"
    upscale(save(tmp_path / "card/IMG_1.jpg", first[0], quality=90, **first[1]), "-o", out)
    (before,) = tree(out).values()
    result = upscale(save(tmp_path / folder / "IMG_1.jpg", second[0], quality=90, **second[1]), "-o", out, "--tile", 0)
    names, words = {
        "left alone": (["IMG_1.jpg"], "another file of that name"),
        "kept": (["IMG_1.earlier-1.jpg"], "kept as IMG_1.earlier-1.jpg"),
        "replaced": ([], "redone"),
    }[fate]
    assert [name for name, data in tree(out).items() if data == before] == names and words in result.err
    assert result.status == (fate == "left alone") and len(tree(out)) == 1 + (fate == "kept")


def test_each_scan_under_one_name_keeps_its_result_and_none_becomes_an_input(upscale, tmp_path):
    for seed in range(3):
        assert counts(upscale(save(tmp_path / "001.png", page_of_text(seed)).parent, "--json"))["done"] == 1
    assert set(tree(tmp_path)) == {"001.png", "001_x2.png", "001_x2.earlier-1.png", "001_x2.earlier-2.png"}
    assert len(set(tree(tmp_path).values())) == 4


def test_a_neighbour_is_not_trusted_by_its_name(upscale, tmp_path):
    upscale(save(tmp_path / "trip/IMG_1.png", photo(top=0)))
    album = save(tmp_path / "album/IMG_1.png", photo()).parent
    (tmp_path / "trip/IMG_1_x2.png").rename(album / "IMG_1_x2.png")
    before = tree(album)
    assert counts(upscale(album, "-o", tmp_path / "big", "--json")) == {"done": 2}
    upscale(album, "--overwrite").refused(2, "IMG_1_x2.png", "never overwritten")
    assert tree(album) == before


def test_the_result_of_a_shot_that_was_retouched_is_still_no_input(upscale, tmp_path):
    album = save(tmp_path / "album/a.jpg", SCENE, **taken_at("04:03:02")).parent
    upscale(album)
    save(album / "a.jpg", retouched(SCENE), **taken_at("04:03:02"))
    assert counts(upscale(album, "-o", tmp_path / "big", "--json")) == {"done": 1, "ignored": 1}
    assert upscale(album, "--overwrite").status == 0 and len(tree(album)) == 2


def test_originals_in_the_output_folder_are_kept_and_named(upscale, photos):
    original = save(photos / "2020/a.jpg", photo(top=0)).read_bytes()
    upscale(photos, "-o", photos / "2020", "--overwrite").refused(2, "2020/a.jpg", "never overwritten")
    result = upscale(photos, "-o", photos / "2020", "--json")
    assert counts(result) == {"done": 1, "failed": 1, "ignored": 1} and "lies in the output folder" in result.err
    assert (photos / "2020/a.jpg").read_bytes() == original

    upscale(photos, "-o", photos / "out")
    save(photos / "a.jpg", photo(top=50))
    assert upscale(photos, "-o", photos / "out", "--overwrite").status == 0


def test_a_map_of_matches_never_replaces_an_input(cli, photos):
    reference = save(photos / "a_x4.jpg.matches.png", photo())
    cli("upscale", photos / "a.jpg", "--ref", reference, "--match-map", "--overwrite").refused(2, "never overwritten")


def test_a_ppm_output_that_is_cut_short_is_not_taken_as_done(upscale, photos):
    out = photos / "out.ppm"
    upscale(photos / "a.jpg", "-o", out)
    out.write_bytes(out.read_bytes()[:-1])
    upscale(photos / "a.jpg", "-o", out).refused(1, out, "changed since")
    assert "out.ppm: this PPM is cut short" in upscale(photos).err


def test_two_runs_at_once_share_the_work(plain_x2, tmp_path):
    for number in range(8):
        save(tmp_path / f"in/{number}.png", photo(left=number))
    options, together = redetail.Options(model=plain_x2), threading.Barrier(2)
    redetail.restore_folder(tmp_path / "in", tmp_path / "alone", options)

    def run(_):
        together.wait()
        return [outcome.status for outcome in redetail.restore_folder(tmp_path / "in", tmp_path / "out", options)]

    with ThreadPoolExecutor(2) as pool:
        assert all(sorted(pair) == ["done", "skipped"] for pair in zip(*pool.map(run, range(2)), strict=True))
    assert tree(tmp_path / "out") == tree(tmp_path / "alone")


@pytest.mark.parametrize("need", ["--ref", "-m"])
def test_a_result_whose_references_or_weights_are_not_at_hand_is_kept(cli, plain_x2, photos, tmp_path, need):
    call, out = ("upscale", photos / "a.jpg", "-s", 2), photos / "a_x2.jpg"
    given = {"--ref": photos / "trip", "-m": plain_x2}[need]
    cli(*call, need, given, "--quality", 80)
    assert "kept" not in cli(*call, need, given).err
    needy = out.read_bytes()
    assert "kept as a_x2.earlier-1.jpg" in cli(*call).err and (photos / "a_x2.earlier-1.jpg").read_bytes() == needy
    for flags in (("--fast",), (need, given), ()):  # bundled models are at hand, and one copy is enough
        assert "redone" in cli(*call, *flags).err
    assert len(list(photos.glob("*earlier*"))) == 1


def test_a_write_protected_result_is_never_replaced(upscale, photos):
    upscale(photos / "a.jpg", "-o", out := photos / "out.png")
    out.chmod(0o444)
    before = tree(photos)
    assert upscale(photos / "a.jpg", "-o", out).status == 0
    for flags in (("--outscale", 3), ("--overwrite",)):
        upscale(photos / "a.jpg", "-o", out, *flags).refused(1, out, "write-protected")
    assert tree(photos) == before


def test_the_stamp_covers_the_scale_and_the_model_for_alpha(cli, photos, tmp_path, monkeypatch):
    copy = shutil.copy(locate("atd-general"), tmp_path / "mine.safetensors")
    call = "upscale", photos / "a.jpg", "-m", copy, "--width", 50, "--json", "-s"
    assert [cli(*call, scale).json["done"] for scale in (2, 2, 3)] == [1, 0, 1]
    monkeypatch.setattr("redetail.batch.choose.alpha_companion", lambda card, scale: "atd-tiny-x4")
    assert cli(*call, 3).json["done"] == 1


def test_sheets_and_results_are_passed_over_in_a_folder_but_not_when_named(upscale, cli, plain_x2, photos, tmp_path):
    source = photos / "a.jpg"
    cli("preview", source, "-m", plain_x2, "--strength", 1)
    upscale(source)
    assert counts(upscale(photos, "-o", tmp_path / "folder", "--json")) == {"done": 2, "ignored": 2}
    assert counts(upscale(photos / "a*", "-o", tmp_path / "named", "--json")) == {"done": 3}
    assert counts(upscale(photos / "*.jpg", "--overwrite", "--json")) == {"done": 1, "ignored": 1}
