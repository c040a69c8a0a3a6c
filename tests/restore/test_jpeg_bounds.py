from functools import cache
from io import BytesIO

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

import redetail
from redetail.imaging.picture import Picture
from redetail.imaging.read import read_picture
from redetail.ops.pixels import to_tensor
from redetail.restore.guards.jpeg_bounds import JpegBounds, coarser_before
from redetail.restore.guards.step import Source
from redetail.restore.model import start
from tests.helpers import decibels, photo

load = cache(redetail.load)


def as_jpeg(pixels, **options):
    file = BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", **options)
    return np.array(ImageOps.exif_transpose(Image.open(file))), read_picture(file.getvalue()).jpeg


@settings(max_examples=16)
@given(st.sampled_from([5, 30, 60, 80, 90, 95, 98, 100]), st.sampled_from(["4:4:4", "4:2:0", "4:2:2"]), st.booleans())
def test_jpeg_repair_never_makes_a_picture_worse(quality, subsampling, colourful):
    truth = photo(64, 64)
    if colourful:
        truth = np.dstack([photo(64, 64, left=left)[..., 1] for left in (20, 110, 200)])
    pixels, tables = as_jpeg(truth, quality=quality, subsampling=subsampling)
    out = start(load("atd-tiny-dejpeg"), Picture(pixels, jpeg=tables)).result()
    assert decibels(out, truth) > decibels(pixels, truth) + (0.3 if quality <= 30 else -0.05)


def test_a_coarse_jpeg_that_was_cropped_and_saved_finely_is_still_repaired():
    truth = photo(130, 130, top=0, left=0)
    pixels, tables = as_jpeg(as_jpeg(truth, quality=20)[0][3:, 2:], quality=97)
    run = start(load("atd-tiny-dejpeg"), Picture(pixels, jpeg=tables))
    assert decibels(run.result(), truth[3:, 2:]) > decibels(pixels, truth[3:, 2:]) + 0.5 and "earlier" in run.notes[0]
    assert not coarser_before(*as_jpeg(truth, quality=20)) and not coarser_before(*as_jpeg(truth, quality=92))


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

    def bounded(result, image, tables, corner):
        return JpegBounds(Source(upright, tables)).after(result, image, corner)

    wanted = to_tensor(stored) + 0.03 * torch.randn(3, 37, 45)
    expected = turned(bounded(wanted, to_tensor(stored), stored_tables, (0, 0)))
    assert (expected - turned(wanted)).abs().mean() > 0.003
    assert torch.allclose(bounded(turned(wanted), to_tensor(upright), tables, (0, 0)), expected, atol=1e-5)
    part = bounded(turned(wanted)[:, 3:, 5:], to_tensor(upright)[:, 3:, 5:], tables, (3, 5))
    assert torch.allclose(part[:, 16:, 16:], expected[:, 19:, 21:], atol=1e-5)
