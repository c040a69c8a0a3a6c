"""What the page asks of the server."""

import io
import time
import zipfile


def command(client, name, **body):
    response = client.post(f"/api/photos/{name}", json=body)
    assert response.status_code == 200, response.text
    return response.json()


def listed(client, path, id="aaaaaaaa", name=None, **settings):
    command(client, "add", files=[{"id": id, "name": name or path.name, "bytes": 1, "settings": settings}])
    client.post(f"/api/photos/files/{id}", files={"photo": path.read_bytes()})
    return [id]


def wait_until(holds):
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def settled(client):
    def photos():
        return client.get("/api/photos").json()["photos"]

    def jobs():
        return (job for entry in photos() for job in (*entry["results"], entry["preview"]) if job)

    wait_until(lambda: all(job["state"] in ("done", "failed") for job in jobs()))
    return photos()


def remove_all(client):
    state = command(client, "remove", ids=[photo["id"] for photo in client.get("/api/photos").json()["photos"]])
    return command(client, "forget", ids=[removal["id"] for removal in state["removals"]])


def download(client, result):
    return client.get(f"/api/photos/results/{result['id']}").raise_for_status().content


def download_all(client):
    return zipfile.ZipFile(io.BytesIO(client.get("/api/photos/results.zip").content))
