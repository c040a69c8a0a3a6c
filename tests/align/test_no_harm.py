"""No reference makes a result worse than the plain one, and what is said of each is true."""

import warnings

import numpy as np
import pytest
from PIL import Image, ImageFilter, ImageOps
from skimage import data

from benchmarks.references import BLURS, EDITS, Scene, in_rec_2020, load, noisy, resaved, saved, sepia, small_copy
from redetail.align.burst import find_frames
from redetail.align.reference import Reference
from redetail.imaging.picture import Picture
from redetail.imaging.read import read_picture
from redetail.ops.pixels import to_pixels, to_tensor
from redetail.ops.resize import blur
from redetail.restore.assistance import HELPED
from redetail.restore.model import start
from tests.helpers import SAMPLE, decibels, difference, photo, save

SCENE = Image.open(SAMPLE).convert("RGB")
BOX = (130, 70, 258, 166)
TRUTH = SCENE.crop(BOX)
HALOS = ImageFilter.UnsharpMask(2, 200, 0)


def view(number):
    return SCENE.rotate(0.9 * number, Image.Resampling.BICUBIC, translate=(-2.3 * number, 1.6)).crop(BOX)


def shots(sigma=14, exposure=1.0):
    """The input, and one more frame."""
    random = np.random.RandomState(0)
    return [noisy(x.point(lambda level: exposure * level), 1, random, sigma) for x in (TRUTH, view(1))]


def scene():
    return Scene(TRUTH, TRUTH, TRUTH, np.random.RandomState(0))


def restored(model, pixels, references, **settings):
    """The result, and the cause that each unused reference is given, by its number."""
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        result = model(pixels, ref=references, **settings)
    return result, {int(str(x.message).split()[2]): str(x.message).partition("did not help; ")[2] for x in warned}


def gain(model, pixels, references, truth=TRUTH, peak=255):
    result, causes = restored(model, pixels, references)
    assert not causes
    return decibels(result, truth, peak) - decibels(model(pixels), truth, peak)


@pytest.fixture(scope="module")
def denoiser():
    return load("atd-tiny-camera")


@pytest.fixture(scope="module")
def usual_gain(denoiser):
    first, second = shots()
    found = gain(denoiser, first, [second])
    assert found > 0.6
    return found


@pytest.mark.parametrize(
    ("scale", "damage"),
    [
        (1, lambda: shots()[0]),
        pytest.param(
            1,
            lambda: np.array(TRUTH.filter(ImageFilter.GaussianBlur(1.3))),
            marks=[pytest.mark.slow, pytest.mark.xfail(reason="a reduced, sharpened copy passes for a sharp frame")],
        ),
        pytest.param(
            2, lambda: small_copy(SCENE.crop((90, 40, 282, 184)), 2, True, scene().random), marks=pytest.mark.slow
        ),
    ],
    ids=["noisy", "soft", "small"],
)
def test_a_copy_of_any_edit_is_named_and_changes_nothing(scale, damage):
    model, own = load("atd-general", scale=scale), Image.fromarray(damage())
    copies = [
        own,
        own.resize((2 * own.width, 2 * own.height), Image.Resampling.BICUBIC),
        own.resize((3 * own.width, 3 * own.height), Image.Resampling.NEAREST),
        saved(ImageOps.scale(own, 2.5), 75),
        own.filter(ImageFilter.GaussianBlur(0.7)),
        own.filter(ImageFilter.MedianFilter(3)),
        saved(own.rotate(90, expand=True), 40),
        *(edit(own, scene()) for edit in EDITS.values()),
    ]
    result, causes = restored(model, np.array(own), copies)
    assert len(causes) == len(copies) and not {number: cause for number, cause in causes.items() if "copy" not in cause}
    assert np.array_equal(result, model(np.array(own)))


