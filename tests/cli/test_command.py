import itertools
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import redetail
from redetail import errors
from redetail.cli import app, progress
from tests.helpers import difference, photo, save


def test_help_and_import_need_no_heavy_library():
    script = "import sys, redetail.cli as c; c.run(['upscale', '--help'])\n"
    script += "sys.exit(bool({'torch', 'numpy', 'pyvips'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script], stdout=subprocess.DEVNULL, check=False).returncode == 0


@pytest.mark.parametrize("name", [command.name for command in app.registered_commands])
def test_every_commands_help_has_an_example(cli, name):
    result = cli(name, "--help")
    assert result.status == 0 and f"Example: redetail {name} " in result.out


def test_version_and_completion(cli, monkeypatch):
    assert cli("--version").out == f"redetail {redetail.__version__}\n"
    for name, value in {"_REDETAIL_COMPLETE": "complete_bash", "COMP_WORDS": "redetail ups", "COMP_CWORD": "1"}.items():
        monkeypatch.setenv(name, value)
    completed = subprocess.run([sys.executable, "-m", "redetail"], capture_output=True, text=True, check=True)
    assert completed.stdout == "upscale\n"


def test_the_public_names():
    public = [
        "InputError",
        "Model",
        "Options",
        "Outcome",
        "RedetailError",
        "UsageError",
        "build_network",
        "load",
        "preview",
        "restore_file",
        "restore_folder",
        "save",
    ]
    assert [getattr(redetail, name).__name__ for name in redetail.__all__] == public


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("upscale -s 5", "×5"),
        ("upscale -s 2 -m atd-tiny-x4", "×4, not ×2"),
        ("upscale -s two", "--scale"),
        ("upscale -m atd-tiny-denoise", "keeps the size"),
        ("denoise -m atd-tiny-x4", "redetail upscale"),
        ("upscale --sharpen", "--sharpen"),
        ("upscale --tile 3", "at least 16"),
        ("upscale --device abacus", "abacus"),
        ("upscale --precision int8", "int8"),
        ("upscale --engine native --precision fp16", "native engine cannot run"),
        ("upscale --format heic", "does not write"),
        ("upscale --fast -m atd-tiny-x4", "not both"),
        ("denoise --fast", "--fast"),
        ("upscale --skip-larger", "needs --width"),
        ("upscale --paper 10x15", "10x15cm"),
        ("upscale --paper A4 --width 9", "only one"),
        ("upscale --alpha gloss", "transparency or data"),
        ("restore --dust-map", "needs --dust"),
        ("upscale --shard 4/4", "4/4"),
        ("upscale -o out.jxl", "does not write"),
        ("upscale --device meta", "meta"),
        ("upscale --outscale nan", "above 0"),
        ("upscale --suffix ../up", "slash"),
    ],
)
def test_a_wrong_call_gets_one_line_and_status_2(cli, tmp_path, arguments, cause):
    cli(*arguments.split(), save(tmp_path / "a.png", photo())).refused(2, cause)
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize("arguments", ["upscale a.png -s 5", "upscale a.png --sharpen", "eval absent"])
def test_a_wrong_call_prints_json_too(cli, arguments):
    result = cli(*arguments.split(), "--json")
    assert result.json == {"error": result.err.removeprefix("redetail: ").strip(), "status": result.status}


@pytest.mark.parametrize(
    ("call", "seconds", "hints"),
    [("restore", 16, 1), ("restore", 14, 0), ("restore --fast", 99, 0), ("denoise", 99, 0)],
)
def test_a_long_run_on_the_cpu_mentions_fast_once(cli, tmp_path, monkeypatch, call, seconds, hints):
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=itertools.count(0, seconds).__next__))
    result = cli(*call.split(), save(tmp_path / "a.png", photo(16, 96)), "--tile", 16, "--device", "cpu")
    assert result.status == 0 and result.err.count("--fast") == hints


def test_a_missing_extra_says_how_to_install_it(cli, monkeypatch, tmp_path):
    monkeypatch.setattr(errors, "find_spec", lambda name: None)
    cli("serve").refused(2, "pip install '.[web]'")
    cli("export", "-o", tmp_path / "a.onnx").refused(2, "pip install '.[onnx]'")
    cli("upscale", save(tmp_path / "a.png", photo()), "--ray", "auto").refused(2, "pip install '.[ray]'")


def test_strength_and_wrap_reach_the_picture_and_outdate_an_output(cli, tmp_path):
    pixels, source, out = photo(24, 24), tmp_path / "a.png", tmp_path / "out.png"
    save(source, pixels)
    model = redetail.load("atd-tiny-x2")
    for flags, options in {(): {}, ("--strength", 0.25): {"strength": 0.25}, ("--wrap",): {"wrap": True}}.items():
        assert cli("upscale", source, "-m", "atd-tiny-x2", "-o", out, *flags, "--json").json["done"] == 1
        assert np.array_equal(Image.open(out), model(pixels, **options))
    assert cli("denoise", source, "-o", tmp_path / "same.png", "--strength", 0).status == 0
    assert np.array_equal(Image.open(tmp_path / "same.png"), pixels)
    cli("dejpeg", source, "--strength", "nan").refused(2, "0..1")


def test_a_fine_jpeg_is_bounded_by_its_own_tables(cli, tmp_path):
    source = save(tmp_path / "a.jpg", photo(32, 32), quality=100, subsampling=0)
    cli("dejpeg", source, "-o", tmp_path / "out.png")
    assert difference(Image.open(tmp_path / "out.png"), Image.open(source)).mean() < 0.01


def test_a_preview_shows_each_choice_as_the_real_run_would_give_it(cli, plain_x2, tmp_path):
    pixels = photo(40, 230, left=20)
    source = save(tmp_path / "a.png", pixels)
    assert cli("preview", source, "-m", "atd-tiny-x2", "-m", plain_x2, "--at", "229,0").status == 0
    sheet = np.array(Image.open(tmp_path / "a_preview.png"))
    assert sheet.shape == (26 + 80, 3 * 390 - 6, 3) and sheet[:26, 390:774].min() < 100
    assert difference(sheet[26:, 780:], redetail.load(plain_x2)(pixels)[:, -384:]).max() <= 1
    assert np.array_equal(sheet, redetail.preview(source, models=["atd-tiny-x2", plain_x2], at=(229, 0)))
    cli("preview", source).refused(2, "--overwrite")
    cli("preview", source, "-o", source, "--overwrite").refused(2, "never replaced")
    cli("preview", source, "--overwrite", "--at", "500,0").refused(2, "outside")


def test_a_preview_of_a_folder_is_a_contact_sheet(cli, plain_x2, tmp_path):
    pixels = photo(40, 50)
    for name in ("a.png", "b.png", "trip/c.png", "trip/d.png"):
        save(tmp_path / "in" / name, pixels)
    (tmp_path / "in/broken.png").write_text("text")
    result = cli("preview", tmp_path / "in", "-m", plain_x2, "-o", tmp_path / "sheets")
    assert result.status == 1 and "broken.png: not an image" in result.err
    sheet = np.array(Image.open(tmp_path / "sheets/in_preview.png"))
    assert sheet.shape == (2 * 112 - 6, 9 * 198 - 6, 3)
    assert difference(sheet[138:, 396:496], redetail.load(plain_x2)(pixels)).max() <= 1


def test_triton_reports_no_leaks_on_the_way_out():
    pytest.importorskip("triton")
    script = "import triton; from redetail.cli import main; main()"
    assert not subprocess.run([sys.executable, "-c", script, "--version"], capture_output=True, check=True).stderr
