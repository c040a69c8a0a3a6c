"""The page in real browsers, against the real command."""

import io
import re
import zipfile

import numpy as np
import pytest
import skimage.data
from PIL import Image
from playwright.sync_api import expect

from tests.helpers import photo, save
from tests.web.browsing import (
    add,
    downloaded,
    drop,
    expect_drawn,
    label,
    pixels_of,
    press,
    restore,
    seen,
    use_plain_model,
)  # fmt: skip


def test_a_result_says_what_made_it_and_is_never_passed_off_as_current(page, cli, cup):
    add(page, cup)
    expect(label(page)).to_have_text("Preview of a part: ×4")
    restore(page)
    cli("upscale", cup)
    assert downloaded(page, "#download") == cup.with_stem("<b>cup_x4").read_bytes()
    expect(page.locator("#sizes")).to_have_text(re.compile(r"64×48, \d+ kB → 256×192, \d+ kB"))

    changes = {"task": ("denoise", "upscale"), "scale": ("2", "4"), "model": ("atd-tiny-x4", "")}
    for name, (other, first) in (changes | {"format": ("webp", "auto")}).items():
        page.locator(f"[name={name}]").select_option(other)
        expect(page.locator("#download")).to_be_hidden()
        expect(page.locator("#download-all")).to_be_hidden()
        expect(label(page)).not_to_contain_text("(present settings)")
        expect(page.locator("#results")).to_contain_text("Other settings")
        page.locator(f"[name={name}]").select_option(first)
        expect(page.locator("#download")).to_be_visible()
    expect(page.locator("[name=model]")).to_contain_text("Clean, sharp images")


@pytest.mark.slow
def test_two_results_are_compared_at_the_same_spot(page, cup):
    add(page, cup)
    restore(page)
    for key in ("+", "+", "ArrowLeft"):
        page.locator("#viewer").press(key)
    expect(page.locator("#right img")).to_have_count(1)
    spot = page.locator("#right img").bounding_box()
    assert spot["width"] > 2 * page.locator("#viewer").bounding_box()["width"] / 1.5

    page.locator("[name=strength]").fill("0.25")
    expect(label(page)).to_contain_text(re.compile("Preview.*strength 25%"))
    restore(page)
    page.locator("#left-choice").select_option(index=2)
    for side in ("left", "right"):
        expect(page.locator(f"#{side} img")).to_have_count(1)
    expect(page.locator("#left img")).to_have_js_property("naturalWidth", 256)
    assert page.locator("#left img").get_attribute("src") != page.locator("#right img").get_attribute("src")
    assert page.locator("#left img").bounding_box() == page.locator("#right img").bounding_box() == spot

    box = page.locator("#viewer").bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 99)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 4, box["y"] + 99)
    page.mouse.up()
    page.locator("#split").press("ArrowRight")
    assert "26%" in page.locator("#right").evaluate("side => getComputedStyle(side).clipPath")

    page.reload()
    expect(page.locator("#left img.loaded[src*=result]")).to_have_count(1)
    expect(label(page, "left")).to_have_text("#1 strength 100%, ×4 (other settings)")
    expect(page.locator("#split")).to_have_value("26")
    assert page.locator("#left img").last.bounding_box() == spot
    expect(page.locator(".recipe")).to_have_text("×4, strength 25%")


def test_many_files_a_bad_one_and_download_all(page, tmp_path, cup):
    (tmp_path / "notes.png").write_text("text")
    add(page, tmp_path / "notes.png", cup, save(tmp_path / "b" / cup.name, photo()), save(tmp_path / "s.tif", photo()))
    expect(page.locator("#no-picture")).to_contain_text("notes.png: not an image")
    expect(page.locator(".standing").first).to_contain_text("Failed: not an image")
    expect(page.locator("#photos img")).to_have_count(3)
    expect_drawn(page.locator("#photos img").last)
    page.locator("#run-all").click()
    expect(page.locator("#totals")).to_have_text("3 of 4 done, 1 failed")
    page.locator(".card", has_text="s.tif").click()
    for id in ("#download", "#download-all"):
        expect(page.locator(id)).to_be_in_viewport(ratio=1)
    archive = zipfile.ZipFile(io.BytesIO(downloaded(page, "#download-all")))
    assert archive.namelist() == ["_b_cup_x4.png", "_b_cup_x4 (2).png", "s_x4.tif"]
    assert archive.read("s_x4.tif") == downloaded(page, "#download")


def test_a_dropped_folder_and_a_pasted_picture(page, tmp_path):
    for name in ("10.png", "inner/9.jpg", ".hidden/1.png"):
        save(tmp_path / "album" / name, photo())
    (tmp_path / "album/notes.txt").write_text("text")
    (tmp_path / "album/IMG_1.CR2").write_text("raw")
    drop(page, tmp_path / "album")
    expect(page.locator("#notice")).to_contain_text("does not read: IMG_1.CR2.")
    expect(page.locator("#photos b")).to_have_text(["10.png", "9.jpg"])

    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    copy = "bytes => navigator.clipboard.write([new ClipboardItem({'image/png': new Blob([new Uint8Array(bytes)], {type: 'image/png'})})])"  # noqa: E501
    page.evaluate(copy, list((tmp_path / "album/10.png").read_bytes()))
    page.keyboard.press("Control+V")
    expect(page.locator("#name")).to_have_text("image.png")


