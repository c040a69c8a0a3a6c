"""The page shows what is true, whatever happens to the server, the link or the list."""

import os
import re
import signal

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.helpers import photo, save
from tests.web.browsing import (
    Held,
    add,
    downloaded,
    expect_drawn,
    is_chromium,
    label,
    pixels_of,
    press,
    restore,
    set_strength,
    use_plain_model,
)
from tests.web.calling import settled


@pytest.mark.slow
def test_changes_made_while_the_server_hangs_or_is_gone_are_applied(page, server, cup):
    add(page, cup)
    restore(page)
    server.process.send_signal(signal.SIGSTOP)
    try:
        page.locator("[name=scale]").select_option("2")
        expect(page.locator("#notice")).to_contain_text(re.compile("does not answer.*not saved yet", re.DOTALL))
    finally:
        server.stop(signal.SIGKILL)
    set_strength(page, 0.5)
    press(page, "#run")
    expect(page.locator("#stage")).to_have_text("Waiting for the server")
    server.start()
    expect(page.locator("#notice")).to_be_hidden()
    expect(label(page)).to_have_text("#2 ×2, strength 50% (present settings)")
    (entry,) = settled(server.client)
    assert (entry["settings"]["scale"], entry["settings"]["strength"], len(entry["results"])) == (2, 0.5, 2)


def test_a_size_shows_its_unit_and_result_and_applies_only_while_it_is_shown(page, many):
    add(page, many[0])
    page.locator("[name=exact]").check()
    page.locator("[name=width]").fill("20")
    expect(page.locator("[name=unit]")).to_have_value("px")
    expect(page.locator("#final-size")).to_contain_text("20×15 pixels. That is smaller")
    page.locator("[name=width]").press_sequentially("cm")
    expect(page.locator("#final-size")).to_contain_text("2362×1772 pixels: 20×15 cm at 300 dpi")
    page.locator("[name=task]").select_option(label="Sharpen and repair")
    add(page, many[1])
    expect(page.locator("[name=width]")).to_be_hidden()
    expect(page.locator(".recipe")).to_have_text(["Sharpen and repair"] * 2)
    restore(page)
    assert pixels_of(downloaded(page, "#download")).shape == (24, 32, 3)


def test_a_result_that_was_picked_during_a_run_gives_way_to_the_new_one(page, cup):
    add(page, cup)
    restore(page)
    uploads = Held(page, "**/files/*")  # the run waits for its reference
    page.locator("#add-reference").set_input_files(cup)
    press(page, "#run")
    expect(page.locator("#results")).to_contain_text("#2")
    page.locator("#right-choice").select_option(index=2)
    expect(label(page)).to_contain_text("#1")
    uploads.release()
    expect(label(page)).to_have_text(re.compile(r"#2 .*\(present settings\)"))


def test_the_preview_lies_in_the_side_that_is_visible(page, tmp_path):
    add(page, save(tmp_path / "wide.png", np.tile(photo(100, 100), (1, 20, 1))))
    use_plain_model(page)
    page.locator("#split").fill("90")
    is_visible = """() => {
      const box = id => document.querySelector(id)?.getBoundingClientRect(), viewer = box("#viewer");
      const preview = box("#right .preview.loaded");
      return preview && preview.left + preview.width / 2 > viewer.left + 0.9 * viewer.width;
    }"""
    page.wait_for_function(is_visible)


def test_a_picture_whose_request_fails_is_asked_for_again(page, cup):
    if not is_chromium(page):
        pytest.skip("only Chromium's requests can be refused")
    refused = set()

    def refuse_once(route):
        route.continue_() if route.request.url in refused else route.abort()
        refused.add(route.request.url)

    page.route(re.compile("/(pictures|thumbnails)/"), refuse_once)
    add(page, cup)
    for image in ("#photos img", "#left img", "#right .preview"):
        expect_drawn(page.locator(image))
    assert len(refused) >= 3


def test_the_notice_of_a_full_list_goes_once_there_is_room(page, many):
    expect(page.locator("#add")).to_be_enabled()
    page.evaluate("import('/page/store.js').then(({ state }) => void (state.menus.mostPhotos = 2))")
    page.locator("#add").set_input_files(many[:3])
    expect(page.locator("#notice")).to_contain_text("The list is full, so these were not added: 2.png.")
    press(page, page.get_by_label("Remove 0.png"))
    expect(page.locator("#notice")).to_be_hidden()


def test_a_file_added_again_goes_to_its_row_and_another_of_its_name_and_size_does_not(page, tmp_path):
    lost, changed, other = (save(tmp_path / name, photo()) for name in ("a/1.bmp", "a/2.bmp", "b/1.bmp"))
    os.utime(other, (0, 0))
    os.utime(changed, (1e9, 1e9))  # a browser may miss a change within the same second
    uploads = Held(page, "**/files/*")
    add(page, lost)
    page.on("dialog", lambda dialog: dialog.accept())
    page.reload()
    add(page, other, changed)
    save(changed, photo(30, 30))
    uploads.release()
    standings = [re.compile("add it again"), "Not restored yet", re.compile("has changed or moved")]
    expect(page.locator(".standing")).to_have_text(standings)
    page.locator("#add").set_input_files([lost, changed])
    expect(page.locator(".standing")).to_have_text(["Not restored yet"] * 3)
    expect(page.locator("#photos b")).to_have_text(["1.bmp", "1.bmp (2)", "2.bmp"])
