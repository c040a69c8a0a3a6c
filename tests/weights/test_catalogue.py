import hashlib
import shutil
import threading
from dataclasses import replace
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import huggingface_hub.constants
import numpy as np
import pytest

import redetail
from redetail.migrations.weights import SUCCESSORS
from redetail.networks import build
from redetail.train.recipes import BUILT_IN
from redetail.weights.card import Card, Companions
from redetail.weights.catalogue import catalogue
from redetail.weights.format import write_weights
from redetail.weights.locate import locate
from redetail.weights.reading import read_checkpoint
from tests.helpers import SAMPLE, SMALL, photo

BUNDLED = [name for name, entry in catalogue().items() if not entry.url]


@pytest.fixture
def server(plain_x2, tmp_path, monkeypatch):
    """Serves one model at any path that ends in .safetensors, as GitHub and the hub would."""
    content = plain_x2.read_bytes()

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200 if self.path.endswith(".safetensors") else 404)
            self.send_header("X-Error-Code", self.path.rpartition("/")[2])
            for name, value in {"Content-Length": len(content), "ETag": '"1"', "X-Repo-Commit": "a" * 40}.items():
                self.send_header(name, value)
            self.end_headers()

        def do_GET(self):
            self.server.requests.append(self.path)
            self.do_HEAD()
            self.wfile.write(content)

        def log_message(self, *_):
            pass

    monkeypatch.setenv("REDETAIL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        running.requests, running.address = [], f"http://127.0.0.1:{running.server_port}"
        url, digest = f"{running.address}/m.safetensors", hashlib.sha256(content).hexdigest()
        running.entry = replace(catalogue()["4xNomos2_hq_atd"], name="served", url=url, sha256=digest)
        threading.Thread(target=running.serve_forever, args=(0.01,)).start()
        yield running
        running.shutdown()


def test_a_download_shows_progress_and_is_cached(server, monkeypatch, capsys):
    monkeypatch.setitem(catalogue(), "served", server.entry)
    assert [redetail.load("served").scale for _ in range(2)] == [2, 2]
    assert len(server.requests) == 1
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize(("change", "cause"), [("sha256", "SHA-256"), ("url", "404")])
def test_a_bad_download_leaves_nothing(server, monkeypatch, tmp_path, change, cause):
    monkeypatch.setitem(
        catalogue(), "served", replace(server.entry, **{change: getattr(server.entry, change)[:-1] + "x"})
    )
    with pytest.raises(redetail.UsageError, match=cause):
        redetail.load("served")
    assert not list((tmp_path / "cache").iterdir())


def test_a_file_on_drive_is_fetched_by_hand(server, monkeypatch, tmp_path, plain_x2):
    name = "003_ATD_SRx4_finetune"
    with pytest.raises(redetail.UsageError, match=rf"in a browser and save it as .*{name}\.pth"):
        redetail.load(name)
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache" / f"{name}.pth").write_bytes(plain_x2.read_bytes())
    with pytest.raises(redetail.UsageError, match="SHA-256"):
        redetail.load(name)
    monkeypatch.setitem(catalogue(), name, replace(catalogue()[name], sha256=server.entry.sha256))
    assert redetail.load(name).scale == 2


@pytest.fixture
def hub(server, tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_TELEMETRY", True)
    download = partial(huggingface_hub.hf_hub_download, endpoint=server.address, cache_dir=tmp_path, token=False)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return server


@pytest.mark.parametrize(
    ("address", "request_path"),
    [
        ("repo/folder/m.safetensors", "main/folder/m.safetensors"),
        ("repo@v1.0/m.safetensors", "v1.0/m.safetensors"),
        ("repo/m.safetensors@v1.0", "v1.0/m.safetensors"),
        ("repo@refs/pr/3/m@2x.safetensors", "refs/pr/3/m@2x.safetensors"),
    ],
)
def test_the_hub(hub, address, request_path):
    assert redetail.load(f"hf://owner/{address}").scale == 2
    assert f"/owner/repo/resolve/{request_path}" in map(unquote, hub.requests)


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("GatedRepo", "gated"),
        ("RepoNotFound", "no such repository"),
        ("RevisionNotFound", "no such revision"),
        ("EntryNotFound", "no such file"),
        ("Offline", "offline.*HF_HUB_OFFLINE"),
    ],
)
def test_the_hubs_errors_keep_their_cause(hub, monkeypatch, code, cause):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", code == "Offline")
    with pytest.raises(redetail.UsageError, match=cause):
        redetail.load(f"hf://owner/repo/{code}")


@pytest.mark.parametrize(
    ("name", "hint"), [("atd-tiny-4x", "did you mean 'atd-tiny-x4'"), ("hf://owner/repo", "hf://owner/repo/file")]
)
def test_a_wrong_name_gets_a_hint(name, hint):
    with pytest.raises(redetail.UsageError, match=hint):
        redetail.load(name)


def test_models_lists_both_kinds(cli):
    listed = {entry["name"]: entry["bundled"] for entry in cli("models", "--json").json}
    assert listed["atd-tiny-x4"] and not listed["4xNomos8k_atd_jpg"]
    table = cli("models").out
    assert all(name in table for name in listed)


@pytest.mark.parametrize("name", SUCCESSORS)
def test_an_old_name_gets_one_line_with_its_successor(cli, name):
    assert name not in catalogue() and SUCCESSORS[name] in BUNDLED
    cli("upscale", SAMPLE, "-m", name, "--dry-run").refused(2, name, SUCCESSORS[name])


def test_a_copy_under_another_name_gets_the_same_companions(tmp_path):
    pixels = np.dstack([photo(), 255 * (photo()[..., 0] > 150).astype(np.uint8)])
    copy = shutil.copy(locate("atd-general"), tmp_path / "mine.safetensors")
    original, copied, clean = (redetail.load(name, scale=2)(pixels) for name in ("atd-general", copy, "atd-tiny-x2"))
    assert np.array_equal(copied, original) and np.array_equal(copied[..., 3], clean[..., 3])


@pytest.mark.parametrize("name", ["4xNomos2_hq_atd", "hf://owner/repo/file", "../model.safetensors"])
def test_a_card_may_name_only_bundled_companions(tmp_path, name):
    write_weights(path := tmp_path / "a.safetensors", build(SMALL), Card("upscale", companions=Companions((name,))))
    with pytest.raises(redetail.UsageError, match="not bundled"):
        redetail.load(path)(np.zeros((4, 4, 4), np.uint8))


@pytest.mark.parametrize("name", BUNDLED)
def test_every_bundled_model_keeps_the_contract(name):
    entry, model, pixels = catalogue()[name], redetail.load(name), photo()
    assert entry.size < 4e6
    assert entry.card.licence == "CC BY-SA 4.0" and "CID22" in entry.card.data and entry.card.scores
    assert BUILT_IN[name].network == read_checkpoint(locate(name)).network.config
    references = [photo(100, 100)] if model.task == "reference" else None
    out = model(pixels, references)
    assert out.shape == (24 * model.scale, 32 * model.scale, 3)
    assert np.abs(out.mean((0, 1)) - pixels.mean((0, 1))).max() < 2
    assert np.array_equal(out, model(pixels, references))