def test_a_frame_counts_once_and_a_copy_does_not_cancel_it(denoiser):
    first, second = shots()
    others = [resaved(Image.fromarray(first), scene()), second, second, saved(Image.fromarray(second), 90)]
    result, causes = restored(denoiser, first, others)
    assert "copy" in causes.pop(1) and causes == dict.fromkeys((3, 4), "it adds nothing to reference 2")
    assert np.array_equal(result, denoiser(first, ref=second))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["astronaut", "chelsea", "rocket"])
def test_a_frame_from_a_tripod_is_told_from_a_coarse_jpeg_of_the_photo(denoiser, tmp_path, name):
    truth, random = Image.fromarray(getattr(data, name)()[40:260, 140:360]), np.random.RandomState(0)
    first, second = (noisy(truth, 1, random, 6) for _ in range(2))
    copy = read_picture(save(tmp_path / "copy.jpg", first, quality=30))
    result, causes = restored(denoiser, first, [copy, second])
    assert causes.keys() == {1} and "copy" in causes[1]
    assert decibels(result, truth) > decibels(denoiser(first), truth) + 0.4


def test_a_frame_in_a_wide_gamut_gains_as_much(denoiser, usual_gain):
    first, second = shots()
    assert gain(denoiser, first, [in_rec_2020(second)]) == pytest.approx(usual_gain, abs=0.05)


def test_floats_over_1_gain_and_keep_their_range(denoiser, usual_gain):
    first, second, truth = (np.float32(np.array(x) / 255 * 2.5) for x in (*shots(), TRUTH))
    assert gain(denoiser, first, [second], truth, 2.5) > usual_gain - 0.2
    assert np.quantile(denoiser(first, ref=second), 0.99) == pytest.approx(np.quantile(truth, 0.99), rel=0.03)


