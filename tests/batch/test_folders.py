import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

import redetail
from tests.batch.mixed import counts, kill_after, make_archive
from tests.helpers import COMMAND, photo, save, tree


def test_the_tree_is_mirrored_and_a_bad_file_stops_no_other(upscale, photos, tmp_path):
    for junk in ("Thumbs.db", "._a.jpg", "trip/notes.txt", "trip/a broken.jpg"):
        (photos / junk).write_text("junk")
    (photos / "trip/loop").symlink_to(photos)
    result = upscale(photos, "-o", tmp_path / "out", "--json")
    assert (result.status, counts(result)) == (1, {"done": 2, "failed": 1, "ignored": 3})
    assert "a broken.jpg: not an image" in result.err and "2 done, 0 skipped, 1 failed, 3 ignored" in result.err
    assert set(tree(tmp_path / "out")) == {"a.jpg", "trip/b.png"}


def test_outputs_are_never_taken_as_inputs(upscale, photos):
    for flags in ((), (), ("--suffix", "again"), ("-o", photos / "out"), ("-o", photos / "out"), ()):
        assert upscale(photos, *flags).status == 0
    stems = {"a", "b", "a_x2", "b_x2", "a_again", "b_again"}
    assert len(tree(photos)) == 8 and {Path(name).stem for name in tree(photos)} == stems


def test_a_folder_of_outputs_can_feed_another_task(upscale, cli, photos, tmp_path):
    cli("denoise", photos, "-o", tmp_path / "clean")
    assert counts(upscale(tmp_path / "clean", "-o", tmp_path / "large", "--json")) == {"done": 2}


def test_an_original_is_never_overwritten(upscale, photos, tmp_path):
    (tmp_path / "link").symlink_to(photos)
    os.link(photos / "a.jpg", tmp_path / "twin.jpg")
    before = tree(photos)
    for source, target in ((photos, photos), (photos, tmp_path / "link"), (photos / "a.jpg", tmp_path / "twin.jpg")):
        upscale(source, "-o", target, "--overwrite").refused(2, "never overwritten")
    assert tree(photos) == before


def test_a_clash_is_found_before_any_work(upscale, photos, tmp_path):
    save(photos / "trip/b.jpg", photo())
    upscale(photos, "-o", tmp_path / "out", "--format", "png").refused(2, "b.jpg", "b.png", "both")
    assert not (tmp_path / "out").exists()


