"""A tree of assets: in place, with its other files, and of mixed sizes."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from redetail.batch import commit
from tests.batch.mixed import counts
from tests.helpers import difference, photo, save, tree


def test_in_place_backs_up_and_enlarges_once(upscale, cli, photos):
    save(photos / "named wrongly.jpg", photo(), format="PNG")
    shutil.copy(photos / "a.jpg", photos / "trip")
    (photos / "a.jpg").chmod(0o640)
    originals = tree(photos)
    assert counts(upscale(photos, "--in-place", "--dry-run", "--json")) == {"planned": 4} and tree(photos) == originals
    assert str(photos / "redetail-originals/trip/b.png") in upscale(photos, "--in-place").err
    assert tree(photos / "redetail-originals") == originals and (photos / "a.jpg").stat().st_mode & 0o777 == 0o640
    assert {Image.open(photos / name).size for name in originals} == {(64, 48)}
    assert Image.open(photos / "named wrongly.jpg").format == "PNG"

    assert cli("denoise", photos / "a.jpg", "--in-place").status == 0
    done = tree(photos)
    assert done["redetail-originals/a.jpg"] == originals["a.jpg"] and "redetail-originals/a.later-1.jpg" in done
    for flags in ((), ("--outscale", 3, "--overwrite")):
        assert counts(upscale(photos, "--in-place", "--json", *flags)) == {"skipped": 4}
    assert counts(upscale(photos / "trip", "--in-place", "--json")) == {"skipped": 2} and tree(photos) == done


def test_in_place_leaves_links_protected_files_and_earlier_results(upscale, photos):
    upscale(photos / "a.jpg")
    (photos / "link.jpg").symlink_to("a.jpg")
    (photos / "trip/b.png").chmod(0o444)
    for expected in ({"done": 1, "skipped": 1}, {"skipped": 2}):
        assert counts(upscale(photos, "--in-place", "--json")) == expected | {"failed": 1, "ignored": 1}
    assert (photos / "link.jpg").is_symlink() and set(tree(photos / "redetail-originals")) == {"a.jpg"}
    upscale(photos, "--in-place", "-o", photos / "out").refused(2, "no -o")
    upscale(photos, "--in-place", "--format", "png").refused(2, "keeps each file's name")


@pytest.mark.parametrize("step", range(4))
def test_a_kill_in_place_loses_nothing(upscale, photos, monkeypatch, step):
    source, steps = photos / "a.jpg", iter(range(4))
    original = source.read_bytes()

    def mortal(function):
        def call(*arguments):
            if next(steps) == step:
                raise KeyboardInterrupt
            return function(*arguments)

        return call

    with monkeypatch.context() as patch:
        patch.setattr(commit, "flush", mortal(commit.flush))
        patch.setattr(Path, "replace", mortal(Path.replace))
        assert upscale(source, "--in-place").status == 130 and source.read_bytes() == original
    assert upscale(source, "--in-place").status == 0 and Image.open(source).size == (64, 48)
    assert tree(photos / "redetail-originals") == {"a.jpg": original}


def test_the_output_tree_is_completed_with_what_was_passed_over(upscale, photos, tmp_path):
    for name in (".htaccess", "trip/style.css", "trip/more.css", "logo.svg"):
        (photos / name).write_text(name)
    os.mkfifo(photos / "pipe")
    save(photos / "wide.bmp", photo(10, 64))
    call = photos, "-o", tmp_path / "out", "--width", 64, "--skip-larger", "--format", "tif", "--json"
    assert "2 done, 1 skipped, 0 failed, 5 ignored (.css, .svg)" in upscale(*call).err
    assert set(tree(tmp_path / "out")) == {"a.tif", "trip/b.tif"}
    assert counts(upscale(*call, "--copy-others")) == {"copied": 5, "skipped": 2, "ignored": 1}
    assert tree(tmp_path / "out").items() > {item for item in tree(photos).items() if item[0][-3:] not in "jpg png"}

    (tmp_path / "out/logo.svg").write_text("mine")
    assert counts(upscale(*call, "--copy-others")) == {"skipped": 6, "failed": 1, "ignored": 1}
    assert (tmp_path / "out/logo.svg").read_text() == "mine"
    assert counts(upscale(*call, "--copy-others", "--overwrite"))["copied"] == 1
    upscale(photos, "--copy-others").refused(2, "give -o")


def test_a_copy_gives_way_to_a_result_and_a_hidden_folder_is_named(upscale, photos, tmp_path):
    save(photos / ".well-known/c.png", photo())
    call = photos, "-o", tmp_path / "out", "--skip-larger", "--copy-others", "--json"
    assert ".well-known: ignored, since it is a hidden" in upscale(*call, "--width", 32).err
    assert upscale(*call[:3]).status == 1  # without the flag, it may be the user's backup
    assert counts(upscale(*call, "--width", 64)) == {"done": 2, "ignored": 1}


@pytest.mark.parametrize("factor", [1.5, 2.5])
def test_a_resampled_outline_has_no_specks_or_holes(upscale, tmp_path, factor):
    distance = np.hypot(*np.mgrid[-11.5:12, -11.5:12])
    sprite = save(tmp_path / "a.png", np.dstack([photo(24, 24), 255 * (distance < 8).astype(np.uint8)]))
    upscale(sprite, "--outscale", factor, "-o", tmp_path / "b.png")
    alpha = np.array(Image.open(tmp_path / "b.png"))[..., 3]
    distance = np.array(Image.fromarray(distance).resize(alpha.shape))
    assert not alpha[distance > 9].any() and (alpha[distance < 7] == 255).all()
    assert difference(alpha, alpha[::-1, ::-1]).mean() < 0.1  # it is not shifted


def test_a_copy_never_replaces_what_lies_in_the_input_tree(upscale, photos):
    (photos / "notes.txt").write_text("one")
    (photos / "trip/notes.txt").write_text("other")
    assert upscale(photos, "-o", photos / "trip", "--copy-others", "--overwrite").status == 1
    assert (photos / "trip/notes.txt").read_text() == "other"


@pytest.mark.parametrize(("width", "status"), [(31, "skipped"), (32, "skipped"), (33, "done")])
def test_skip_larger_on_both_sides_of_the_size(upscale, photos, width, status):
    assert counts(upscale(photos / "a.jpg", "--width", width, "--skip-larger", "--json")) == {status: 1}


@pytest.mark.parametrize("paper", ["10x15cm", "15 x 10 cm", "100mm×15cm"])
def test_paper_fits_a_photo_whichever_way_it_lies(upscale, tmp_path, paper):
    for name, shape in {"wide.png": (20, 30), "tall.png": (30, 20), "square.png": (20, 20)}.items():
        save(tmp_path / "in" / name, photo(*shape))
    assert "true density" not in upscale(tmp_path / "in", "-o", tmp_path / "out", "--paper", paper, "--dpi", 12.7).err
    sizes = {path.stem: Image.open(path).size for path in (tmp_path / "out").iterdir()}
    assert sizes == {"wide": (75, 50), "tall": (50, 75), "square": (50, 50)}


def test_a_far_stretch_is_noted_with_its_true_density(upscale, photos):
    assert "true density is 64 dpi, from 32 dpi in the input" in upscale(photos / "a.jpg", "--width", "1in").err
