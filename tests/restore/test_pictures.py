"""What the default models make of pictures that are easy to spoil."""

from functools import cache

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from skimage.filters import gaussian
from skimage.morphology import dilation, disk

import redetail
from redetail.imaging.read import read_picture
from redetail.tasks import TASKS
from tests.helpers import decibels, difference, photo


@cache
def model_of(task, scale=None, guards=True):
    return redetail.load(TASKS[task].model, scale=scale or (4 if TASKS[task].enlarges else 1), guards=guards)


@pytest.fixture
def fault(shared):
    return lambda name: read_picture(shared / "faults" / name).pixels


def grey(pixels):
    return pixels @ [0.299, 0.587, 0.114] if pixels.shape[2] == 3 else pixels[..., 0].astype(float)


@pytest.mark.parametrize(("task", "scale"), [("upscale", 4), ("upscale", 2), ("restore", 1), ("denoise", 1)])
def test_a_bare_network_keeps_flat_colours_and_greys(task, scale):
    model = model_of(task, scale, guards=False)
    colours = [(0, 0, 0), (255, 255, 255), (255, 0, 0), (0, 255, 255), (20, 30, 200), (128, 128, 128), (9, 9, 12)]
    assert (
        max(difference(*np.broadcast_arrays(model(np.full((24, 24, 3), c, np.uint8)), c)).mean() for c in colours) < 2
    )
    assert np.ptp(model(photo(32, 32)[..., [1, 1, 1]]), axis=2).mean() < 1


def test_small_print_leaves_its_paper_clean(fault):
    truth = grey(fault("expected/small-print-q75.png"))
    paper = ~dilation(truth < np.median(truth) - 30, disk(4))
    assert (difference(grey(model_of("upscale")(fault("small-print-q75.jpg"))), truth)[paper] > 30).sum() < 50


def test_a_screenshot_keeps_a_flat_ground_and_its_ink(fault):
    small = grey(pixels := fault("screenshot-q70.jpg"))
    large, ground = grey(model_of("upscale")(pixels)), np.median(small)
    clear = ~dilation(np.abs(small - ground) > 40, disk(2)).repeat(4, 0).repeat(4, 1)
    assert np.abs(large - gaussian(large, 2))[clear].mean() < 0.5
    assert np.quantile(large, 0.01) <= np.quantile(small, 0.01) + 5


def test_a_banded_sky_loses_its_blocks(fault):
    again = grey(model_of("upscale")(fault("banded-sky-q60.jpg"))).reshape(192, 4, 256, 4).mean((1, 3))
    assert (np.abs(np.diff(again, axis=0))[7::8].mean() + np.abs(np.diff(again, axis=1))[:, 7::8].mean()) / 2 <= 0.3


def test_dither_is_smoothed(fault, shared):
    truth = read_picture(next((shared / "data/train/GB82").glob("sunset*"))).pixels[:512, :512]
    assert decibels(model_of("upscale")(fault("dithered-sunset.gif")), truth) > 30.3


def test_screentone_is_kept(fault):
    assert model_of("upscale")(fault("fine-screentone.png"))[8:180].std() >= 64


def test_a_blurred_background_gets_no_weave(fault):
    large = grey(model_of("upscale")(fault("blurred-background-q80.jpg")))
    assert (large - gaussian(large, 2))[8:170].std() <= 0.8


def test_the_soft_part_of_a_sharp_picture_stays_soft_but_a_soft_picture_is_sharpened():
    sharp = photo(96, 128, 50, 90)
    soft = gaussian(sharp, 1.5, channel_axis=2, preserve_range=True).round().astype(np.uint8)

    def detail(pixels):
        return np.abs(np.diff(grey(pixels[8:-8, 8:120]))).mean()

    assert detail(model_of("restore")(soft)) > 1.15 * detail(soft)
    assert detail(model_of("restore")(np.hstack([soft, sharp]))) < 1.05 * detail(soft)


@pytest.fixture
def soft_photo(fault):
    """It, its truth, and the result without any overlay."""
    soft = fault("soft-focus.png")
    return soft, fault("expected/soft-focus.png"), model_of("restore")(soft)


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "columns", "level"), [(11, 11, 255), (30, 0, 0)], ids=["border", "letterbox"])
def test_a_frame_does_not_stop_a_soft_photo_being_sharpened(soft_photo, rows, columns, level):
    soft, truth, alone = soft_photo
    out = model_of("restore")(np.pad(soft, ((rows,) * 2, (columns,) * 2, (0, 0)), constant_values=level))
    assert decibels(out[rows:, columns:][:192, :192], truth) > decibels(alone, truth) - 0.7
    assert difference(out[: rows - 1], np.full_like(out[: rows - 1], level)).max() == 0


@pytest.mark.slow
@pytest.mark.parametrize(("text", "ink"), [("The lake, 1987", "white"), ("'98 7 24", (255, 140, 20))])
def test_nor_does_a_caption_or_a_date_stamp(soft_photo, text, ink):
    soft, truth, alone = soft_photo
    ImageDraw.Draw(image := Image.fromarray(soft)).text((8, 164), text, ink, ImageFont.load_default(16))
    out = model_of("restore")(np.array(image))
    assert decibels(out[:160], truth[:160]) > decibels(alone[:160], truth[:160]) - 0.7
    assert decibels(out[166:182], np.array(image)[166:182]) > 25  # the letters are still there