def test_a_second_run_redoes_only_what_changed(upscale, cli, photos, tmp_path):
    flags = photos, "-o", tmp_path / "out", "--json"
    assert counts(upscale(*flags, "--dry-run")) == {"planned": 2} and not (tmp_path / "out").exists()
    assert counts(upscale(*flags)) == {"done": 2}
    assert counts(upscale(*flags)) == {"skipped": 2}
    save(photos / "a.jpg", photo() // 2 + 100, quality=98)
    result = upscale(*flags)
    assert counts(result) == {"done": 1, "skipped": 1} and "the input has changed" in result.err
    assert upscale(*flags, "--tile", 16).err.count("settings differ") == 2
    assert counts(cli("upscale", *flags, "--tile", 16, "-s", 2)) == {"done": 2}


def test_someone_elses_file_is_replaced_only_on_request(upscale, photos, tmp_path):
    out = tmp_path / "out.png"
    upscale(photos / "a.jpg", "-o", out)
    upscale(photos / "trip/b.png", "-o", out).refused(1, "another file", "--overwrite")
    Image.open(out).rotate(3).save(out)
    edited = out.read_bytes()
    upscale(photos / "a.jpg", "-o", out).refused(1, "did not make it")
    assert out.read_bytes() == edited
    assert upscale(photos / "a.jpg", "-o", out, "--overwrite").status == 0 and out.read_bytes() != edited


def test_a_full_disk_leaves_no_part_of_a_file(upscale, photos, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        result = upscale(photos, "-o", tmp_path / "out")
    assert result.status == 1 and result.err.count("No space left") == 2
    assert not tree(tmp_path / "out")
    assert upscale(photos, "-o", tmp_path / "out").status == 0


@pytest.mark.parametrize(
    ("flags", "name", "size"),
    [
        (["--outscale", 1.5], "a_x1.5.jpg", (48, 36)),
        (["--outscale", 5, "--suffix", "out", "--ext", "png"], "a_out.png", (160, 120)),
        (["--width", 100], "a_upscaled.jpg", (100, 75)),
        (["--width", 100, "--height", 30, "--suffix", "-big"], "a-big.jpg", (40, 30)),
    ],
)
def test_flags_that_people_know(cli, plain_x2, photos, flags, name, size):
    assert cli("upscale", "-i", photos / "a.jpg", "-n", plain_x2, *flags).status == 0
    assert Image.open(photos / name).size == size


@pytest.mark.parametrize(("call", "name"), [("upscale -s 3", "a_x3.jpg"), ("restore", "a_restored.jpg")])
def test_the_general_model_is_the_default_and_is_named(cli, photos, call, name):
    assert f"{name} (model atd-general)" in cli(*call.split(), photos / "a.jpg").err


def test_a_call_with_nothing_to_do_does_not_import_torch(cli, photos):
    cli("restore", photos)
    script = "import sys, redetail.cli as c; sys.exit(c.run(sys.argv[1:]) or 'torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script, "restore", photos]).returncode == 0


def test_python_gives_what_the_command_gives(upscale, plain_x2, photos, tmp_path):
    options, shares = redetail.Options(model=plain_x2), []
    upscale(photos, "-o", tmp_path / "command")
    redetail.restore_folder(photos, tmp_path / "python", options, on_progress=shares.append)
    assert tree(tmp_path / "command") == tree(tmp_path / "python") and shares == [0.5, 1]
    assert redetail.restore_file(photos / "a.jpg", tmp_path / "python", options).status == "skipped"
    with pytest.raises(redetail.InputError, match="No such file"):
        redetail.restore_file(photos / "absent.jpg")


@pytest.mark.slow
def test_killed_interrupted_and_sharded_runs_end_like_an_unbroken_one(upscale, plain_x2, tmp_path):
    broken, photos = make_archive(tmp_path / "in", 120), tmp_path / "in"
    originals = tree(photos)
    assert counts(upscale(photos, "-o", tmp_path / "unbroken", "--json")) == {"done": 120 - broken, "failed": broken}
    expected = tree(tmp_path / "unbroken")

    out = tmp_path / "killed"
    command = [*COMMAND, "upscale", photos, "-o", out, "-m", plain_x2]
    assert kill_after(command, out, 5, signal=signal.SIGINT) == 130
    assert tree(out).items() < expected.items()
    assert kill_after(command, out, 40) == -9
    assert all(content == expected[name] for name, content in tree(out).items() if "/.redetail-" not in name)
    assert counts(upscale(photos, "-o", out, "--json"))["skipped"] >= 40
    assert tree(out) == expected

    done = [counts(upscale(photos, "-o", tmp_path / "shards", "--shard", f"{i}/3", "--json"))["done"] for i in range(3)]
    assert sum(done) == len(expected) and min(done) > 20
    assert tree(tmp_path / "shards") == expected and tree(photos) == originals


def test_an_unrelated_file_of_the_same_name_does_not_hide_an_earlier_result(upscale, photos, tmp_path):
    upscale(save(tmp_path / "elsewhere/b.png", photo(top=0)), "-o", photos / "2019")
    assert counts(upscale(photos, "-o", tmp_path / "out", "--json")) == {"done": 3}


def test_a_folder_that_is_its_own_reference_resumes(cli, photos):
    assert [counts(cli("upscale", photos, "--ref", photos, "--json")) for _ in range(2)] == [
        {"done": 2},
        {"skipped": 2, "ignored": 2},
    ]


def test_a_photo_in_its_own_bursts_folder_is_not_its_own_reference(cli, photos):
    for given, names in ((photos, ["b.png"]), (photos / "a.jpg", ["a.jpg"])):
        (file,) = cli("denoise", photos / "a.jpg", "--ref", given, "--json").json["files"]
        assert [Path(name).name for name, _ in file["helped_by"]] == names
