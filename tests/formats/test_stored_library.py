"""The page's library, as its first version wrote it. Never regenerate it."""

import io
import shutil
from pathlib import Path

from PIL import Image

from tests.web.calling import download, settled
from tests.web.conftest import client_of

STORED = Path(__file__).with_name("v4") / "library"


def test_a_library_opens_whole_and_its_unfinished_job_goes_on(tmp_path):
    with client_of(shutil.copytree(STORED, tmp_path / "library")) as client:
        done, interrupted, awaited = settled(client)
        (result,) = done["results"]
        assert (done["name"], done["settings"]["strength"], done["strokes"][0]["points"]) == (
            "Café.png",
            0.5,
            [[4, 4], [8, 5.5]],
        )
        assert result["current"] and result["settings"]["references"] == ["frame.png"]
        assert download(client, result) == next(STORED.glob("photos/photo001/*/result.png")).read_bytes()
        assert client.get(f"/api/photos/pictures/map/{result['id']}?side=16").is_success

        (result,) = interrupted["results"]
        assert result["name"] == "Café_fast_w1in_40dpi_upscaled (2).png"
        assert Image.open(io.BytesIO(download(client, result))).size == (40, 40)
        assert (awaited["name"], awaited["arrived"]) == ("late.jpg", False)