def test_a_float_frame_helps_where_much_of_the_scene_is_highlights(denoiser):
    random, glare = np.random.RandomState(0), np.where(np.arange(128) < 56, 120, 0)[:, None]
    truth, other = (np.array(x.point(lambda level: level // 2)) + glare for x in (TRUTH, view(1)))
    first, second = (np.float32(x + random.normal(0, 8, x.shape)).clip(0, 255) for x in (truth, other))
    in_range = gain(denoiser, first / 255, [second / 255], truth / 255, 1)
    assert gain(denoiser, first / 100, [second / 100], truth / 100, 2.55) > in_range - 0.2


@pytest.mark.slow
def test_a_burst_with_a_white_border_gains_and_the_border_stays(denoiser, usual_gain):
    first, second, truth = (np.pad(x, ((30, 30), (30, 30), (0, 0)), constant_values=255) for x in (*shots(), TRUTH))
    assert gain(denoiser, first, [second], truth) > usual_gain / 2
    assert denoiser(first, ref=second)[:20].min() == 255


def test_a_brighter_frame_helps_where_it_is_not_clipped(denoiser):
    first, second = shots()
    brighter, light = (1.6 * second).clip(0, 255).astype(np.uint8), np.array(TRUTH).max(2) > 190
    assert gain(denoiser, first, [brighter]) > 0
    assert difference(denoiser(first, ref=brighter), denoiser(first))[light].mean() < 1


@pytest.mark.parametrize("tint", [lambda frame: frame.convert("L"), lambda frame: sepia(frame, scene())])
def test_a_frame_without_colour_helps_brightness_only(denoiser, tint):
    first, second = shots()
    alone, helped, truth = (
        np.array(Image.fromarray(x).convert("YCbCr"))
        for x in (denoiser(first), denoiser(first, ref=tint(Image.fromarray(second))), np.array(TRUTH))
    )
    assert decibels(helped[..., 0], truth[..., 0]) > decibels(alone[..., 0], truth[..., 0]) + 0.4
    assert decibels(helped[..., 1:], truth[..., 1:]) > decibels(alone[..., 1:], truth[..., 1:]) - 0.1


@pytest.mark.parametrize(("sigma", "exposure"), [(4, 0.12), (3, 1)], ids=["dark", "mild noise"])
def test_a_faint_burst_is_merged(denoiser, sigma, exposure):
    first, second = shots(sigma, exposure)
    assert gain(denoiser, first, [second], exposure * np.array(TRUTH)) > 0.4


@pytest.mark.parametrize(
    ("scale", "damage"),
    [
        (1, lambda: np.array(TRUTH)),
        (1, lambda: shots()[0]),
        (1, lambda: np.array(TRUTH.filter(ImageFilter.GaussianBlur(1.5)))),
        (2, lambda: small_copy(TRUTH, 2, False, None)),
    ],
    ids=["clean", "noisy", "soft", "small"],
)
@pytest.mark.slow
def test_an_over_sharpened_frame_does_no_harm(scale, damage):
    model, pixels = load("atd-general", scale=scale), damage()
    result, _ = restored(model, pixels, [view(1).filter(HALOS)])
    assert decibels(result, TRUTH) >= decibels(model(pixels), TRUTH)


def fine_detail_of_a_frame(sharpening, damage):
    """What the merged picture has, as a share of what the truth has, where the frame is used."""
    box, random = (60, 30, 316, 222), np.random.RandomState(0)
    truth = SCENE.point(lambda level: 64 + level // 2)  # so that no halo is clipped
    frame = truth.rotate(0.9, Image.Resampling.BICUBIC, translate=(-2.3, 1.6)).crop(box)
    truth, reference = to_tensor(np.array(truth.crop(box))), Reference(np.array(frame.filter(sharpening)))
    own = damage(truth, 1, random)
    burst = find_frames(to_pixels(own), [reference], lambda done: None, same_size=False)
    merged = burst.merged(own, (slice(0, 192), slice(0, 256)))
    found, true = ((image - blur(image, 2.0))[:, burst.taken[reference][0] > 250] for image in (merged, truth))
    return float((found * true).sum() / true.square().sum())


@pytest.mark.parametrize("damage", BLURS, ids=lambda kind: kind.name)
@pytest.mark.parametrize(("radius", "percent"), [(1, 0), (1.2, 250), (2, 100), (3, 280)])
def test_a_frame_gives_its_detail_at_the_true_strength_however_it_was_sharpened(radius, percent, damage):
    assert fine_detail_of_a_frame(ImageFilter.UnsharpMask(radius, percent, 0), damage) == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("scale", [1, 2])
def test_what_hides_under_transparency_is_not_used(denoiser, scale):
    model, own = (denoiser, shots()[0]) if scale == 1 else (load("atd-tiny-x2"), small_copy(TRUTH, 2, False, None))
    erased = np.array((Image.fromarray(shots()[1]) if scale == 1 else view(1)).convert("RGBA"))
    erased[:, :64, 3] = 0
    result = model(own, ref=erased)
    erased[:, :64, :3] = 0
    assert np.array_equal(model(own, ref=erased), result)
    restoration = start(model, Picture(own), None, [Reference(erased)])
    restoration.result()
    taken = restoration.assistance.help_map(*own.shape[:2])[0]
    assert taken[:, : 60 // scale].max() < HELPED and taken[:, 80 // scale :].mean() > 0.4


@pytest.mark.slow
def test_a_good_photo_beside_a_better_one_is_said_to_be_outdone():
    model, small = load("atd-tiny-x4"), small_copy(SCENE, 4, False, None)[10:, 20:68]
    good, better = noisy(SCENE, 1, scene().random, 25), np.array(SCENE)
    assert restored(model, small, [good])[1] == {}
    assert restored(model, small, [good, better, photo(90, 90, 0, 0) * 0])[1] == {
        1: "it matches, but is outdone by reference 2",
        3: "no match was found; it must be another frame of the same scene, or show the same thing more sharply",
    }


@pytest.mark.parametrize("scale", [1, 2])
def test_no_help_is_claimed_at_strength_0(scale):
    model, own = load("atd-general", scale=scale), noisy(TRUTH, scale, scene().random)
    result, causes = restored(model, own, [view(1)], strength=0)
    assert np.array_equal(result, model(own, strength=0)) and "strength" in causes[1]
