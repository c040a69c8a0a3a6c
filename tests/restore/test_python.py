"""`model(x)` on what programs hold."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import Image

import redetail
from tests.helpers import deep, difference, load_with_vips, photo


@pytest.fixture(scope="module")
def model():
    return redetail.load(scale=2, fast=True)


def test_the_defaults_are_those_of_the_command(model):
    assert (redetail.load().name, model.name) == ("atd-general", "atd-fast")
    with pytest.raises(redetail.UsageError, match="fast"):
        redetail.load("atd-tiny-x2", fast=True)


@pytest.mark.parametrize(
    ("mode", "back"), [("RGB", "RGB"), ("L", "L"), ("RGBA", "RGBA"), ("P", "RGB"), ("PA", "RGBA"), ("1", "L")]
)
def test_a_pil_image_comes_back_as_one_with_its_true_colours(model, mode, back):
    image = Image.fromarray(photo()).convert("P").convert(mode)
    result = model(image)
    assert result.mode == back and np.array_equal(result, model(np.array(image.convert(back))))


@pytest.mark.parametrize(("dtype", "white"), [(torch.uint8, 255), (torch.float32, 1), (torch.bfloat16, 1)])
def test_a_tensor_or_a_batch_comes_back_as_one(model, dtype, white):
    photos = np.stack([photo(), photo(top=50)])
    batch = (torch.from_numpy(photos).permute(0, 3, 1, 2) / (255 / white)).to(dtype)
    result = model(batch)
    assert (result.shape, result.dtype) == ((2, 3, 48, 64), dtype) and torch.equal(model(batch[1]), result[1])
    assert difference(result[1].permute(1, 2, 0).float() * 255 / white, model(photos[1])).mean() < 1


@pytest.mark.parametrize("kind", [Image.fromarray, lambda pixels: torch.from_numpy(pixels).permute(2, 0, 1)])
def test_a_reference_may_be_of_any_kind(model, kind):
    with pytest.warns(UserWarning, match="reference 1 "):
        assert np.array_equal(model(photo(), kind(photo())), model(photo()))


@pytest.mark.parametrize("white", [4, 255])
def test_floats_over_1_are_treated_as_a_file_is(model, tmp_path, white):
    pixels = (photo() / 255).astype(np.float32) ** 3 * white
    deep(pixels).copy(interpretation="srgb").tiffsave(str(path := tmp_path / "a.tif"))
    output = redetail.restore_file(path, tmp_path / "b.tif", redetail.Options(fast=True, scale=2)).output
    assert np.allclose(model(pixels), load_with_vips(output).numpy(), atol=1e-4 * white)


def test_progress_reaches_1_and_can_stop_the_work(model):
    model(torch.rand(2, 3, 16, 80), tile=32, on_progress=(shares := []).append)
    assert shares == pytest.approx([0.25, 0.5, 0.75, 1])
    with pytest.raises(ZeroDivisionError):
        model(photo(), on_progress=lambda share: share / 0)


def test_it_loads_and_runs_in_inference_mode(model):
    with torch.inference_mode():
        inside = redetail.load(scale=2, fast=True)
        assert np.array_equal(inside(photo()), model(photo()))
    assert np.array_equal(inside(photo()), model(photo()))


@pytest.mark.parametrize("engine", ["auto", "torch"])
def test_threads_may_share_a_model(engine):
    """From its first use on, so that they race for its packed weights and for its companion too."""
    photos = [photo(24 + 3 * index, 40 - index) for index in range(8)]
    photos[::2] = [np.dstack([pixels, pixels[..., 0]]) for pixels in photos[::2]]
    model = redetail.load(scale=2, fast=True, engine=engine)
    torch.set_default_dtype(torch.float64)
    try:
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(model, photos))
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    assert all(np.array_equal(result, model(pixels)) for result, pixels in zip(results, photos, strict=True))
