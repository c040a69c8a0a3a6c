from dataclasses import replace
from importlib.util import find_spec

import onnx
import onnxruntime
import pytest
import torch

import redetail
from redetail.networks.atd.presets import CVPR_ATD_LIGHT
from tests.helpers import CASES, ROOT, SMALL, conformance_case, photo, save, saved_model
from tests.plain.peer import load_in_spandrel


def run_onnx(path, image):
    return torch.from_numpy(onnxruntime.InferenceSession(path).run(None, {"input": image.numpy()})[0])


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_every_conformance_case_matches_in_onnx_runtime(cli, shared, tmp_path, case):
    checkpoint, image, expected = conformance_case(shared, case)
    result = cli("export", "-m", checkpoint, "-o", tmp_path / "model.onnx")
    assert result.status == 0 and "checked" in result.err
    assert (run_onnx(tmp_path / "model.onnx", image) - expected).abs().max() < 1e-4
    assert "TopK" not in {node.op_type for node in onnx.load(tmp_path / "model.onnx").graph.node}


@pytest.mark.parametrize(
    ("config", "precision"),
    [(SMALL, "fp16"), (replace(SMALL, scale=1, stem=2, depths=(1,)), "fp32")],
)
@pytest.mark.slow
def test_our_own_settings_and_fp16(cli, tmp_path, config, precision):
    path, image = saved_model(tmp_path / "model.safetensors", config, stir=0.02), torch.rand(1, 3, 1, 35)
    assert cli("export", "-m", path, "-o", tmp_path / "model.onnx", "--precision", precision).status == 0
    assert (
        run_onnx(tmp_path / "model.onnx", image) - redetail.load(path, "cpu", "fp32").network(image)
    ).abs().mean() < 5e-3
    types = {tensor.data_type for tensor in onnx.load(tmp_path / "model.onnx").graph.initializer}
    assert (onnx.TensorProto.FLOAT16 in types) == (precision == "fp16")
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
