"""The page when the user is quicker than the link or the server."""

import io
import random
import re
import zipfile

import httpx
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import redetail
from tests.helpers import photo, save
from tests.web.browsing import (
    Held,
    add,
    downloaded,
    fetched,
    label,
    pixels_of,
    press,
    restore,
    set_strength,
    use_plain_model,
)


def test_download_goes_at_once_and_each_side_is_saved_under_its_own_name(open_page, cup):
    page = open_page(viewport={"width": 1024, "height": 700})
    add(page, cup)
    set_strength(page, 0.4)
    restore(page)
    page.locator("#right-choice").select_option(index=2)
    changes = Held(page, "**/change")
    set_strength(page, 0.8)
    assert page.locator("#download").is_hidden() and page.locator("#download-all").is_hidden()
    changes.release()
    pictures = Held(page, "**/pictures/result/**")
    restore(page)
    expect(page.locator("#right-busy")).to_have_text("Loading…")
    expect(page.locator("#right img.loaded")).to_have_attribute("src", re.compile("original"))
    pictures.release()
    page.locator("#left-choice").select_option(index=2)
    expect(label(page, "left")).to_have_text("#1 strength 40%, ×4 (other settings)")
    expect(label(page)).to_have_text("#2 strength 80%, ×4 (present settings)")
    expect(page.locator("#download")).to_have_text("Download _b_cup_80pct_x4.png")
    expect(page.locator("#left-save")).to_have_attribute("title", "_b_cup_40pct_x4.png")
    assert downloaded(page, "#left-save") != downloaded(page, "#right-save") == downloaded(page, "#download")


def test_a_double_click_is_one_command_and_a_removal_can_be_undone(page, many):
    add(page, *many[:3])
    runs = Held(page, "**/run")
    page.locator("#run").dblclick()
    page.locator("#run-all").dblclick()
    runs.release()
    expect(page.locator("#totals")).to_have_text("3 of 3 done")
    page.get_by_label("Remove 0.png").dblclick()
    expect(page.locator("#undo")).to_have_text("Undo removing 0.png")
    expect(page.locator("#photos b")).to_have_text(["1.png", "2.png"])
    press(page, "#undo")
    expect(page.locator("#photos b")).to_have_text(["0.png", "1.png", "2.png"])
    expect(page.locator("#totals")).to_have_text("3 of 3 done")


@pytest.mark.slow
def test_a_12_megapixel_download_outlives_the_list(page, server, tmp_path):
    add(page, save(tmp_path / "large.jpg", np.tile(photo(100, 100, 0, 0), (30, 40, 1))))
    use_plain_model(page)
    page.locator("[name=exact]").check()
    page.locator("[name=width]").fill("4000")
    page.locator("[name=format]").select_option("tif")
    expect(label(page)).to_contain_text("Preview of a part")
    restore(page)
    with httpx.stream("GET", f"{server.address}api/photos/results.zip", trust_env=False) as response:
        chunks = response.iter_bytes()
        first = next(chunks)
        press(page, "#clear")
        press(page, "#forget")
        expect(page.locator("#disk")).to_be_hidden()
        archive = zipfile.ZipFile(io.BytesIO(first + b"".join(chunks)))
    assert Image.open(archive.open(archive.namelist()[0])).size == (4000, 3000) and not archive.testzip()


def test_commands_cover_files_that_are_still_on_their_way(page, many, tmp_path):
    uploads = Held(page, "**/files/*")
    add(page, *many)
    press(page, "#clear")
    add(page, *many)
    page.locator("[name=scale]").select_option("2")
    press(page, "#use-for-all")
    page.locator("#add-reference").set_input_files(save(tmp_path / "late.png", photo()))
    press(page, "#run-all")
    expect(page.locator(".standing")).to_have_text(["Adding, then restoring"] * 6)
    uploads.release()
    expect(page.locator("#totals")).to_have_text("6 of 6 done")
    expect(page.locator("#warning")).to_contain_text("late.png")
    names = zipfile.ZipFile(io.BytesIO(fetched(page, "#download-all"))).namelist()
    assert names == ["0_1ref_x2.png", *(f"{number}_x2.png" for number in range(1, 6))]


