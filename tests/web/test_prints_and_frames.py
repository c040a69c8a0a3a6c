"""Old prints with the brush, and files that hold many pictures."""

import zipfile

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.helpers import difference, photo, save
from tests.web.browsing import add, downloaded, expect_drawn, label, middle_of, pixels_of, restore, seen, touch
from tests.web.calling import command, download, listed, settled


@pytest.fixture
def dusty(tmp_path):
    """A speck that is found, at (12, 24), and a blot in the middle that is too large to be."""
    pixels = np.full((48, 96, 3), 90, np.uint8)
    pixels[23:25, 11:13], pixels[14:34, 38:58] = 255, 200
    return save(tmp_path / "print.png", pixels)


def many_pictures(path):
    frames = [Image.fromarray(photo(24, 32, 110, 150 + 30 * number)) for number in range(3)]
    if path.suffix == ".cbz":
        with zipfile.ZipFile(path, "w") as archive:
            for number, frame in enumerate(frames):
                with archive.open(f"{number}.png", "w") as member:
                    frame.resize((32, 24 + 8 * number)).save(member, "PNG")
    else:
        frames[0].save(path, save_all=True, append_images=frames[1:], duration=[50, 60, 70], loop=0)
    return path


def preview_and_result(client, ids, frame=0):
    command(client, "preview", ids=ids, view={"left": 0, "top": 0, "width": 99, "height": 99, "frame": frame})
    preview = settled(client)[0]["preview"]
    assert preview["state"] == "done", preview["error"]
    part = pixels_of(client.get(f"/api/photos/pictures/result/{preview['id']}?side=999").content)
    command(client, "run", ids=ids)
    return part, settled(client)[0]["results"][-1]


def test_fast_dust_and_unfade_give_the_commands_file_and_the_preview_its_pixels(client, cli, dusty):
    part, result = preview_and_result(client, listed(client, dusty, scale=2, fast=True, dust=True, unfade=True))
    cli("upscale", dusty, "-s", 2, "--fast", "--dust", "--unfade")
    assert result["name"] == "print_fast_dust_unfade_x2.png"
    assert download(client, result) == dusty.with_stem("print_x2").read_bytes()
    assert np.array_equal(part, pixels_of(download(client, result)))


def test_strokes_add_to_the_dust_that_is_found_and_take_from_it(client, dusty):
    ids = listed(client, dusty, task="restore", strength=0, dust=True)

    def speck_and_blot():
        part, result = preview_and_result(client, ids)
        assert np.array_equal(part, pixels_of(download(client, result)))
        return [bool(part[24, x, 0] > 150) for x in (12, 48)]

    assert speck_and_blot() == [False, True]
    command(client, "paint", ids=ids, stroke={"id": "1" * 8, "erases": False, "width": 40, "points": [[48, 24]]})
    command(client, "paint", ids=ids, stroke={"id": "2" * 8, "erases": True, "width": 9, "points": [[12, 9], [12, 40]]})
    assert speck_and_blot() == [True, False]
    (entry,) = command(client, "unpaint", ids=ids, id="2" * 8)["photos"]
    assert len(entry["strokes"]) == 1 and not any(result["current"] for result in entry["results"])


@pytest.mark.parametrize(("name", "delays"), [("a.png", [50, 60, 70]), ("a.tif", [None] * 3), ("a.cbz", [None] * 3)])
def test_each_frame_can_be_looked_at_and_previewed(client, tmp_path, name, delays):
    ids = listed(client, many_pictures(tmp_path / name), scale=2, fast=True, unfade=True)
    part, result = preview_and_result(client, ids, frame=2)
    frames = client.get(f"/api/photos/frames/result/{result['id']}").json()
    assert [frame["delay"] for frame in frames] == delays and frames[2]["size"] == list(part.shape[1::-1])
    route = f"/api/photos/pictures/result/{result['id']}?side=999"
    first, last, middle, again = (pixels_of(client.get(f"{route}&frame={frame}").content) for frame in (0, 2, 1, 2))
    assert difference(last, part).max() <= 1 and np.array_equal(last, again) and not np.array_equal(first, middle)


@pytest.mark.slow
def test_an_animation_plays_on_both_sides_and_is_previewed_when_paused(page, tmp_path):
    add(page, many_pictures(tmp_path / "a.gif"))
    expect(page.locator("#frame-number")).to_have_text("Frame 3 of 3")
    page.locator("#frame").fill("1")
    expect(page.locator("#play")).to_have_text("Play")
    expect(label(page)).to_contain_text("Preview")
    restore(page)
    page.locator("#play").click()
    is_at_2 = "() => ['left', 'right'].every(id => /frame=2/.test(document.querySelector(`#${id} img`).currentSrc))"
    page.wait_for_function(is_at_2)
    expect(page.locator("#download")).to_have_text("Download a_x4.gif")
    expect(page.locator("#results")).not_to_contain_text("--format")


def test_the_brush_shows_what_was_found_and_paints_where_the_pointer_is(page, dusty):
    add(page, dusty)
    page.locator("[name=task]").select_option("restore")
    page.get_by_label("Remove dust").check()
    page.locator("#open-brush").click()
    expect_drawn(page.locator("#found img"))
    page.locator("#brush [name=size]").fill("80")
    x, y = middle_of(page, "#viewer")
    page.mouse.move(x - 70, y - 70)
    page.mouse.down()
    for down in (-70, -20, 30, 70):
        for across in (-70, 70):
            page.mouse.move(x + across, y + down)
    page.mouse.up()
    shown = seen(page).astype(int)
    row = shown[len(shown) // 2]
    is_pink = row[:, 0] - row[:, 1] > 100
    assert [bool(is_pink[len(row) * x // 96]) for x in (12, 28, 48)] == [True, False, True]
    page.locator("#close-brush").click()
    expect(page.locator("#split")).to_have_value("50")
    restore(page)
    expect(label(page)).to_contain_text("dust removal with 1 brush stroke")
    assert pixels_of(downloaded(page, "#download")).max() < 130


@pytest.mark.slow
def test_one_finger_paints_and_two_do_not(phone, dusty):
    add(phone, dusty)
    phone.get_by_label("Remove dust").tap()
    phone.locator("#open-brush").tap()
    expect(phone.locator("#close-brush")).to_be_in_viewport()
    x, y = middle_of(phone, "#viewer")
    touch(phone, *([(x - 20 - gap, y), (x + 20 + gap, y)] for gap in range(0, 40, 10)))
    touch(phone, *([(x, y - up)] for up in range(0, 90, 30)))
    expect(phone.locator("#strokes polyline")).to_have_count(1)
    assert len(phone.locator("#strokes polyline").get_attribute("points").split()) > 3
    phone.locator("#unpaint").tap()
    expect(phone.locator("#strokes polyline")).to_have_count(0)
