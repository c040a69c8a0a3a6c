"""Rules that every bundled model keeps."""

from functools import cache
from io import BytesIO

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

import redetail
from redetail.imaging.jpeg import read_tables
from redetail.ops.pixels import to_pixels, to_tensor
from redetail.ops.resize import resize
from redetail.restore.jpeg_bounds import bounded, was_coarser_before
from redetail.restore.model import start_run
from redetail.weights.catalogue import catalogue, default_model
from tests.helpers import difference, photo

BUNDLED = [name for name, entry in catalogue().items() if not entry.url]
COLOURS = st.tuples(*[st.integers(0, 255)] * 3)
load = cache(redetail.load)
every_model = pytest.mark.parametrize("name", BUNDLED)
pytestmark = pytest.mark.filterwarnings("ignore:.*did not help")
few = settings(max_examples=3)


def restored(name, pixels, **options):
    model = load(name)
    return model(pixels, ref=[photo(48, 48)] if model.task == "reference" else None, **options)


def decibels(found, truth, peak=255):
    return 10 * np.log10(peak**2 / max((difference(found, truth) ** 2).mean(), 1e-12))


def as_jpeg(pixels, **options):
    file = BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", **options)
    return np.array(ImageOps.exif_transpose(Image.open(file))), read_tables(BytesIO(file.getvalue()))


@every_model
@few
@given(colour=COLOURS, size=st.tuples(st.integers(1, 30), st.integers(1, 30)))
def test_flat_colour_stays_flat_to_its_border(name, colour, size):
    assert (restored(name, np.full((*size, 3), colour, np.uint8)) == colour).all()


@every_model
@few
@given(left=st.integers(0, 200), quality=st.integers(20, 100))
def test_grey_stays_grey_even_beside_colour(name, left, quality):
    pixels = as_jpeg(photo(24, 48, left=left)[..., [1, 1, 1]], quality=quality)[0]
    pixels[:, 40:] = (200, 30, 30)
    out = restored(name, pixels)
    assert np.ptp(out[:, : out.shape[1] // 2], axis=2).max() <= 1


@every_model
@few
@given(ground=COLOURS, box=COLOURS, corner=st.integers(3, 9))
def test_a_hard_edge_gets_no_rim(name, ground, box, corner):
    pixels = np.full((24, 24, 3), ground, np.uint8)
    pixels[corner:18, corner:20] = box
    out = restored(name, pixels)
    assert (np.minimum(ground, box) <= out).all() and (out <= np.maximum(ground, box)).all()


@every_model
def test_a_dark_deep_picture_is_treated_as_a_bright_one(name):
    bright = photo(24, 24) * np.uint16(150)
    dark = restored(name, bright // 128) * 128.0
    limit = 22 if load(name).task == "reference" else 32  # a reference is matched as it is, with no gain
    assert decibels(dark, restored(name, bright), 150 * 255) > limit


@pytest.mark.parametrize("noise", [0.0, 0.02, 0.06])
def test_denoising_a_dark_file_does_not_make_it_worse(noise):
    truth = np.array(Image.fromarray(photo(48, 48)).resize((96, 96), Image.Resampling.BICUBIC)) / 255 * 280
    noisy = (truth + np.random.default_rng(0).normal(0, 280 * noise, truth.shape)).round().clip(0).astype(np.uint16)
    out = restored(default_model("denoise"), noisy)
    assert decibels(out, truth, 280) > min(40, decibels(noisy, truth, 280))


@every_model
def test_strength_0_keeps_the_grain(name):
    pixels = np.random.default_rng(0).normal(128, 4, (32, 32, 1)).round().astype(np.uint8).repeat(3, 2)
    none, half, full = (restored(name, pixels, strength=strength) for strength in (0, 0.5, 1))
    bicubic = to_pixels(resize(to_tensor(pixels), *none.shape[:2]))
    assert none.std() > 0.9 * bicubic.std() and difference(half, none / 2 + full / 2).max() <= 1
    assert load(name).scale > 1 or np.array_equal(none, pixels)


def test_a_strength_out_of_range_is_refused():
    with pytest.raises(redetail.UsageError, match=r"0\.\.1"):
        restored("atd-tiny-x2", photo(), strength=1.5)


@pytest.mark.parametrize("tile", [0, 16])
def test_wrapped_edges_give_what_the_middle_of_a_repeated_pattern_gets(plain_x2, tile):
    model, pixels = load(plain_x2), photo(9, 40)
    middle = model(np.tile(pixels, (3, 3, 1)))[18:36, 80:160]
    assert difference(model(pixels, wrap=True, tile=tile), middle).max() <= 1 < difference(model(pixels), middle).max()


@settings(max_examples=16)
@given(st.sampled_from([5, 30, 60, 80, 90, 95, 98, 100]), st.sampled_from(["4:4:4", "4:2:0", "4:2:2"]), st.booleans())
def test_jpeg_repair_never_makes_a_picture_worse(quality, subsampling, colourful):
    truth = photo(64, 64)
    if colourful:
        truth = np.dstack([photo(64, 64, left=left)[..., 1] for left in (20, 110, 200)])
    pixels, tables = as_jpeg(truth, quality=quality, subsampling=subsampling)
    out = start_run(load("atd-tiny-dejpeg"), pixels, jpeg=tables).whole()
    assert decibels(out, truth) > decibels(pixels, truth) + (0.3 if quality <= 30 else -0.05)


def test_a_coarse_jpeg_that_was_cropped_and_saved_finely_is_still_repaired():
    truth = photo(130, 130, top=0, left=0)
    pixels, tables = as_jpeg(as_jpeg(truth, quality=20)[0][3:, 2:], quality=97)
    run = start_run(load("atd-tiny-dejpeg"), pixels, jpeg=tables)
    assert decibels(run.whole(), truth[3:, 2:]) > decibels(pixels, truth[3:, 2:]) + 0.5 and "earlier" in run.notes[0]
    assert not was_coarser_before(*as_jpeg(truth, quality=20)) and not was_coarser_before(*as_jpeg(truth, quality=92))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_the_bounds_turn_with_the_picture(orientation):
    """The same change is limited alike before and after the turn, in any tile."""
    exif = Image.Exif()
    exif[0x0112] = orientation
    options = {"subsampling": "4:2:2", "qtables": [[3 + i for i in range(64)]] * 2}
    stored, stored_tables = as_jpeg(photo(37, 45), **options)
    upright, tables = as_jpeg(photo(37, 45), exif=exif, **options)

    def turned(image):
        planes = [Image.fromarray(plane.numpy()) for plane in image]
        for plane in planes:
            plane.getexif()[0x0112] = orientation
        return torch.tensor(np.stack([ImageOps.exif_transpose(plane) for plane in planes]))

    wanted = to_tensor(stored) + 0.03 * torch.randn(3, 37, 45)
    expected = turned(bounded(wanted, to_tensor(stored), stored_tables, (0, 0)))
    assert (expected - turned(wanted)).abs().mean() > 0.003
    assert torch.allclose(bounded(turned(wanted), to_tensor(upright), tables, (0, 0)), expected, atol=1e-5)
    part = bounded(turned(wanted)[:, 3:, 5:], to_tensor(upright)[:, 3:, 5:], tables, (3, 5))
    assert torch.allclose(part[:, 16:, 16:], expected[:, 19:, 21:], atol=1e-5)
