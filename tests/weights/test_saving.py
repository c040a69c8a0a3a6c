import numpy as np
import pytest
import torch

import redetail
from redetail.networks import build
from tests.helpers import SMALL, SMALL_UNET, photo, save, stirred


@pytest.mark.parametrize("config", [SMALL, SMALL_UNET])
@pytest.mark.parametrize("compiled", [False, True])
def test_a_built_network_comes_back(cli, tmp_path, config, compiled):
    network, image, path = stirred(build(config), 0.01).eval(), torch.rand(1, 3, 9, 12), tmp_path / "new/a.safetensors"
    redetail.save(torch.compile(network, backend="eager") if compiled else network, str(path))
    assert torch.allclose(redetail.load(path, "cpu", "fp32", "torch").network(image), network(image), atol=1e-4)
    assert cli("upscale" if config.scale > 1 else "restore", save(tmp_path / "a.png", photo()), "-m", path).status == 0


@pytest.mark.parametrize("scale", [1, 2])
def test_a_loaded_model_keeps_its_head_and_its_card(tmp_path, scale):
    model = redetail.load(scale=scale)
    redetail.save(model, tmp_path / "a.safetensors")
    again = redetail.load(tmp_path / "a.safetensors")
    assert (again.task, again.card.companions) == (model.task, model.card.companions)
    assert np.array_equal(again(photo()), model(photo()))


def test_what_would_not_open_is_not_written(tmp_path):
    changed = build(SMALL)
    changed.first = torch.nn.Sequential(changed.first)
    for network, cause in ((changed, "first.weight"), (torch.nn.Conv2d(3, 3, 3), "only an ATD")):
        with pytest.raises(redetail.UsageError, match=cause):
            redetail.save(network, tmp_path / "a.safetensors")
    assert not list(tmp_path.iterdir())
