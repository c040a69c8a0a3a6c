import os
import re
import shutil
import signal
import subprocess

import httpx
import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect, sync_playwright

from redetail import Options
from redetail.web.app import open_app
from tests.helpers import COMMAND, photo, save

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
QUIET = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]  # fmt: skip


@pytest.fixture
def client(tmp_path, monkeypatch):
    (tmp_path / "server").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "server"))
    with open_app(Options()) as app, TestClient(app, base_url="http://127.0.0.1:8765") as running:
        yield running
    assert not list((tmp_path / "server").glob("redetail-*"))


class Server:
    """The real command."""

    def __init__(self, folder):
        self.folder, self.port = folder, "0"

    def start(self, *flags):
        self.process = subprocess.Popen(
            [*COMMAND, "serve", "--port", self.port, *flags],
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"TMPDIR": str(self.folder)},
        )
        found = next(filter(None, (re.search(r"http://127\.0\.0\.1:(\d+)/", line) for line in self.process.stderr)))
        self.address, self.port = found[0], found[1]

    def stop(self, how=signal.SIGINT):
        self.process.send_signal(how)
        return self.process.communicate()[1]


@pytest.fixture(scope="session")
def server(tmp_path_factory, plain_x2):
    running = Server(tmp_path_factory.mktemp("server"))
    running.start("-m", plain_x2)
    yield running
    assert "Traceback" not in running.stop(signal.SIGTERM)
    assert not list(running.folder.glob("redetail-*"))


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
    with httpx.Client(base_url=server.address, trust_env=False) as client:
        ids = [photo["id"] for photo in client.get("api/photos").json()["photos"]]
        client.post("api/photos/remove", json={"ids": ids}).raise_for_status()
    assert not problems


@pytest.fixture
def page(open_page):
    return open_page()


@pytest.fixture
def cup(tmp_path):
    return save(tmp_path / "<b>cup.png", photo(48, 64, 60, 100))
