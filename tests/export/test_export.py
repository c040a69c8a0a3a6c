import json
import os
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import onnx
import pytest
import torch

import redetail
from redetail.networks.atd.presets import CVPR_ATD_LIGHT
from tests.helpers import CASES, ROOT, SMALL, conformance_case, photo, save, saved_model
from tests.plain.peer import load_in_spandrel

CHAINNER = os.environ.get("REDETAIL_CHAINNER_PYTHON")  # a Python with the onnx and onnxruntime that chaiNNer pins


def run_onnx(path, image):
    """The output, and what the runtime says of itself and the model. It is chaiNNer's, where that is at hand."""
    given, result = path.with_name("input.npy"), path.with_name("output.npy")
    np.save(given, image.numpy())
    command = [CHAINNER or sys.executable, ROOT / "tests/export/in_runtime.py", path, given, result]
    facts = json.loads(subprocess.check_output(command))
    return torch.from_numpy(np.load(result)), facts


@pytest.mark.slow
@pytest.mark.skipif(not CHAINNER, reason="set REDETAIL_CHAINNER_PYTHON, as .ci/run does")
@pytest.mark.parametrize(("name", "scale"), [("atd-general", 2), ("atd-fast", 4)])
def test_bundled_models_run_in_chainners_runtime(cli, tmp_path, name, scale):
    assert cli("export", "-m", name, "-s", scale, "-o", tmp_path / "model.onnx").status == 0
    image = torch.tensor(photo(37, 50)).permute(2, 0, 1)[None] / 255
    output, facts = run_onnx(tmp_path / "model.onnx", image)
    assert facts == {"versions": ["1.16.0", "1.17.1"], "shape_for_16": [3, 16 * scale, 16 * scale]}
    assert (output - redetail.load(name, "cpu", "fp32", scale=scale).network(image)).abs().mean() < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_every_conformance_case_matches_in_onnx_runtime(cli, shared, tmp_path, case):
    checkpoint, image, expected = conformance_case(shared, case)
    result = cli("export", "-m", checkpoint, "-o", tmp_path / "model.onnx")
    assert result.status == 0 and "checked" in result.err
    assert (run_onnx(tmp_path / "model.onnx", image)[0] - expected).abs().max() < 1e-4
    assert "TopK" not in {node.op_type for node in onnx.load(tmp_path / "model.onnx").graph.node}


@pytest.mark.slow
def test_fp16_and_no_path_of_this_machine(cli, tmp_path):
    path, image = saved_model(tmp_path / "model.safetensors", SMALL, stir=0.02), torch.rand(1, 3, 1, 35)
    assert cli("export", "-m", path, "-o", tmp_path / "model.onnx", "--precision", "fp16").status == 0
    output, _ = run_onnx(tmp_path / "model.onnx", image)
    assert (output - redetail.load(path, "cpu", "fp32").network(image)).abs().mean() < 5e-3
    model = onnx.load(tmp_path / "model.onnx")
    assert model.ir_version == 9 and onnx.TensorProto.FLOAT16 in {
        tensor.data_type for tensor in model.graph.initializer
    }
    assert bytes(ROOT) not in (tmp_path / "model.onnx").read_bytes()


@pytest.mark.slow
def test_a_file_that_fails_the_check_is_not_written(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("redetail.backends.onnx.WRAP_PENALTY", 0.0)
    path = saved_model(tmp_path / "model.safetensors", replace(SMALL, tdca=False, acmsa=False, cffn=False), stir=0.2)
    cli("export", "-m", path, "-o", tmp_path / "model.onnx").refused(1, "not written")
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(not find_spec("spandrel"), reason="run: pip install --no-deps spandrel einops")
@pytest.mark.parametrize(("suffix", "subtract_mean"), [(".pth", True), (".safetensors", False)])
def test_the_authors_layout_opens_in_spandrel(cli, tmp_path, monkeypatch, suffix, subtract_mean):
    config = replace(CVPR_ATD_LIGHT, depths=(2, 2), window=8, subtract_mean=subtract_mean)
    path, image = saved_model(tmp_path / "ours.safetensors", config, stir=0.02), torch.rand(1, 3, 16, 24)
    assert cli("export", "-m", path, "-o", tmp_path / f"theirs{suffix}").status == 0
    peer, sort = load_in_spandrel(tmp_path / f"theirs{suffix}"), torch.sort
    monkeypatch.setattr(torch, "sort", lambda *arguments, **options: sort(*arguments, **options | {"stable": True}))
    with torch.no_grad():
        assert (peer.model(image) - redetail.load(path, "cpu", "fp32").network(image)).abs().max() < 1e-4


def test_training_says_first_whether_the_result_will_open_in_spandrel(cli, tmp_path):
    save(tmp_path / "data/a.png", photo(64, 64))
    theirs = saved_model(tmp_path / "cvpr.safetensors", replace(CVPR_ATD_LIGHT, depths=(1,), window=4))
    for run, start in (("ours", "atd-tiny-x2"), ("theirs", theirs)):
        said = cli(
            "train", "smoke", "--data", tmp_path / "data", "-o", tmp_path / run, "--steps", 1, "--init", start
        ).err
        assert ("skip = True. `redetail export -o model.onnx`" in " ".join(said.split())) == (run == "ours")
        status = cli("export", "-m", tmp_path / run / "model.safetensors", "-o", tmp_path / f"{run}.pth").status
        assert status == (2 if run == "ours" else 0)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"skip": True}, "skip"),
        ({"group_size": 64}, "group_size = 64"),
        ({"acmsa": False}, "ablated"),
        ({"log_temperature": False}, "log_temperature"),
    ],
)
def test_what_the_layout_cannot_hold_is_refused(cli, tmp_path, change, reason):
    path = saved_model(tmp_path / "ours.safetensors", replace(CVPR_ATD_LIGHT, depths=(1,), **change))
    cli("export", "-m", path, "-o", tmp_path / "theirs.pth").refused(2, reason)
    cli("export", "-m", path, "-o", path, "--overwrite").refused(2, "it is an input")
    cli("export", "-m", "darts-tiny", "-o", tmp_path / "a.onnx").refused(2, "alignment")
    assert list(tmp_path.iterdir()) == [path]