@pytest.mark.slow
def test_two_windows_each_keep_a_preview_and_hear_that_a_problem_is_mended(open_page, cup):
    first = open_page()
    previews = Held(first, "**/preview")
    add(first, cup)
    expect(first.locator("#right-busy")).to_have_text("Making a preview…")
    previews.release()
    second = open_page()
    for page in (second, first):
        expect(label(page)).to_contain_text("Preview of a part")
    first.locator("[name=exact]").check()
    first.locator("[name=dpi]").fill("many")
    expect(second.locator("#error")).to_contain_text("must be a number")
    first.locator("[name=dpi]").fill("")
    expect(second.locator("#error")).to_be_hidden()


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))])
def test_after_any_quick_actions_what_is_shown_labelled_and_saved_agree(page, many, seed):
    chance, delays = random.Random(seed), random.Random(seed)
    models = {scale: redetail.load("atd-general", scale=scale) for scale in (2, 4)}
    add(page, *many[:3])
    page.evaluate(
        """delays => {
          const send = fetch, pause = () => new Promise(go => setTimeout(go, delays[count++ % delays.length]));
          let count = 0;
          window.fetch = (...call) => pause().then(() => send(...call)).then(answer => pause().then(() => answer));
        }""",
        [delays.choice([0, 0, 20, 120]) for _ in range(97)],
    )

    def press_if_there(selector):  # without waiting for it, and wherever it is at that moment
        point = {"clientX": chance.randrange(10_000), "bubbles": True}
        click = """([selector, share, point]) => {
          const shown = [...document.querySelectorAll(selector)].filter(node => node.offsetParent && !node.disabled);
          shown[Math.floor(share * shown.length)]?.dispatchEvent(new MouseEvent("click", point));
        }"""
        page.evaluate(click, [selector, chance.random(), point])

    def pick(side):
        choose = "(menu, share) => { menu.selectedIndex = share * menu.length; menu.dispatchEvent(new Event('input')) }"
        page.locator(f"#{side}-choice").evaluate(choose, chance.random())

    actions = [
        lambda: set_strength(page, chance.choice([0.3, 0.6, 1])),
        lambda: page.locator("[name=scale]").select_option(chance.choice("24")),
        lambda: pick(chance.choice(["left", "right"])),
        lambda: press_if_there("#run, #run-all"),
        lambda: press_if_there("#run, #cancel, #cancel-all, #use-for-all"),
        lambda: press_if_there("#photos .card"),
        lambda: press_if_there("#results button, #undo"),
    ]

    def expected(text):
        strength = int((re.search(r"(\d+)%", text) or [0, 100])[1]) / 100
        source = np.array(Image.open(many[0].with_name(page.locator("#name").inner_text())))
        return models[int(re.search(r"×(\d)", text)[1])](source, strength=strength).astype(int)

    for _ in range(4):
        for action in chance.choices(actions, k=12):
            action()
        press_if_there("#run")
        expect(page.locator("#download")).to_be_visible()
        expect(page.locator("#cancel-all")).to_be_hidden()
        controls = f"{page.locator('#strength-value').inner_text()} ×{page.locator('[name=scale]').input_value()}"
        assert np.abs(pixels_of(fetched(page, "#download")) - expected(controls)).max() <= 1
        for side in (side for side in ("left", "right") if label(page, side).text_content() != "Original"):
            expect(page.locator(f"#{side} img")).to_have_count(1)
            shown, text = pixels_of(fetched(page, f"#{side} img")), label(page, side).text_content()
            assert np.array_equal(shown, pixels_of(fetched(page, f"#{side}-save")))
            assert np.abs(shown - expected(text)).max() <= 1
            is_present = np.array_equal(shown, pixels_of(fetched(page, "#download")))
            assert ("(other settings)" in text) != is_present
