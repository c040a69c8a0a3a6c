import io
import socket
import threading
import time
from contextlib import ExitStack
from urllib.parse import unquote

import httpx
import pytest
from PIL import Image

from redetail.web.guard import MOST_UPLOADS
from redetail.web.job_routes import MOST_KEPT, MOST_WAITING
from redetail.web.jobs import Job
from tests.helpers import photo, save


def finished(client, response):
    job = response.json()
    while job["state"] in ("queued", "running"):
        time.sleep(0.02)
        job = client.get(f"/api/jobs/{job['id']}").json()
    return job


@pytest.mark.parametrize(("task", "with_reference"), [("upscale", False), ("upscale", True), ("dejpeg", False)])
def test_the_download_is_the_commands_file(client, cli, tmp_path, task, with_reference):
    path, sharp = save(tmp_path / "照片 1.jpg", photo()), save(tmp_path / "sharp.png", photo(60, 60))
    files = {"photo": (f"../../{path.name}", path.read_bytes())} | (
        {"ref": sharp.read_bytes()} if with_reference else {}
    )
    job = finished(client, client.post("/api/jobs", files=files, data={"task": task}))
    download = client.get(f"/api/jobs/{job['id']}/result")
    assert cli(task, path, *(["--ref", sharp] * with_reference)).status == 0
    assert download.content == (tmp_path / job["name"]).read_bytes()
    assert unquote(download.headers["content-disposition"]).endswith(f"''{job['name']}")
    assert client.delete(f"/api/jobs/{job['id']}").status_code == 204
    assert not [path for path in (tmp_path / "library/scratch").rglob("*") if path.is_file()]


def test_a_bad_file_is_named_as_the_user_knows_it(client):
    job = finished(client, client.post("/api/jobs", files={"photo": ("notes.png", b"text")}))
    assert job["state"] == "failed" and job["error"].startswith("notes.png: not an image")
    assert client.get(f"/api/jobs/{job['id']}/result").status_code == 409


def test_what_is_refused(client, plain_x2, monkeypatch):
    files = {"photo": b"x" * 2000}
    assert client.get("/", headers={"host": "rebound.example:8765"}).status_code == 403
    assert client.get("/", headers={"host": "localhost:8765", "origin": "http://localhost:8765"}).status_code == 200
    for origin in ("http://other.example", "http://127.0.0.1:9", "null"):
        assert client.post("/api/jobs", files=files, headers={"origin": origin}).status_code == 403
    assert client.post("/api/jobs", files=files, data={"model": str(plain_x2)}).status_code == 400
    assert client.post("/api/jobs", content=iter([b"x"])).status_code == 411
    assert client.get("/api/jobs/..%2F..%2Fserver/result").status_code == 404
    monkeypatch.setattr("redetail.web.guard.MOST_UPLOAD_BYTES", 1000)
    assert client.post("/api/jobs", files=files).status_code == 413


def test_the_queue_is_bounded_and_old_jobs_are_cleared(client, monkeypatch):
    release, restore = threading.Event(), Job._restore
    monkeypatch.setattr(Job, "_restore", lambda *job: release.wait(30) and restore(*job))
    responses = [client.post("/api/jobs", files={"photo": b"x"}) for _ in range(MOST_WAITING + 1)]
    release.set()
    assert [response.status_code for response in responses] == [202] * MOST_WAITING + [429]
    finished(client, responses[-2])
    for _ in range(MOST_KEPT):
        finished(client, client.post("/api/jobs", files={"photo": b"x"}))
    assert client.get(f"/api/jobs/{responses[0].json()['id']}").status_code == 404


def test_a_preview_has_its_own_before_and_after(client, tmp_path):
    files = {"photo": save(tmp_path / "a.png", photo(30, 280, 0, 0)).read_bytes()}
    job = finished(client, client.post("/api/jobs", files=files, data={"preview": True, "scale": 2}))
    pictures = (client.get(f"/api/jobs/{job['id']}/{side}").content for side in ("before", "after"))
    assert [Image.open(io.BytesIO(picture)).size for picture in pictures] == [(160, 30), (320, 60)]


@pytest.mark.parametrize("name", ["scale", "strength", "task"])
def test_a_bad_setting_gets_a_sentence(client, name):
    for response in (
        client.post("/api/jobs", files={"photo": b"x"}, data={name: "much"}),
        client.post("/api/photos/change", json={"ids": [], "settings": {name: "much"}}),
    ):
        assert response.status_code == 422 and response.json()["detail"].startswith(f"The {name} must be ")


def test_a_cancelled_job_does_not_hold_up_the_next(client, tmp_path, monkeypatch):
    started, release, restore = threading.Event(), threading.Event(), Job._restore
    monkeypatch.setattr(
        Job, "_restore", lambda *job: restore(*job) if started.is_set() else (started.set(), release.wait())
    )
    stuck = client.post("/api/jobs", files={"photo": b"x"}).json()
    started.wait()
    waiting = client.post("/api/jobs", files={"photo": save(tmp_path / "a.png", photo()).read_bytes()})
    assert waiting.json()["state"] == "queued"
    client.delete(f"/api/jobs/{stuck['id']}")
    threading.Thread(target=lambda: release.wait(60) or release.set()).start()
    assert finished(client, waiting)["state"] == "done" and not release.is_set()
    release.set()


def test_uploads_past_the_limit_are_refused_before_they_are_read(server):
    def refused():
        return httpx.post(f"{server.address}api/jobs", files={"other": b"x"}, trust_env=False).status_code == 429

    head = "POST /api/photos/files/a HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: 9999\r\nExpect: 100-continue\r\n"
    with ExitStack() as uploads:
        for _ in range(MOST_UPLOADS):
            assert not refused()
            connection = uploads.enter_context(socket.create_connection(("127.0.0.1", int(server.port))))
            connection.sendall(f"{head}Content-Type: multipart/form-data; boundary=b\r\n\r\n".encode())
            assert b" 100 " in connection.recv(99)
        assert refused()
    assert any(not refused() for _ in range(1000))
