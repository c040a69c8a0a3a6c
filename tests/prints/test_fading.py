import numpy as np
import pytest
from numpy.random import RandomState
from PIL import Image, ImageDraw

from benchmarks.old_prints import dusty, unfaded
from redetail.prints.fading import Curves
from tests.helpers import SAMPLE, decibels, difference

HEALTHY = np.array(Image.open(SAMPLE).reduce(2))
LUMA = np.array(Image.fromarray(HEALTHY).convert("L"))[..., None]


def faded(pixels, black=(70, 45, 30), white=(235, 205, 170), gamma=(0.85, 1, 1.15)):
    return (np.array(black) + np.subtract(white, black) * (pixels / 255) ** np.array(gamma)).round().astype(np.uint8)


FADED = faded(HEALTHY)


def test_a_faded_print_gains_6_db():
    assert decibels(unfaded(FADED), HEALTHY) > decibels(FADED, HEALTHY) + 6


def test_black_white_and_the_greys_between_come_back():
    colours = RandomState(0).randint(20, 235, (6, 8, 3))
    colours[:2] = np.linspace(0, 255, 16).reshape(2, 8, 1)
    greys = unfaded(faded(colours.repeat(20, 0).repeat(20, 1)))[10:40:20, 10::20].reshape(16, 3)
    assert greys[0].max() < 16 and greys[-1].min() > 239
    assert np.ptp(greys, axis=1).max() < 12


def test_a_healthy_photo_hardly_changes():
    assert difference(unfaded(HEALTHY), HEALTHY).mean() < 1


def test_the_correction_sets_in_without_a_jump():
    results = [unfaded(faded(HEALTHY[::2, ::2], [black] * 3, [255 - black] * 3, 1)) for black in range(0, 60, 3)]
    assert np.abs(np.diff(np.array(results, float), axis=0)).mean((1, 2, 3)).max() < 5


def on_a_scanner(ground, margin=0, tilt=0, oval=False):
    picture = Image.fromarray(FADED).convert("RGBA")
    if margin:
        paper = Image.new("RGBA", (picture.width + 2 * margin, picture.height + 4 * margin), (246, 240, 222))
        paper.paste(picture, (margin, margin))
        ImageDraw.Draw(picture := paper).text((30, paper.height - 2 * margin), "Summer 1962", "black")
    if oval:
        picture.putalpha(Image.radial_gradient("L").point(lambda level: 255 * (level < 180)).resize(picture.size))
    scan, picture = Image.new("RGB", (330, 300), ground), picture.rotate(tilt, Image.Resampling.BILINEAR, expand=True)
    scan.paste(picture, (0, 0) if margin and not tilt else (20, 20), picture)
    return (np.array(scan) + RandomState(0).normal(0, 1.5, (300, 330, 3))).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize(
    "scan",
    [
        lambda: on_a_scanner("white"),
        lambda: on_a_scanner("black", tilt=9),
        lambda: on_a_scanner("black", oval=True),
        lambda: on_a_scanner("black", margin=12),
        lambda: on_a_scanner("black", margin=12, tilt=-5),
        lambda: np.pad(FADED, ((0, 0), (0, 9), (0, 0)), constant_values=255),
        lambda: np.pad(np.pad(FADED, ((2, 2), (2, 2), (0, 0))), ((9, 9), (9, 9), (0, 0)), constant_values=255),
        lambda: dusty(FADED, RandomState(0)),
    ],
    ids=["lid", "tilted", "oval", "in a corner", "margin and caption", "one side", "keyline", "dust"],
)
def test_borders_and_dust_do_not_set_the_curves(scan):
    assert difference(Curves.of(scan()).apply(FADED), unfaded(FADED)).mean() < 4


def test_what_is_transparent_does_not_set_the_curves():
    pixels = np.dstack([FADED, np.full_like(LUMA, 255)])
    pixels[5:25, 5:25], pixels[5:25, 30:50] = 0, (255, 255, 255, 0)
    result = unfaded(pixels)
    assert difference(result[30:, :, :3], unfaded(FADED)[30:]).mean() < 2
    assert (result[..., 3] == pixels[..., 3]).all()


@pytest.mark.parametrize("channels", [1, 3])
def test_a_grey_print_gets_contrast_and_stays_grey(channels):
    given = faded(LUMA, 70, 190, 1).repeat(channels, 2)
    result = unfaded(given)
    assert result.std() > 1.6 * given.std() and np.ptp(result, axis=2).max() == 0


def test_a_sepia_print_gets_contrast_and_keeps_its_tint():
    given = faded(LUMA, (95, 75, 55), (220, 200, 165), (0.9, 1, 1.1))
    result = unfaded(given).astype(int)
    assert result[..., 1].std() > 1.6 * given[..., 1].std()
    assert np.diff(result).max() <= 0  # red, green and blue in falling order, everywhere
    assert difference(np.diff(result).mean((0, 1)), np.diff(given.astype(int)).mean((0, 1))).max() < 8


def test_curves_rise_smoothly_and_clip_nothing():
    slopes = np.diff(Curves.of(FADED).table) * 255
    assert slopes.min() > 0 and np.abs(np.diff(slopes)).max() < 0.25


@pytest.mark.parametrize(("dtype", "white"), [(np.uint16, 65535), (np.float32, 1)])
def test_deep_pixels_get_the_same_curves_at_their_own_depth(dtype, white):
    curves, ramp = Curves.of((FADED / 255 * white).astype(dtype)), np.linspace(0.4, 0.5, 3000) * white
    assert difference(curves.table, Curves.of(FADED).table).max() < 1e-3
    result = curves.apply(ramp.astype(dtype)[None, :, None].repeat(3, 2))
    assert result.dtype == dtype and (np.diff(result[0].astype(float), axis=0) > 0).all()


@pytest.mark.parametrize("size", [(1, 1), (1, 900), (40, 50)])
@pytest.mark.parametrize("colour", [(0, 0, 0), (200, 180, 140), (255, 255, 255)])
def test_a_blank_sheet_stays_as_it_is(size, colour):
    blank = np.full((*size, 3), colour, np.uint8)
    assert difference(unfaded(blank), blank).max() <= 1
