"""The page in a real Chromium, against the real command."""

import os
import re
import shutil
import signal
import subprocess

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.helpers import COMMAND, photo, save

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

pytestmark = pytest.mark.skipif(not CHROMIUM and "CI" not in os.environ, reason="needs Chromium on the PATH")


@pytest.fixture
def page(tmp_path):
    (tmp_path / "server").mkdir()
    environment = os.environ | {"TMPDIR": str(tmp_path / "server")}
    with subprocess.Popen(
        [*COMMAND, "serve", "--port", "0"], stderr=subprocess.PIPE, text=True, env=environment
    ) as server:
        try:
            address = next(
                found[0] for line in server.stderr if (found := re.search(r"http://127\.0\.0\.1:\d+/", line))
            )
            with sync_playwright() as playwright:
                offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
                page = playwright.chromium.launch(executable_path=CHROMIUM, args=[*QUIET, offline]).new_page()
                problems = []
                page.on("pageerror", lambda error: problems.append(error))
                page.on("request", lambda request: address in request.url or problems.append(request.url))
                page.goto(address)
                expect.set_options(timeout=60_000)
                expect(page.locator("#model option")).not_to_have_count(0)
                yield page
                assert not problems
        finally:
            server.send_signal(signal.SIGINT)
    assert not list((tmp_path / "server").glob("redetail-*"))


def test_a_whole_visit(page, cli, tmp_path):
    path = save(tmp_path / "<b>cup.png", photo(180, 200, 0, 50))
    page.locator("#photo").set_input_files(path)
    expect(page.get_by_role("status")).to_contain_text("Preview of a crop, with atd-tiny-x4")
    expect(page.locator("#after")).to_have_js_property("naturalWidth", 640)
    expect(page.locator("#photo-name")).to_have_text("<b>cup.png")

    box = page.locator("#viewer").bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 99)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 4, box["y"] + 99)
    page.mouse.up()
    page.locator("#split").press("ArrowRight")
    assert "26%" in page.locator("#after-side").evaluate("side => getComputedStyle(side).clipPath")
    before = page.locator("#after").bounding_box()
    for key in ("+", "ArrowLeft"):
        page.locator("#viewer").press(key)
    after = page.locator("#after").bounding_box()
    assert after == page.locator("#before").bounding_box()
    assert (after["width"], after["x"]) == pytest.approx(
        (1.5 * before["width"], before["x"] - before["width"] / 4 + 60), abs=1
    )

    page.get_by_role("button", name="Restore all").press("Enter")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download <b>cup_x4.png").click()
    cli("upscale", path)
    assert download.value.path().read_bytes() == (tmp_path / "<b>cup_x4.png").read_bytes()

    page.locator("#photo").set_input_files(save(tmp_path / "large.jpg", np.zeros((3000, 3000), np.uint8)))
    page.get_by_role("button", name="Restore all").click()
    expect(page.locator("#progress")).to_have_attribute("value", re.compile(r"0\.0"))
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_role("status")).to_have_text("Cancelled.")

    # This answer comes only if the cancelled job has really left the queue.
    (tmp_path / "notes.png").write_text("text")
    page.locator("#photo").set_input_files(tmp_path / "notes.png")
    expect(page.get_by_role("alert")).to_contain_text("notes.png: not an image")

    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size({"width": 340, "height": 700})
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
