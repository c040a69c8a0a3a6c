"""Stamps as each version wrote them. Never regenerate them: every later release must understand them as they are."""

import shutil
from pathlib import Path

import pytest
from PIL import Image

STORED = Path(__file__).parent
INPUTS = {
    "input.png": "name=c56bd1c80159dd94 input=70d834376ebb8ebf",
    "input.jpg": "name=7c9ad0d0846a1827 input=652e2e773b9e73f9",
}


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    shutil.copytree(STORED / "v2", tmp_path, dirs_exist_ok=True)
    for name in ("input.png", "reference.png"):
        shutil.copy(STORED / "v1" / name, tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("call", "settings"),
    [
        ("upscale input.png", "19eae3040d05a8af"),
        ("upscale input.jpg -s 2", "8ea56312f796b5d3"),
        ("upscale input.jpg -m atd-tiny-x3 --tile 0 --strip", "58da3e73215390c8"),
        ("upscale input.png --outscale 1.5 --quality 80 --precision fp32", "43987d71bf78904c"),
        ("upscale input.png --ref reference.png", "94f70e60b9c2ae1b"),
        ("upscale input.png --ref reference.png --outscale 2", "91015a9c55f45204"),
        ("denoise input.png", "2a383ca80b7965dc"),
        ("dejpeg input.jpg", "480fd1cbe28f885f"),
    ],
)
def test_version_1_is_skipped_though_the_bundled_models_change_and_is_never_redone(cli, monkeypatch, call, settings):
    monkeypatch.setattr("redetail.batch.pipeline.locate", lambda name: STORED / "v1/run/model.safetensors")
    arguments, out = [*call.split(), "-o", "out.tif"], Path("out.tif")
    out.write_text(stamp := f"redetail stamp 1 {INPUTS[arguments[1]]} settings={settings}")
    assert cli(*arguments, "--json").json["skipped"] == 1
    cli(*arguments, "--tile", 32).refused(1, "earlier release", "--overwrite")
    assert out.read_text() == stamp


@pytest.mark.parametrize("output", ["output.jpg", "output.png", "output.ppm"])
def test_version_2_is_skipped_and_is_redone_for_a_retouched_input(cli, output):
    arguments = "upscale", "input.jpg", "-o", output, "-m", STORED / "v1/run/model.safetensors", "--precision", "fp32"
    assert cli(*arguments, "--json").json["skipped"] == 1
    Image.open("input.jpg").point(lambda level: level * 0.9).save("input.jpg", quality=100, subsampling=0)
    before = Path(output).read_bytes()
    assert "redone, since the input has changed" in cli(*arguments).err
    assert Path(output.replace(".", ".earlier-1.")).read_bytes() == before


@pytest.mark.parametrize(
    ("call", "settings"),
    [
        ("upscale input.png", "4619ca53997a2280"),
        ("upscale input.jpg -s 2 --outscale 3", "e17cb80db8c8b714"),
        ("upscale input.jpg -m atd-tiny-x2 --width 1cm", "d0b117155af0b858"),
        ("upscale input.png --ref reference.png", "7952e71976f512d8"),
        ("restore input.jpg --strength 0.5 --wrap", "d9400cde357aa091"),
        ("denoise input.png --strip", "5ca0ddf5ed802af8"),
        ("dejpeg input.jpg", "c32c67c7127ed4d0"),
    ],
)
def test_version_2_is_skipped_though_the_bundled_models_change(cli, monkeypatch, call, settings):
    monkeypatch.setattr("redetail.batch.pipeline.locate", lambda name: STORED / "v1/run/model.safetensors")
    arguments = [*call.split(), "-o", "out.tif"]
    Path("out.tif").write_text(f"redetail stamp 2 {INPUTS[arguments[1]]} settings={settings} place= shot= look=")
    assert cli(*arguments, "--json").json["skipped"] == 1
    cli(*arguments, "--tile", 32).refused(1, "--overwrite")


def test_version_2_is_kept_for_other_settings_since_it_does_not_say_what_it_needs(cli):
    before = Path("output.png").read_bytes()
    cli("upscale", "input.jpg", "-o", "output.png", "-m", STORED / "v1/run/model.safetensors", "--tile", 32)
    assert Path("output.earlier-1.png").read_bytes() == before


def test_version_3_says_what_it_needs_what_was_done_in_place_and_what_is_no_photo(cli):
    shutil.copytree(STORED / "v4/stamps", "v3")
    model = "-m", STORED / "v1/run/model.safetensors", "--precision", "fp32"
    assert cli("upscale", "input.jpg", "-o", "v3/output.png", *model, "--json").json["skipped"] == 1
    result = cli("upscale", "input.jpg", "-o", "v3/output.png", *model, "--tile", 32)
    assert "redone" in result.err and "kept" not in result.err
    statuses = [
        file["status"] for file in cli("upscale", "v3", "--in-place", "--dry-run", *model, "--json").json["files"]
    ]
    assert statuses == ["ignored", "skipped", "planned"]
