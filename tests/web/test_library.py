"""The list outlives its server."""

import errno
import gc
import json
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from redetail.web.library import MOST_KILLS, open_library
from tests.helpers import photo, save, tree
from tests.web.calling import command, download, listed, remove_all, settled, wait_until
from tests.web.conftest import Server, client_of


def noise(path, side):
    return save(path, np.random.default_rng(0).integers(0, 256, (side, side, 3), np.uint8))


@pytest.fixture
def library(tmp_path):
    """One with a finished photo."""
    with client_of(tmp_path / "library") as client:
        command(client, "run", ids=listed(client, save(tmp_path / "a.png", photo()), scale=2))
        settled(client)
    return tmp_path / "library"


def test_settings_results_and_waiting_jobs_outlive_a_restart(library, tmp_path):
    with client_of(library) as client:
        command(client, "change", ids=["a" * 8], settings={"exact": True, "width": "5", "unit": "cm"})
        command(client, "add", files=[{"id": "b" * 8, "name": "late.png", "bytes": 1}])
        before = command(client, "run", ids=["b" * 8])["photos"]
        result = download(client, before[0]["results"][0])
    with client_of(library) as client:
        assert client.get("/api/photos").json()["photos"] == before
        assert download(client, before[0]["results"][0]) == result
        client.post(f"/api/photos/files/{'b' * 8}", files={"photo": (tmp_path / "a.png").read_bytes()})
        assert settled(client)[1]["results"][0]["name"] == "late_x4.png"


