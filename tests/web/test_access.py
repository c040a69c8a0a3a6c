"""The page by touch, by keyboard and through a screen reader."""

import re
import time

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.helpers import photo, save
from tests.web.browsing import add, label, middle_of, real_input, restore, touch


def expect_no_serious_violation(page):
    violations = Axe().run(page).response["violations"]
    assert [(v["id"], v["nodes"][0]["html"]) for v in violations if v["impact"] in ("serious", "critical")] == []


def test_axe_finds_nothing_serious(page, cup, tmp_path):
    expect_no_serious_violation(page)
    (tmp_path / "notes.png").write_text("text")
    add(page, cup, tmp_path / "notes.png", save(tmp_path / "gone.png", photo()))
    page.get_by_label("Remove gone.png").click()
    page.locator("[name=exact]").check()
    page.locator("#add-reference").set_input_files(cup)
    restore(page)
    expect(page.get_by_role("slider", name="Strength", exact=True)).to_have_attribute("aria-valuetext", "100%")
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        expect_no_serious_violation(page)


def test_by_keyboard_alone_the_focus_is_never_lost_and_results_are_announced(page, tmp_path, cup):
    def tab_to(selector):
        for _ in range(60):
            if page.locator(f"{selector}:focus-visible").count():
                return
            page.keyboard.press("Tab")
        pytest.fail(f"{selector} cannot be reached")

    def press_on(selector):
        tab_to(selector)
        page.wait_for_timeout(450)  # or it would be taken for a double press
        page.keyboard.press("Enter")

    add(page, cup, save(tmp_path / "second.png", photo()))
    tab_to(".card")
    page.keyboard.press("ArrowDown")
    expect(page.locator("#name")).to_have_text("second.png")
    tab_to("[name=scale]")
    page.keyboard.press("ArrowUp")
    press_on("#run")
    expect(page.locator("#download")).to_be_focused()
    assert page.evaluate("getComputedStyle(document.activeElement).outlineWidth") == "3px"
    expect(page.locator("#download")).to_have_text("Download second_x3.png")
    expect(page.locator("#announcement")).to_have_text("second.png, result 1 (×3) is ready.")
    for selector, next in {"#results button": "#details", "#undo": "nav", "#clear": "nav"}.items():
        for _ in range(60):  # Firefox does not go round from the page's end
            if page.locator(f"{selector}:focus").count():
                break
            page.keyboard.press("Tab" if selector == "#clear" else "Shift+Tab")
        press_on(selector)
        expect(page.locator(selector)).to_be_hidden()
        expect(page.locator(f"{next}:focus-within")).to_be_visible()


def test_two_fingers_zoom_and_one_scrolls_the_page_or_moves_the_split(phone, cup):
    add(phone, cup)
    assert phone.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(22, 22, 23)"
    expect(phone.locator("#left img")).to_be_visible()
    x, y = middle_of(phone, "#viewer")
    before = phone.locator("#left img").bounding_box()["width"]
    touch(phone, *([(120 - gap, y), (220 + gap, y)] for gap in range(0, 60, 10)))
    assert phone.locator("#left img").bounding_box()["width"] > 1.5 * before
    touch(phone, *([(x + right, y)] for right in range(0, 86, 17)))
    expect(phone.locator("#split")).to_have_value("75")
    scrolled = phone.evaluate("scrollY")
    touch(phone, *([(80, y - up)] for up in range(0, 160, 20)))
    phone.wait_for_function("before => scrollY > before + 50", arg=scrolled)


@pytest.mark.slow
def test_a_tap_just_after_a_flick_in_the_viewer_is_not_lost(phone, cup):
    add(phone, cup)
    expect(phone.locator("#left img")).to_be_visible()
    x, y = middle_of(phone, "#viewer")
    touch(phone, *([(x + right, y)] for right in range(0, 120, 30)))
    phone.get_by_label("Remove dust").tap()
    expect(phone.get_by_label("Remove dust")).to_be_checked()


def test_a_double_tap_removes_one_photo_and_undo_says_how_long_it_lasts(phone, many):
    add(phone, *many[:3])
    x, y = middle_of(phone, "#photos .command")
    browser, now = real_input(phone), time.time()
    for delay, miss in ((0, 0), (0.3, 12)):  # with their own times, so that a busy machine does not part them
        for kind, points in (("touchStart", [{"x": x, "y": y + miss}]), ("touchEnd", [])):
            browser.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points, "timestamp": now + delay})
    expect(phone.locator("#undo")).to_have_text("Undo removing 0.png")
    expect(phone.locator("#undo-time")).to_have_text(re.compile(r"You can undo for [1-5]\d s more\."))
    expect(phone.locator("#photos b")).to_have_text(["1.png", "2.png"])


@pytest.mark.slow
def test_on_a_phone_results_can_be_told_apart_and_no_help_is_cut_off(phone, cup, tmp_path):
    add(phone, cup)
    phone.locator("[name=task]").select_option("restore")
    for number in range(3):
        reference = save(tmp_path / f"a long name that many of them share {number}.png", photo(24, 24, 0, 0))
        phone.locator("#add-reference").set_input_files(reference)
        if number:
            phone.wait_for_timeout(650)  # or it would be taken for a double tap
            restore(phone)
    phone.locator("#left-choice").select_option(index=2)
    assert [label(phone, side).text_content()[:3] for side in ("left", "right")] == ["#1 ", "#2 "]
    expect(phone.locator("#warning")).to_contain_text("share 2.png")
    assert phone.locator("#help").evaluate("help => help.scrollHeight <= help.clientHeight")
    assert phone.evaluate("document.documentElement.scrollWidth") <= 340
    expect_no_serious_violation(phone)
