from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import redetail
from redetail.backends import backend_of
from redetail.backends.pytorch import TorchBackend
from redetail.imaging.picture import Picture
from redetail.ops.pixels import peak, to_tensor
from redetail.restore.model import start
from redetail.restore.tiles import Tiling, run_tiled
from redetail.weights.locate import locate
from redetail.weights.reading import read_checkpoint
from tests.helpers import SMALL, difference, photo, saved_model

load = cache(redetail.load)


@pytest.fixture(scope="module")
def plain(plain_x2):
    return redetail.load(plain_x2)


@settings(max_examples=40)
@given(
    st.tuples(st.integers(1, 70), st.integers(1, 70)),
    st.sampled_from([(), (1,), (2,), (3,), (4,)]),
    st.sampled_from([np.uint8, np.uint16, np.float16, np.float32, np.float64]),
    st.sampled_from([None, 16, 17, 32, 50]),
)
def test_any_size_depth_channels_and_tile(plain, size, channels, dtype, tile):
    pixels = ((0.1 + 0.8 * torch.rand(*size, *channels)).numpy() * peak(dtype)).astype(dtype)[::-1]
    kept, out = pixels.copy(), plain(pixels, tile=tile)
    assert (out.shape, out.dtype) == ((2 * size[0], 2 * size[1], *channels), dtype)
    assert np.array_equal(pixels, kept)
    assert difference(out, plain(pixels, tile=0)).max() <= max(1e-3, peak(dtype) > 1)
    assert abs(out.mean(dtype=float) - pixels.mean(dtype=float)) < 0.01 * peak(dtype)


