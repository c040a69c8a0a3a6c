"""The custom nodes, loaded and called as ComfyUI does it, beside stand-ins for the four calls that they make of it."""

import sys
from importlib.util import module_from_spec, spec_from_file_location
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import redetail
from tests.helpers import ROOT, decibels, difference, photo


class Cancelled(Exception):
    pass


@pytest.fixture
def comfy(monkeypatch, tmp_path, plain_x2):
    files, shown = {"mine.safetensors": str(plain_x2)}, []
    host = SimpleNamespace(shown=shown, hook=shown.append)

    def progress_bar(total):
        return SimpleNamespace(update_absolute=lambda value: host.hook(value / total))

    memory = SimpleNamespace(get_torch_device=lambda: torch.device("cpu"), free_memory=lambda size, device: [])
    folders = SimpleNamespace(get_filename_list=lambda _: list(files), get_full_path=lambda _, name: files.get(name))
    monkeypatch.setitem(sys.modules, "comfy", SimpleNamespace(model_management=memory))
    monkeypatch.setitem(sys.modules, "comfy.utils", SimpleNamespace(ProgressBar=progress_bar))
    monkeypatch.setitem(sys.modules, "folder_paths", folders)
    spec = spec_from_file_location("custom_node", ROOT / "comfyui-redetail" / "__init__.py")
    spec.loader.exec_module(module := module_from_spec(spec))

    def run(name, **given):
        node = module.NODE_CLASS_MAPPINGS[name]
        inputs = node.INPUT_TYPES()
        assert given.keys() <= {*inputs["required"], *inputs["optional"]}
        widgets = {key: entry for key, entry in inputs["required"].items() if entry[0] != "IMAGE"}
        defaults = {
            key: kind[0] if isinstance(kind, list) else rest[0]["default"] for key, (kind, *rest) in widgets.items()
        }
        assert given.get("model", defaults["model"]) in inputs["required"]["model"][0]
        with torch.inference_mode():
            (result,) = getattr(node(), node.FUNCTION)(**defaults | given)
        return result

    host.run = run
    return host


def batch(*pictures):
    return torch.tensor(np.stack(pictures)).float() / 255


@pytest.mark.parametrize(
    ("node", "model", "scale"),
    [
        ("RedetailEnlarge", "atd-general", 4),
        ("RedetailRestore", "atd-general", 1),
        ("RedetailDenoise", "atd-tiny-camera", 1),
    ],
)
def test_each_picture_of_a_batch_comes_out_as_it_does_in_python(comfy, node, model, scale):
    images = batch(photo(20, 28), photo(20, 28, left=40))
    results, loaded = comfy.run(node, image=images), redetail.load(model, "cpu", scale=scale)
    assert difference(results, [loaded(image.numpy()) for image in images]).max() < 1e-3
    assert comfy.shown == sorted(comfy.shown) and comfy.shown[-1] == 1


def test_a_users_model_takes_alpha_half_precision_and_overshoot(comfy):
    image = batch(np.dstack([photo(16, 20), np.full((16, 20), 255)])).bfloat16() * 1.3
    result = comfy.run("RedetailEnlarge", image=image, model="mine.safetensors", scale=2)
    assert result.shape == (1, 32, 40, 4) and result.dtype == torch.bfloat16 and result.max() == 1
    with pytest.raises(redetail.UsageError, match="×2"):
        comfy.run("RedetailEnlarge", image=image, model="mine.safetensors", scale=4)


@pytest.mark.parametrize(
    "side",
    [
        160,
        pytest.param(96, marks=[pytest.mark.slow, pytest.mark.xfail(reason="too few patches to tell it from a copy")]),
    ],
)
def test_a_batch_of_references_is_a_burst(comfy, side):
    clean = photo(side, side)
    frames = batch(*(clean + np.random.RandomState(seed).normal(0, 20, clean.shape) for seed in range(4)))
    alone, merged = (comfy.run("RedetailDenoise", image=frames[:1], **more) for more in ({}, {"reference": frames[1:]}))
    assert decibels(255 * merged[0], clean) > decibels(255 * alone[0], clean) + 1


def test_cancel_stops_the_work(comfy):
    def cancel(share):
        raise Cancelled

    comfy.hook = cancel
    with pytest.raises(Cancelled):
        comfy.run("RedetailEnlarge", image=batch(photo()), model="atd-fast")
