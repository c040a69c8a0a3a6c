import sys

import numpy as np
import pytest
import torch
from PIL import Image

import redetail
from tests.helpers import difference, photo, save
from tests.plain.peer import load_in_spandrel


@pytest.fixture
def compact(tmp_path):
    """A seeded ×2 network in the layout of Real-ESRGAN's small model."""
    tensors = {}
    for index, shape in enumerate([(8, 3), (8, 8), (8, 8), (12, 8)]):
        tensors[f"body.{2 * index}.weight"] = torch.randn(*shape, 3, 3) / 20
        tensors[f"body.{2 * index}.bias"] = torch.zeros(shape[0])
        if index < 3:
            tensors[f"body.{2 * index + 1}.weight"] = torch.full((8,), 0.2)
    torch.save({"params_ema": tensors}, tmp_path / "compact.pth")
    return tmp_path / "compact.pth"


def test_another_architecture_gets_our_files_tiles_and_scoring(cli, compact, tmp_path):
    try:
        peer = load_in_spandrel(compact)
    except ModuleNotFoundError:
        pytest.skip("spandrel is not installed")
    pixels = photo(40, 56)
    expected = 255 * peer(torch.tensor(pixels).permute(2, 0, 1)[None] / 255)[0].permute(1, 2, 0)
    assert difference(redetail.load(compact)(pixels, tile=32), expected).max() < 0.51

    source = save(tmp_path / "set/a.png", np.dstack([pixels, np.full((40, 56), 200, np.uint8)]))
    assert cli("upscale", source, "-m", compact, "-o", tmp_path / "a.png").status == 0
    assert difference(np.array(Image.open(tmp_path / "a.png"))[..., :3], expected).max() < 0.51
    assert cli("eval", source.parent, "-m", compact, "--json").json["protocol"] == "×2"
    cli("export", "-m", compact, "-o", tmp_path / "a.onnx").refused(2, "another architecture")


def test_without_the_extra_the_error_names_it(compact, monkeypatch):
    monkeypatch.setitem(sys.modules, "spandrel", None)
    with pytest.raises(redetail.UsageError, match=r"pip install '\.\[spandrel\]'"):
        redetail.load(compact)


def test_precision_and_a_warning_against_tiles_are_heeded(compact, monkeypatch):
    try:
        peer = load_in_spandrel(compact)
    except ModuleNotFoundError:
        pytest.skip("spandrel is not installed")
    pixels, lowered = photo(8, 300, left=0).repeat(2, 1), redetail.load(compact, "cpu", "bf16")
    assert 0 < difference(lowered(pixels), redetail.load(compact)(pixels)).max() < 4
    with pytest.raises(redetail.UsageError, match="not int16"):
        redetail.load(compact, "cpu", "int16")

    peer.tiling, widths = type(peer.tiling).DISCOURAGED, []
    monkeypatch.setattr("spandrel.ModelLoader.load_from_state_dict", lambda *_: peer)
    peer.model.register_forward_pre_hook(lambda _, inputs: widths.append(inputs[0].shape[3]))
    redetail.load(compact)(pixels)
    assert widths == [600]
