"""Every input is accounted for, on any disk and system."""

import errno
import os
import shutil
from pathlib import Path

import pytest

from redetail.batch import plan
from redetail.imaging.draft import OneAfterAnother
from tests.batch.mixed import counts
from tests.helpers import photo, save, tree


def denied(path):
    return PermissionError(errno.EACCES, "Permission denied", str(path))


def test_a_folder_that_may_not_be_read_or_entered_stops_no_other(upscale, photos, tmp_path, monkeypatch):
    """Permissions are simulated, since they do not bind root."""
    save(photos / "shut/c.png", photo())
    save(photos / "trip/deeper/d.png", photo())

    def guarded(function):
        def call(path, *arguments, **keywords):
            name = str(path)
            if name.startswith(f"{photos}/trip/") or (name == f"{photos}/shut" and function.__name__ == "scandir"):
                raise denied(path)
            return function(path, *arguments, **keywords)

        return call

    for owner, name in ((os, "stat"), (os, "lstat"), (os, "scandir"), (Path, "open")):
        monkeypatch.setattr(owner, name, guarded(getattr(owner, name)))
    result = upscale(photos, "-o", tmp_path / "out", "--json")
    assert counts(result) == {"done": 1, "failed": 3}
    assert all(f"{name}: Permission denied" in result.err for name in ("shut", "deeper", "b.png"))


def test_a_second_link_to_a_file_or_a_folder_is_counted(upscale, photos, tmp_path):
    (tmp_path / "twin").mkdir()
    os.link(photos / "a.jpg", tmp_path / "twin/a.jpg")
    (photos / "best").symlink_to(photos / "trip")
    (photos / "circle.jpg").symlink_to(photos / "circle.jpg")
    result = upscale(photos, tmp_path / "twin", "-o", tmp_path / "out", "--json")
    assert counts(result) == {"done": 2, "skipped": 1, "ignored": 1, "failed": 1}
    assert f"twin/a.jpg: skipped, since it is the same file as {photos / 'a.jpg'}" in result.err


def test_planning_reads_each_of_many_namesakes_once(upscale, tmp_path, monkeypatch):
    upscale(save(tmp_path / "a.png", photo()), "-o", tmp_path / "in/0")
    for number in range(1, 30):
        shutil.copytree(tmp_path / "in/0", tmp_path / f"in/{number}")
    read = []
    monkeypatch.setattr(plan, "file_digest", read.append)
    assert len(plan.plan([tmp_path / "in"], tmp_path / "out", plan.Layout()).jobs) == len(read) == 30


def test_names_that_differ_by_case_clash_where_the_disk_ignores_it(upscale, photos, tmp_path, monkeypatch):
    save(photos / "A.JPG", photo(top=0))
    assert counts(upscale(photos, "-o", tmp_path / "exact", "--json")) == {"done": 3}
    exists = os.path.lexists
    monkeypatch.setattr(os.path, "lexists", lambda path: exists(Path(path).with_name(Path(path).name.lower())))
    upscale(photos, "-o", tmp_path / "out", "--overwrite").refused(2, "A.JPG", "a.jpg", "both")
    assert sorted(os.listdir(tmp_path)) == ["exact", "in"]  # noqa: PTH208


def test_patterns_are_expanded_for_shells_that_do_not(upscale, tmp_path):
    for name in ("a.jpg", "b.jpg", "c.png"):
        save(tmp_path / "roll [1]" / name, photo())
    assert counts(upscale(tmp_path / "roll [1]/*.jpg", "-o", tmp_path / "out", "--json")) == {"done": 2}
    upscale(tmp_path / "*.tif").refused(1, "*.tif", "No such file")


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs Linux's list of open files")
@pytest.mark.parametrize("format", ["jpg", "tif", "bmp", "ppm"])
def test_as_on_windows_no_open_file_is_deleted_or_moved(upscale, photos, tmp_path, monkeypatch, format):
    def guarded(function):
        def call(path, *arguments):
            in_use = [os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()]
            if path.suffix != ".lock" and str(path) in [*in_use, *Path("/proc/self/maps").read_text().split()]:
                raise denied(path)
            return function(path, *arguments)

        return call

    def failing_once(self, draft):
        draft.image.avg()
        monkeypatch.setattr(OneAfterAnother, "add", save_image)
        raise OSError(errno.ENOSPC, "No space left on device")

    save_image = OneAfterAnother.add
    monkeypatch.setattr(OneAfterAnother, "add", failing_once)
    for name in ("unlink", "replace"):
        monkeypatch.setattr(Path, name, guarded(getattr(Path, name)))
    assert counts(upscale(photos, "-o", tmp_path / "out", "--ext", format, "--json")) == {"failed": 1, "done": 1}
    assert list(tree(tmp_path / "out")) == [f"trip/b.{format}"]


def test_scratch_files_that_cannot_be_deleted_stop_nothing_and_go_next_time(upscale, photos, tmp_path, monkeypatch):
    def held(path):
        raise denied(path)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", held)
        assert counts(upscale(photos, "-o", tmp_path / "out", "--json")) == {"done": 2}
    assert len(tree(tmp_path / "out")) > 2
    assert counts(upscale(photos, "-o", tmp_path / "out", "--json")) == {"skipped": 2}
    assert len(tree(tmp_path / "out")) == 2


def test_a_huge_size_is_refused_before_any_work(upscale, photos):
    upscale(photos, "--width", 1_000_000).refused(2, "at most 250,000")
    upscale(photos / "trip", "--height", 200_000).refused(1, "b.png", "1,000,000,000 pixels", "--max-pixels")
    assert upscale(photos, "--width", 1_000_000, "--height", 30).status == 0
