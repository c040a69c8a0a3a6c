"""Fifty photos through the page, in Chromium."""

import shutil
import tempfile
import time
import zipfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.commands import collage
from benchmarks.release_worker import megabytes
from tests.web.conftest import CHROMIUM, QUIET, Server

COUNT = 50
WATCH_FRAMES = """() => {
  let last = performance.now();
  window.gaps = [];
  (function frame() { gaps.push(performance.now() - last); last = performance.now(); requestAnimationFrame(frame); })();
}"""


def many_photos() -> None:
    """They are denoised, which keeps the run short."""
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        paths = [Path(folder, f"{number}.jpg") for number in range(COUNT)]
        collage((1632, 1224)).save(paths[0], quality=90)
        for path in paths[1:]:
            shutil.copy(paths[0], path)
        server = Server(Path(folder, "library"))
        server.start()
        try:
            page = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET).new_page()
            page.goto(server.address)
            page.locator("#add:enabled").set_input_files(paths)
            page.locator("#photos li").nth(COUNT - 1).wait_for(timeout=0)
            page.locator("[name=task]").select_option("denoise")
            page.locator("#use-for-all").click()
            page.locator("#run-all").click()
            page.evaluate(WATCH_FRAMES)
            started, memory = time.perf_counter(), []
            for done in range(10, COUNT + 1, 10):
                page.locator(".standing", has_text="Done").nth(done - 1).wait_for(timeout=0)
                page.locator(".card").nth(done - 1).click()
                status = Path(f"/proc/{server.process.pid}/status").read_text()
                memory.append(f"{megabytes('VmHWM', status):.0f}")
            seconds, gaps = time.perf_counter() - started, sorted(page.evaluate("gaps"))
            with page.expect_download() as download:
                page.locator("#download-all").click()
            count = len(zipfile.ZipFile(download.value.path()).namelist())
        finally:
            server.stop()
    print(
        f"{count} photos of 2 megapixels in {seconds:.0f} s; the server's peak after each ten: {', '.join(memory)} MB"
    )
    print(f"between frames: {gaps[len(gaps) * 99 // 100]:.0f} ms at the 99th percentile, {gaps[-1]:.0f} ms at most")
