"""The page's list, through its routes."""

import io
import time
import zipfile

import numpy as np
import pytest

from redetail.web.names import saved_name, shown_name
from tests.helpers import photo, save
from tests.web.browsing import pixels_of


def command(client, name, **body):
    response = client.post(f"/api/photos/{name}", json=body)
    assert response.status_code == 200, response.text
    return response.json()


def listed(client, path, id="aaaaaaaa", name=None, **settings):
    command(client, "add", files=[{"id": id, "name": name or path.name, "bytes": 1, "settings": settings}])
    client.post(f"/api/photos/files/{id}", files={"photo": path.read_bytes()})
    return [id]


def settled(client):
    while True:
        photos = client.get("/api/photos").json()["photos"]
        jobs = [job for entry in photos for job in (*entry["results"], entry["preview"]) if job]
        if all(job["state"] in ("done", "failed") for job in jobs):
            return photos
        time.sleep(0.02)


@pytest.mark.parametrize(("format", "tolerance"), [("png", 1), ("jpeg", 4)])
def test_a_preview_of_a_transparent_shadow_has_the_pixels_of_the_result(client, tmp_path, format, tolerance):
    pixels = np.dstack([photo(64, 160, 40, 60), np.linspace(0, 255, 64)[:, None].repeat(160, 1)]).astype(np.uint8)
    pixels[:, :120, :3] //= 16
    ids = listed(client, save(tmp_path / "a.png", pixels), scale=2, format=format)
    command(client, "preview", ids=ids, x=0.2, y=0.5, side=48)
    preview = settled(client)[0]["preview"]
    part = pixels_of(client.get(f"/api/photos/pictures/result/{preview['id']}?side=999").content)
    command(client, "run", ids=ids)
    whole = pixels_of(client.get(f"/api/photos/results/{settled(client)[0]['results'][0]['id']}").content)
    left, top, width, height = (2 * value for value in preview["region"])
    assert np.abs(whole[top : top + height, left : left + width] - part.astype(int)).max() <= tolerance


def test_a_photo_that_is_full_of_results_holds_up_no_other(client, tmp_path, monkeypatch):
    monkeypatch.setattr("redetail.web.album.MOST_RESULTS", 1)
    path = save(tmp_path / "a.png", photo())
    full, other = listed(client, path), listed(client, path, "bbbbbbbb")
    command(client, "run", ids=full)
    command(client, "change", ids=full, settings={"scale": 2})
    command(client, "run", ids=full + other)
    first, second = settled(client)
    assert "remove one first" in first["problem"] and len(first["results"]) == len(second["results"]) == 1


def test_a_zip_can_be_read_as_a_stream_and_on_any_system(client, tmp_path):
    path, names = save(tmp_path / "a.png", photo()), ['a<>:?"b.png', "é.png", "e\u0301.png", "照" * 100 + ".png"]
    command(client, "run", ids=[listed(client, path, f"{i:08}", name)[0] for i, name in enumerate(names)])
    settled(client)
    entries = zipfile.ZipFile(io.BytesIO(client.get("/api/photos/results.zip").content)).infolist()
    assert [entry.filename for entry in entries[:3]] == ["a_____b_x4.png", "é_x4.png", "é_x4 (2).png"]
    assert entries[3].filename.endswith("照_x4.png") and len(entries[3].filename.encode()) <= 255
    assert all(entry.compress_type == zipfile.ZIP_DEFLATED for entry in entries)


@pytest.mark.parametrize("name", ["山田\u3000太郎.jpg", "👩\u200d👧.png", "Auf\u200clage.png"])
def test_wide_spaces_and_joiners_stay_in_a_name(name):
    assert saved_name(shown_name(name)) == name