def test_a_sprite_gets_no_specks_outside_its_outline_or_inside():
    rows, columns = np.mgrid[:24, :24]
    alpha = 255 * (np.hypot(rows - 11, columns - 12) < 8).astype(np.uint8)
    large = model_of("upscale")(np.dstack([photo(24, 24), alpha]))[..., 3]
    assert np.array_equal(large, alpha.repeat(4, 0).repeat(4, 1))


def test_faint_stars_keep_their_light(fault):
    small = grey(pixels := fault("faint-stars-q90.jpg"))
    again, sky = grey(model_of("upscale")(pixels)).reshape(192, 4, 192, 4).mean((1, 3)), np.median(small)
    peaks = dilation(small - sky, disk(4))
    stars = (small - sky == peaks) & (peaks > 11)
    for low, high in ((11, 28), (28, 56), (56, 112), (112, 255)):
        near = dilation(stars & (peaks > low) & (peaks <= high), disk(3))
        assert (again - np.median(again))[near].sum() >= 0.7 * (small - sky)[near].sum() > 0, low


def test_alpha_goes_through_the_model(fault):
    small, truth = fault("transparent-logo.png"), fault("expected/transparent-logo-alpha.png")[..., 0]
    alpha = model_of("upscale")(small)[..., 3]
    clear = ~dilation(small[..., 3] > 0, np.ones((3, 3))).repeat(4, 0).repeat(4, 1)
    assert decibels(alpha, truth) >= 30 and not alpha[clear].any()


def test_a_title_is_as_good_on_any_dark_ground(fault):
    small, truth = fault("dark-title.png"), fault("expected/dark-title.png")
    rows, columns = np.nonzero(grey(truth) > 100)
    word = slice(rows.min() - 8, rows.max() + 8), slice(columns.min() - 8, columns.max() + 8)
    lifts = np.array([0, 1, 2, 60], np.uint8)  # nothing clips
    *dark, light = (decibels(model_of("upscale")(small + lift)[word], truth[word] + float(lift)) for lift in lifts)
    plain = np.array(Image.fromarray(small.squeeze()).resize(truth.shape[1::-1])).reshape(truth.shape)
    assert min(dark) > max(light - 0.3, decibels(plain[word], truth[word]) + 2) and np.ptp(dark) < 0.3


@pytest.mark.parametrize("strength", [0, 0.5, 1])
def test_flat_grey_beside_a_box_stays_flat(fault, strength):
    small = fault("red-box.png")
    ground = ~dilation((small != 128).any(2), np.ones((3, 3))).repeat(4, 0).repeat(4, 1)
    large = model_of("upscale")(small, strength=strength)
    assert (large[ground] == 128).all() and large[..., 1].max() <= 129


@pytest.mark.parametrize("tile", [None, 0, 64, 128, 256])
def test_mild_noise_is_treated_alike_in_every_tile(fault, tile):
    out = grey(model_of("denoise")(fault("noise-tile-seam.png"), tile=tile))
    left, right = ((out - gaussian(out, 4))[:, start : start + 40].std() for start in (310, 370))
    assert 1 / 1.3 < left / right < 1.3


def test_mild_noise_goes(fault):
    out = model_of("denoise")(fault("mild-noise-sky.png")).astype(float)
    assert (out - gaussian(out, 4, channel_axis=2))[8:-8, 8:-8].std() <= 1


@pytest.mark.parametrize(
    ("name", "truth", "least"), [("soft-focus.png", "soft-focus", 33.3), ("shaken.jpg", "burst", 26.1)]
)
def test_restore_undoes_blur(fault, name, truth, least):
    assert decibels(model_of("restore")(fault(name)), fault(f"expected/{truth}.png")) >= least


@pytest.mark.parametrize("noise", [0.0, 0.02, 0.06])
def test_denoising_a_dark_file_does_not_make_it_worse(noise):
    truth = np.array(Image.fromarray(photo(48, 48)).resize((96, 96), Image.Resampling.BICUBIC)) / 255 * 280
    noisy = (truth + np.random.default_rng(0).normal(0, 280 * noise, truth.shape)).round().clip(0).astype(np.uint16)
    assert decibels(model_of("denoise")(noisy), truth, 280) > min(40, decibels(noisy, truth, 280))


@pytest.mark.parametrize("side", [1, 3], ids=["hot pixel", "small lamp"])
def test_a_light_changes_nothing_else_in_a_dark_photo(side):
    truth = photo(96, 96, 50, 90) * 1.5
    noisy = (truth + np.random.default_rng(0).normal(0, 12, truth.shape)).round().clip(0).astype(np.uint16)
    lit, light = noisy.copy(), np.zeros((96, 96), bool)
    light[40 : 40 + side, 50 : 50 + side] = True
    lit[light] = 65535
    without, found = (model_of("denoise")(pixels) for pixels in (noisy, lit))
    assert decibels(found[~light], truth[~light]) > decibels(without[~light], truth[~light]) - 0.1
    assert side == 1 or found[light].min() > 30000
