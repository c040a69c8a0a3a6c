"""The page's list, through its routes."""

import zipfile

import numpy as np
import pytest

from redetail.web.names import saved_name, shown_name
from tests.helpers import photo, save
from tests.web.browsing import pixels_of
from tests.web.calling import command, download, download_all, listed, settled


@pytest.mark.parametrize(("format", "tolerance"), [("png", 1), ("jpeg", 4)])
def test_a_preview_of_a_transparent_shadow_has_the_pixels_of_the_result(client, tmp_path, format, tolerance):
    pixels = np.dstack([photo(64, 160, 40, 60), np.linspace(0, 255, 64)[:, None].repeat(160, 1)]).astype(np.uint8)
    pixels[:, :120, :3] //= 16
    ids = listed(client, save(tmp_path / "a.png", pixels), scale=2, format=format)
    command(client, "preview", ids=ids, view={"left": 20, "top": 20, "width": 24, "height": 24})
    preview = settled(client)[0]["preview"]
    part = pixels_of(client.get(f"/api/photos/pictures/result/{preview['id']}?side=999").content)
    command(client, "run", ids=ids)
    whole = pixels_of(download(client, settled(client)[0]["results"][0]))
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
    entries = download_all(client).infolist()
    assert [entry.filename for entry in entries[:3]] == ["a_____b_x4.png", "é_x4.png", "é_x4 (2).png"]
    assert entries[3].filename.endswith("照_x4.png") and len(entries[3].filename.encode()) <= 255
    assert all(entry.compress_type == zipfile.ZIP_DEFLATED for entry in entries)


def test_twins_keep_their_names_whichever_are_done_or_removed(client, tmp_path):
    path = save(tmp_path / "a.png", photo())
    first, second, other = (
        listed(client, path, f"{i:08}", name, format="webp") for i, name in enumerate(["a.png", "A.png", "b"])
    )

    def names_after(name, ids):
        command(client, name, ids=ids)
        settled(client)
        return download_all(client).namelist()

    assert names_after("run", second) == ["A_x4 (2).webp"]
    assert names_after("run", first) == ["a_x4.webp", "A_x4 (2).webp"]
    assert names_after("remove", first + other) == ["A_x4 (2).webp"]
    assert names_after("run", listed(client, path, "c" * 8, "a.jpg", format="webp")) == ["A_x4 (2).webp", "a_x4.webp"]
    command(client, "undo", id=client.get("/api/photos").json()["removals"][0]["id"])
    assert download_all(client).namelist() == ["a_x4 (3).webp", "A_x4 (2).webp", "a_x4.webp"]


@pytest.mark.parametrize(
    "hidden", [{"width": "9", "dpi": "many"}, {"scale": 3, "fast": True, "dust": True, "unfade": True}]
)
def test_settings_that_the_page_hides_do_nothing(client, tmp_path, hidden):
    ids = listed(client, save(tmp_path / "a.png", photo()), task="denoise")
    command(client, "run", ids=ids)
    (entry,) = command(client, "change", ids=ids, settings=hidden)["photos"]
    assert entry["results"][0]["current"] and entry["plan"] == {"size": [32, 24], "dpi": None}


def test_undo_puts_references_and_results_back_in_their_places(client, tmp_path):
    ids = listed(client, save(tmp_path / "a.png", photo()))
    for scale in (2, 3):
        command(client, "change", ids=ids, settings={"scale": scale})
        command(client, "run", ids=ids)
    command(client, "add-references", ids=ids, files=[{"id": id * 8, "name": id, "bytes": 1} for id in "bc"])
    (before,) = settled(client)
    for id in ("b" * 8, before["results"][0]["id"], *ids):
        state = command(client, "remove", ids=[id])
    assert [removal["label"] for removal in state["removals"]] == ["b", "result #1", "a.png"]
    for removal in reversed(state["removals"]):
        command(client, "undo", id=removal["id"])
    assert settled(client) == [before] and download(client, before["results"][0])


@pytest.mark.parametrize("name", ["山田\u3000太郎.jpg", "👩\u200d👧.png", "Auf\u200clage.png"])
def test_wide_spaces_and_joiners_stay_in_a_name(name):
    assert saved_name(shown_name(name)) == name