@given(st.integers(1, 5000), st.integers(16, 600), st.sampled_from([8, 16]))
def test_tiles_start_on_the_grid_and_all_but_the_last_are_alike(length, size, margin):
    spans = Tiling(size, margin, margin // 2).spans(length, slice(0, length))
    *others, last = sides = [span.seen.stop - span.seen.start for span in spans]
    assert [row for span in spans for row in range(length)[span.finished]] == list(range(length))
    assert all(span.seen.start % 16 == 0 for span in spans)
    assert len(set(others)) <= 1 and last <= sides[0] <= size + 2 * margin


def test_tiles_that_disagree_are_blended_gradually():
    def run(rows, columns):
        return torch.full(
            (1, rows.stop - rows.start, columns.stop - columns.start), float(rows.start + columns.start > 0)
        )

    out = torch.cat(list(run_tiled(run, 96, 96, 1, Tiling(32))), 1)[0]
    assert (out[0, 0], out[-1, -1]) == (0, 1)
    assert max(out.diff(dim=0).abs().max(), out.diff(dim=1).abs().max()) <= 1 / 16 + 1e-6


@pytest.mark.parametrize("size", [(1, 1), (7, 300), (37, 53), (3, 385)])
def test_odd_sizes_with_the_bundled_model(size):
    assert redetail.load()(np.zeros((*size, 3), np.uint8)).shape == (4 * size[0], 4 * size[1], 3)


@pytest.mark.parametrize("name", ["atd-tiny-x4", "atd-tiny-denoise"])
def test_a_gradient_shows_no_seam_and_no_shift(name):
    model = redetail.load(name)
    ramp = np.linspace(0.3, 0.6, 160, dtype=np.float32)[None, :, None].repeat(48, 0).repeat(3, 2)
    tiled, whole = model(ramp, tile=48) * 255, model(ramp, tile=0) * 255
    assert difference(tiled, whole).max() < 1  # under one grey level, so rounding can hide it
    assert abs(tiled.mean() - ramp.mean() * 255) < 0.5


def test_a_grey_model_treats_colour_channel_by_channel_and_says_so(tmp_path):
    model = redetail.load(saved_model(tmp_path / "grey.safetensors", replace(SMALL, channels=1), stir=0.01))
    with pytest.warns(UserWarning, match="one by one"):
        out = model(photo())
    assert np.array_equal(out[..., 2], model(photo()[..., 2]))


def test_an_overflow_is_redone_in_fp32(tmp_path):
    path = saved_model(tmp_path / "model.safetensors", SMALL, stir=0.01)
    half, full = (redetail.load(path, "cpu", precision, "torch") for precision in ("fp16", "fp32"))
    with torch.no_grad():
        for model in (half, full):
            model.network.blocks[0].layers[0].ffn.fc1.bias += 1e5
    with pytest.warns(UserWarning, match="redone in fp32"):
        assert np.array_equal(half(photo()), full(photo()))
    assert backend_of(half.network).dtype == torch.float16
    full.network.first.bias.data += torch.inf
    with pytest.raises(redetail.InputError, match="not finite"):
        full(photo())


def test_a_gpu_would_get_tiles_in_batches_and_then_one_at_a_time(tmp_path, monkeypatch):
    model, pixels = (
        redetail.load(saved_model(tmp_path / "m.safetensors", SMALL, 0.01), engine="torch"),
        photo(20, 208, left=0),
    )
    expected, batches, room = model(pixels, tile=32), [], 9

    def count(_, inputs):
        batches.append(len(inputs[0]))
        if batches[-1] > room:
            raise torch.OutOfMemoryError("CUDA out of memory")

    model.network.register_forward_pre_hook(count)
    monkeypatch.setattr("redetail.restore.restoration.backend_of", lambda _: TorchBackend(batch_pixels=3 * 20 * 48))
    assert difference(model(pixels, tile=32), expected).max() <= 1 and batches == [3, 3]
    room = 1
    assert np.array_equal(model(pixels, tile=32), expected)


def test_tiles_shrink_when_memory_runs_out(plain_x2):
    model, pixels = redetail.load(plain_x2), photo(130, 150)
    expected, room = model(pixels), 100

    def limit(_, inputs):
        if max(inputs[0].shape) > room:
            raise torch.OutOfMemoryError("CUDA out of memory")

    model.network.register_forward_pre_hook(limit)
    with pytest.warns(UserWarning, match="smaller"):
        assert difference(model(pixels), expected).max() <= 1
    room = 4
    with pytest.raises(redetail.InputError, match="memory ran out"):
        model(pixels)


@pytest.mark.parametrize(
    ("pixels", "cause"),
    [
        (np.zeros((3, 8, 8), np.uint8), "HWC"),
        (np.zeros((0, 8)), "HWC"),
        (np.zeros((8, 8), int), "uint8"),
        (np.full((8, 8), np.nan), "finite"),
    ],
)
def test_wrong_arrays_are_refused(plain, pixels, cause):
    with pytest.raises(redetail.UsageError, match=cause):
        plain(pixels)


def test_the_torch_engine_gives_an_ordinary_module():
    network = redetail.load(engine="torch").network
    network(torch.rand(1, 3, 9, 9)).mean().backward()
    assert all(parameter.grad is not None for parameter in network.parameters())


@settings(max_examples=8)
@given(st.integers(0, 89), st.integers(0, 119), st.integers(1, 60), st.sampled_from([32, 48]))
def test_a_part_has_the_pixels_that_the_whole_has_there(top, left, side, tile):
    """The picture has a dark half, which alone would be brightened."""
    pixels, part = photo(90, 120, 50, 50), (slice(top, min(90, top + side)), slice(left, min(120, left + side)))
    pixels[:, :60] //= 12
    restoration = start(load("atd-fast", scale=2), Picture(pixels), tile)
    enlarged = tuple(slice(2 * own.start, 2 * own.stop) for own in part)
    assert np.array_equal(restoration.result(part), whole_at(tile)[enlarged])


@cache
def whole_at(tile):
    pixels = photo(90, 120, 50, 50)
    pixels[:, :60] //= 12
    return load("atd-fast", scale=2)(pixels, tile=tile)


@pytest.mark.parametrize("scale", [1, 2, 3, 4])
def test_a_model_with_several_heads_works_at_each_scale_as_in_training(scale):
    model, whole = (
        redetail.load("atd-general", "cpu", "fp32", scale=scale),
        read_checkpoint(locate("atd-general")).network,
    )
    image = to_tensor(photo())[None]
    assert (model.scale, model.task) == (scale, "upscale" if scale > 1 else "restore")
    assert torch.allclose(model.network(image), whole(image, scale), atol=2e-3)
    with pytest.raises(redetail.UsageError, match="no ×5"):
        redetail.load("atd-general", scale=5)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_the_callers_default_type_and_a_lowered_network_change_little(precision):
    load = partial(redetail.load, "atd-general", "cpu", scale=2, precision=precision)
    model, pixels = load(), photo(40, 48)
    expected = model(pixels, strength=0.5, tile=32)
    torch.set_default_dtype(torch.float64)
    try:
        assert np.array_equal(load()(pixels, strength=0.5, tile=32), expected)
    finally:
        torch.set_default_dtype(torch.float32)
    model.network.to(torch.bfloat16)
    assert difference(model(pixels, strength=0.5, tile=32), expected).mean() < 1
