"""What a user does on the page, and what they then see."""

import io
import itertools
import time

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

PLAIN = "plain-x2.safetensors"  # quick at any size
_PLACES = itertools.cycle((6, 16, 26))


def press(page, target):
    """Never where the last press was, which at a test's pace would be a double click."""
    (page.locator(target) if isinstance(target, str) else target).click(position={"x": next(_PLACES), "y": 12})


def add(page, *paths):
    expect(page.locator("#add")).to_be_enabled()
    count = page.locator("#photos li").count()
    page.locator("#add").set_input_files(paths)
    expect(page.locator("#photos li")).to_have_count(count + len(paths))


def use_plain_model(page):
    page.locator("[name=scale]").select_option("2")
    page.locator("[name=model]").select_option(PLAIN)


def set_strength(page, strength):
    page.locator("[name=strength]").fill(f"{strength:g}")


def restore(page):
    press(page, "#run")
    expect(page.locator("#download")).to_be_visible()


def label(page, side="right"):
    return page.locator(f"#{side}-choice option:checked")


def is_chromium(page):
    return page.context.browser.browser_type.name == "chromium"


def fetched(page, selector):
    return page.request.get(page.locator(selector).evaluate("node => node.href ?? node.src")).body()


def downloaded(page, selector):
    if not is_chromium(page):  # playwright cannot reach a stock Firefox's downloads
        return fetched(page, selector)
    with page.expect_download() as download:
        press(page, selector)
    return download.value.path().read_bytes()


def pixels_of(data):
    return np.array(Image.open(io.BytesIO(data)))


def expect_drawn(images):
    expect(images).not_to_have_js_property("naturalWidth", 0)


def seen(page):
    return pixels_of(page.locator("#viewer").screenshot(caret="initial"))[..., :3]


def real_input(page):
    if not is_chromium(page):
        pytest.skip("only Chromium can be sent real drops and touches")
    return page.context.new_cdp_session(page)


def drop(page, path):
    data, browser = {"items": [], "files": [str(path)], "dragOperationsMask": 1}, real_input(page)
    expect(page.locator("#add")).to_be_enabled()
    for kind in ("dragEnter", "dragOver", "drop"):
        browser.send("Input.dispatchDragEvent", {"type": kind, "x": 600, "y": 300, "data": data})


def touch(page, *steps):
    """Each step has the place of each finger. They carry their own times, so it is a flick on a busy machine too."""
    browser, began = real_input(page), time.time()
    events = ("touchStart", steps[0]), *(("touchMove", step) for step in steps[1:]), ("touchEnd", [])
    for number, (kind, points) in enumerate(events):
        touches = [{"x": x, "y": y, "id": id} for id, (x, y) in enumerate(points)]
        browser.send(
            "Input.dispatchTouchEvent", {"type": kind, "touchPoints": touches, "timestamp": began + number / 100}
        )


def middle_of(page, selector):
    page.locator(selector).first.scroll_into_view_if_needed()
    box = page.locator(selector).first.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


class Held:
    """Requests to one route wait until they are released, as on a very slow link."""

    def __init__(self, page, pattern):
        if not is_chromium(page):
            pytest.skip("only Chromium's requests can be held")
        self._waiting = []
        page.route(pattern, lambda route: route.continue_() if self._waiting is None else self._waiting.append(route))

    def release(self):
        waiting, self._waiting = self._waiting, None
        for route in waiting:
            route.continue_()