def test_it_lies_in_the_data_folder_and_is_for_its_user_alone(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_data_path", lambda name, **_: tmp_path / name)
    with open_library(None) as library:
        assert library.root == tmp_path / "redetail/library" and library.root.stat().st_mode & 0o777 == 0o700


def test_the_disk_it_takes_is_shown_and_is_freed_when_undo_ends(library, monkeypatch):
    with client_of(library) as client:
        used = sum(map(len, tree(library / "photos").values()))
        assert client.get("/api/photos").json()["disk"] == {"used": used, "removed": 0, "isFull": False}
        assert command(client, "remove", ids=["a" * 8])["disk"]["removed"] == used
        assert tree(library / "photos")
        monkeypatch.setattr("redetail.web.listing.UNDO_SECONDS", 0)
        wait_until(lambda: not list(library.glob("photos/*")))
        assert client.get("/api/photos").json()["disk"]["used"] == 0


def test_removing_frees_a_photo_whose_result_could_not_be_written(client, tmp_path, monkeypatch, request):
    def fill_up(*_):
        raise OSError(errno.ENOSPC, "No space left")

    ids = listed(client, save(tmp_path / "a.png", photo()))
    monkeypatch.setattr("redetail.imaging.write.Encoder._spooled", fill_up)
    gc.disable()  # an idle server may not collect for hours
    request.addfinalizer(gc.enable)
    command(client, "run", ids=ids)
    assert "No space left" in settled(client)[0]["results"][0]["error"]
    remove_all(client)
    wait_until(lambda: not list(tmp_path.glob("library/photos/*")))


def test_a_second_server_is_refused(cli, library):
    with open_library(library):
        before = tree(library)
        cli("serve", "--port", 0, "--library", library).refused(2, library, "another redetail serve")
        assert tree(library) == before


@pytest.mark.parametrize(
    ("text", "cause"),
    [(None, "holds other files"), ("", "damaged"), ('{"version": 1}', "damaged"), ('{"version": 2}', "later release")],
)
def test_a_folder_that_is_not_understood_is_refused_and_left_alone(cli, library, text, cause):
    (library / "library.json").unlink() if text is None else (library / "library.json").write_text(text)
    before = tree(library)
    cli("serve", "--port", 0, "--library", library).refused(2, library, cause, "--library")
    assert tree(library) == before


def test_files_that_have_gone_missing_are_asked_for_again(library, tmp_path):
    shutil.rmtree(library / "photos")
    with client_of(library) as client:
        (entry,) = settled(client)
        assert "add it again" in entry["error"] and entry["results"][0]["state"] == "failed"
        command(client, "run", ids=listed(client, tmp_path / "a.png"))
        assert [result["name"] for result in settled(client)[0]["results"]] == ["a_x2.png"]


@pytest.mark.parametrize(
    ("kills", "model", "error"), [(MOST_KILLS - 2, "", None), (MOST_KILLS - 1, "", "died"), (0, "gone", "not on offer")]
)
def test_an_interrupted_job_goes_on_unless_it_cannot(library, kills, model, error):
    stored = json.loads((library / "library.json").read_bytes())
    stored["photos"][0]["results"][0] |= {"facts": None, "kills": kills}
    stored["photos"][0]["results"][0]["order"]["settings"]["model"] = model
    (library / "library.json").write_text(json.dumps(stored))
    with client_of(library) as client:
        (result,) = settled(client)[0]["results"]
        assert error in result["error"] if error else download(client, result)


@pytest.mark.slow
def test_after_a_kill_in_the_middle_of_a_job_all_is_there_and_the_job_goes_on(server, cli, tmp_path):
    save(tmp_path / "a.png", photo())
    client, path = server.client, save(tmp_path / "long.png", np.tile(photo(100, 100), (1, 12, 1)))
    command(client, "run", ids=listed(client, tmp_path / "a.png"))
    (done,) = settled(client)
    command(client, "run", ids=listed(client, path, "b" * 8, scale=2) + listed(client, tmp_path / "a.png", "c" * 8))
    wait_until(lambda: client.get("/api/photos").json()["photos"][1]["results"][0]["progress"] > 0)
    server.stop(signal.SIGKILL)
    assert {path.name[0] for path in server.library.glob("photos/b*/*/*")} == {"."}  # only drafts
    server.start()
    first, second, third = settled(server.client)
    cli("upscale", path, "-s", 2)
    assert first == done and download(server.client, second["results"][0]) == (tmp_path / "long_x2.png").read_bytes()
    assert third["results"][0]["state"] == "done" and not list(server.library.glob("photos/*/*/.*"))
    remove_all(server.client)


@pytest.mark.slow
def test_on_a_full_disk_what_cannot_be_kept_is_refused_and_removing_makes_room(tmp_path):
    launcher = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=2m disk "$0" && TMPDIR="$0" exec "$@"', tmp_path]
    if not shutil.which("unshare") or subprocess.run([*launcher, "true"], capture_output=True).returncode:
        pytest.skip("needs leave to mount a small disk, with unshare")
    small, large = noise(tmp_path / "small.png", 32), noise(tmp_path / "large.png", 240)
    server = Server(tmp_path / "library", launcher=launcher)
    server.start()
    try:
        client, disk = server.client, Path(f"/proc/{server.process.pid}/root{tmp_path}")
        command(client, "run", ids=listed(client, small) + (ids := listed(client, large, "b" * 8)))
        kept, failed = (entry["results"][0] for entry in settled(client))
        assert kept["state"] == "done" and "No space left" in failed["error"] and str(tmp_path) not in failed["error"]

        command(client, "add", files=[{"id": "c" * 8, "name": "c.png", "bytes": 1}])
        before = settled(client)
        with pytest.raises(OSError, match="No space left"):
            (disk / "filler").write_bytes(bytes(2**21))
        many = [{"id": f"{number:08}", "name": "many.png", "bytes": 1} for number in range(900)]
        for refused in (
            client.post(f"/api/photos/files/{'c' * 8}", files={"photo": small.read_bytes()}),
            client.post("/api/jobs", files={"photo": bytes(2**21)}),
            client.post("/api/photos/add", json={"files": many}),
        ):
            assert refused.status_code == 507 and "The disk is full" in refused.json()["detail"]
        assert settled(client) == before and download(client, kept)
        assert client.get("/api/photos").json()["disk"]["isFull"]

        command(client, "forget", ids=[command(client, "remove", ids=ids)["removals"][0]["id"]])
        command(client, "run", ids=listed(client, small, "c" * 8))
        assert [entry["results"][0]["state"] for entry in settled(client)] == ["done", "done"]
    finally:
        assert "Traceback" not in server.stop()