def test_a_running_job_shows_progress_survives_a_reload_and_can_be_cancelled(page, cup, slow):
    add(page, cup)
    restore(page)
    add(page, slow)
    press(page, "#run")
    expect(page.locator("#stage")).to_have_text("Restoring")
    expect(page.locator("#progress")).not_to_have_attribute("value", page.locator("#progress").get_attribute("value"))
    page.reload()
    expect(page.locator("#name")).to_have_text("slow.jpg")
    expect(page.locator("#stage")).to_have_text("Restoring")
    page.locator("[name=scale]").select_option("2")
    expect(page.locator("#sizes")).to_contain_text("4000×4000")
    expect(page.locator(".recipe").last).to_have_text("×4")  # what is running
    page.locator("[name=scale]").select_option("4")
    press(page, "#cancel")
    expect(page.locator(".standing")).to_have_text(["Done", "Not restored yet"])


@pytest.mark.slow
def test_a_real_pair_says_how_much_it_helped_and_a_wrong_reference_is_named(page, tmp_path, cup):
    left, right, _ = skimage.data.stereo_motorcycle()
    add(page, save(tmp_path / "left.png", np.array(Image.fromarray(left[150:350, 250:490]).reduce(2))))
    page.locator("[name=scale]").select_option("2")
    page.locator("#add-reference").set_input_files(save(tmp_path / "right.tif", right[130:370, 180:480]))
    expect_drawn(page.locator("#references img"))
    restore(page)
    expect(page.locator("#helped")).to_have_text(re.compile(r"right.tif helped in [3-9]\d%"))
    expect(page.locator("#warning")).to_be_hidden()
    press(page, "#show-map")
    expect(label(page)).to_contain_text("Where references helped")
    expect(page.locator("#right img[src*=map]")).to_have_js_property("naturalWidth", 120)
    page.locator("[name=strength]").fill("0.5")
    restore(page)
    expect(label(page)).to_have_text("#2 strength 50%, ×2, with right.tif (present settings)")

    add(page, cup)
    expect(page.locator("[name=scale]")).to_have_value("2")
    expect(page.locator("#references li")).to_have_count(0)
    page.locator("#add-reference").set_input_files(save(tmp_path / "wrong.png", np.full((99, 99), 9, np.uint8)))
    expect(page.locator("#warning")).to_contain_text("wrong.png did not help")
    expect(label(page)).to_contain_text("Preview")


def test_a_burst_is_repaired_at_its_size_and_sized_for_print(page, tmp_path):
    random = np.random.default_rng(0)
    frames = [(photo(96, 96, 50 + i, 90) + random.normal(0, 12, (96, 96, 3))).clip(0, 255) for i in range(3)]
    first, *others = (save(tmp_path / f"{i}.png", frame.astype(np.uint8)) for i, frame in enumerate(frames))
    add(page, first)
    page.locator("[name=task]").select_option("restore")
    page.locator("#add-reference").set_input_files(others)
    page.locator("[name=exact]").check()
    page.locator("[name=width]").fill("wide")
    expect(page.locator("#error")).to_contain_text("wide")
    page.locator("[name=width]").fill("1in")
    page.locator("[name=dpi]").fill("72")
    expect(page.locator("#error")).to_be_hidden()
    restore(page)
    expect(page.locator("#helped")).to_have_text(re.compile("1.png helped in .*; 2.png helped in"))
    saved = Image.open(io.BytesIO(downloaded(page, "#download")))
    assert saved.size == (72, 72) and round(saved.info["dpi"][0]) == 72


@pytest.mark.slow
def test_a_very_wide_result_shows_true_pixels_and_transparency_a_checkerboard(page, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (40, 3200, 4), np.uint8)
    pixels[:20, :, 3], pixels[20:, :, 3] = 255, 0
    add(page, save(tmp_path / "wide.png", pixels))
    use_plain_model(page)
    restore(page)
    page.locator("#actual").click()
    expect(page.locator("#right img.loaded[src*=result]")).to_have_count(2)
    result = pixels_of(downloaded(page, "#download"))
    box, frame, shown = (
        page.locator("#right img").first.bounding_box(),
        page.locator("#viewer").bounding_box(),
        seen(page),
    )
    left, top = round(box["x"] - frame["x"]), round(box["y"]) - int(frame["y"])
    assert np.array_equal(shown[top : top + 30, 500:700], result[:30, 500 - left : 700 - left, :3])
    assert {0xBB, 0xEE} == set(shown[top + 50 : top + 78, 500:700].flatten().tolist())
