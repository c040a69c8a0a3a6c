import threading
import time
from urllib.parse import unquote

import pytest
from fastapi.testclient import TestClient

from redetail import Options
from redetail.web import jobs
from redetail.web.app import create_app
from tests.helpers import photo, save


@pytest.fixture
def client(tmp_path, monkeypatch):
    (tmp_path / "server").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "server"))
    with TestClient(create_app(Options()), base_url="http://127.0.0.1:8765") as running:
        yield running
    assert not list((tmp_path / "server").glob("redetail-*"))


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
    assert not [path for path in (tmp_path / "server").rglob("*") if path.is_file()]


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
    release = threading.Event()
    monkeypatch.setattr(jobs, "_restore", lambda *_: release.wait(30))
    responses = [client.post("/api/jobs", files={"photo": b"x"}) for _ in range(jobs.MOST_WAITING + 1)]
    release.set()
    assert [response.status_code for response in responses] == [202] * jobs.MOST_WAITING + [429]
    finished(client, responses[-2])
    for _ in range(jobs.MOST_KEPT):
        finished(client, client.post("/api/jobs", files={"photo": b"x"}))
    assert client.get(f"/api/jobs/{responses[0].json()['id']}").status_code == 404
