import os
import re
import shutil
import signal
import subprocess
from contextlib import contextmanager

import httpx
import numpy as np
import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect, sync_playwright

from redetail import Options
from redetail.web.app import open_app
from redetail.web.library import open_library
from tests.helpers import COMMAND, photo, save
from tests.web.calling import remove_all

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
QUIET = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]  # fmt: skip


@contextmanager
def client_of(root):
    with open_library(root) as library, open_app(library, Options()) as app:
        yield TestClient(app, base_url="http://127.0.0.1:8765")


@pytest.fixture
def client(tmp_path):
    with client_of(tmp_path / "library") as running:
        yield running


class Server:
    """The real command. `launcher` is a command that runs it."""

    def __init__(self, library, *flags, launcher=()):
        self.library, self.port, self._command = library, "0", [*launcher, *COMMAND, "serve", *flags]

    def start(self):
        command = [*self._command, "--port", self.port, "--library", self.library]
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        found = next(filter(None, (re.search(r"http://127\.0\.0\.1:(\d+)/", line) for line in self.process.stderr)))
        self.address, self.port = found[0], found[1]
        self.client = httpx.Client(base_url=self.address, trust_env=False, timeout=60)

    def stop(self, how=signal.SIGINT):
        self.client.close()
        self.process.send_signal(how)
        return self.process.communicate()[1]


@pytest.fixture(scope="session")
def server(tmp_path_factory, plain_x2):
    running = Server(tmp_path_factory.mktemp("library"), "-m", plain_x2)
    running.start()
    yield running
    assert "Traceback" not in running.stop(signal.SIGTERM)
    assert [path.name for path in running.library.rglob("[!.]*.*")] == ["library.json"]


@pytest.fixture(scope="session")
def playwright():
    expect.set_options(timeout=60_000)
    with sync_playwright() as running:
        yield running


@pytest.fixture(scope="session", params=["chromium", pytest.param("firefox", marks=pytest.mark.slow)])
def browser(request, playwright):
    path = {"chromium": CHROMIUM, "firefox": FIREFOX}[request.param]
    if not path and "CI" not in os.environ:
        pytest.skip(f"needs {request.param} on the PATH")
    if request.param == "firefox":
        return playwright.firefox.launch(channel="moz-firefox", executable_path=path)
    return playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def open_page(browser, server):
    problems, contexts = [], []

    def opened(**options):
        contexts.append(browser.new_context(**{"viewport": {"width": 1366, "height": 640}} | options))
        page = contexts[-1].new_page()
        # In Firefox, a screenshot adds a style of playwright's own, which the page rightly blocks.
        page.on("pageerror", lambda error: "blocked an inline style" in str(error) or problems.append(error))
        page.on("console", lambda message: "Content Security" in message.text and problems.append(message.text))
        page.on("request", lambda request: server.address in request.url or problems.append(request.url))
        page.goto(server.address)
        return page

    yield opened
    for context in contexts:
        context.close()
    remove_all(server.client)
    assert not problems


@pytest.fixture
def page(open_page):
    return open_page()


@pytest.fixture
def phone(open_page, browser):
    if browser.browser_type.name != "chromium":
        pytest.skip("only Chromium can stand in for a phone")
    return open_page(viewport={"width": 340, "height": 640}, has_touch=True, is_mobile=True, color_scheme="dark")


@pytest.fixture
def many(tmp_path):
    return [save(tmp_path / f"{number}.png", photo(24, 32, 5 * number, 90)) for number in range(6)]


@pytest.fixture
def slow(tmp_path):
    return save(tmp_path / "slow.jpg", np.tile(photo(100, 100, 0, 0), (20, 20, 1)))


@pytest.fixture
def cup(tmp_path):
    return save(tmp_path / "<b>cup.png", photo(48, 64, 60, 100))
