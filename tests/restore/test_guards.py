"""Each guard, around a network of random weights, which fails the same check without it."""

from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import redetail
from redetail.imaging.read import read_picture
from redetail.networks import build
from redetail.ops.pixels import to_pixels, to_tensor
from redetail.ops.resize import blur, resize
from redetail.restore.guards.exposure import Exposure
from redetail.restore.guards.focus import Focus
from redetail.restore.guards.step import Source
from redetail.weights.card import Card
from redetail.weights.format import write_weights
from tests.helpers import SMALL, decibels, difference, photo, save, stirred

COLOURS = st.tuples(*[st.integers(20, 235)] * 3)
load, few = cache(redetail.load), settings(max_examples=6)


@pytest.fixture(scope="module")
def wild(tmp_path_factory):
    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("models") / "wild.safetensors"
    write_weights(path, stirred(build(SMALL), 0.003), Card("upscale", guards=("exposure", "surroundings")))
    return path


def with_and_without(path, pixels, **options):
    return (load(path, guards=guards)(pixels, **options) for guards in (True, False))


@few
@given(colour=COLOURS, size=st.tuples(st.integers(1, 30), st.integers(1, 30)))
def test_flat_colour_stays_flat_to_its_border(wild, colour, size):
    guarded, bare = with_and_without(wild, np.full((*size, 3), colour, np.uint8))
    assert (guarded == colour).all() and (bare != colour).any()


def test_grey_stays_grey_even_beside_colour(wild):
    pixels = photo(24, 48)[..., [1, 1, 1]]
    pixels[:, 40:] = (200, 30, 30)
    guarded, bare = (np.ptp(out[:, :48], axis=2).max() for out in with_and_without(wild, pixels))
    assert guarded <= 1 < bare


@few
@given(ground=COLOURS, box=COLOURS, corner=st.integers(3, 9), strength=st.sampled_from([0, 0.5, 1]))
def test_a_hard_edge_gets_no_rim_at_any_strength(wild, ground, box, corner, strength):
    pixels = np.full((24, 24, 3), ground, np.uint8)
    pixels[corner:18, corner:20] = box
    out = load(wild)(pixels, strength=strength)
    assert (np.minimum(ground, box) <= out).all() and (out <= np.maximum(ground, box)).all()


def test_a_dark_deep_picture_is_treated_as_a_bright_one(wild):
    bright = photo(24, 24) * np.uint16(180)
    guarded, bare = (decibels(out * 128.0, load(wild)(bright), 65535) for out in with_and_without(wild, bright // 128))
    assert guarded > 40 and bare < 20


def test_the_gain_clips_nothing_and_never_jumps():
    brightest = np.arange(1, 256)
    shown = brightest * np.array([Exposure(Source(np.full((1, 1, 1), level, np.uint8))).gain for level in brightest])
    assert shown.max() <= 255 and np.abs(np.diff(shown)).max() < 1.5 and shown[5] > 100


@pytest.mark.parametrize("level", [0, 255], ids=["letterbox", "border"])
def test_the_network_is_also_shown_a_soft_photo_without_its_frame(level):
    soft = to_pixels(blur(to_tensor(photo(96, 96, 50, 90)), 2))
    for margin, passes in ((0, 1), (12, 2)):
        pixels, shown = np.pad(soft, ((margin,) * 2, (margin,) * 2, (0, 0)), constant_values=level), []
        image = to_tensor(pixels)[None]
        result = Focus(Source(pixels)).around(lambda x, shown=shown: shown.append(x) or x.clone(), image)
        assert len(shown) == passes and torch.allclose(result, image, atol=1e-4)
        assert shown[-1].diff().abs().max() < 0.25


def test_the_command_can_leave_the_guards_out(cli, wild, tmp_path):
    path = save(tmp_path / "a.png", np.full((8, 8, 3), 99, np.uint8))
    for flags, is_flat in (((), True), (("--no-guards",), False)):
        assert cli("upscale", path, "-m", wild, *flags).status == 0
        assert (read_picture(tmp_path / "a_x2.png").pixels == 99).all() == is_flat


@pytest.mark.parametrize("scale", [1, 2])
def test_strength_0_keeps_the_grain(scale):
    pixels = np.random.default_rng(0).normal(128, 6, (32, 32, 1)).round().astype(np.uint8).repeat(3, 2)
    none, half, full = (load("atd-general", scale=scale)(pixels, strength=strength) for strength in (0, 0.5, 1))
    bicubic = to_pixels(resize(to_tensor(pixels), *none.shape[:2]))
    assert none.std() > 0.9 * bicubic.std() > full.std() and difference(half, none / 2 + full / 2).max() <= 1
    assert scale > 1 or np.array_equal(none, pixels)


def test_a_strength_out_of_range_is_refused(wild):
    with pytest.raises(redetail.UsageError, match=r"0\.\.1"):
        load(wild)(photo(), strength=1.5)


@pytest.mark.parametrize("tile", [0, 16])
def test_wrapped_edges_give_what_the_middle_of_a_repeated_pattern_gets(plain_x2, tile):
    model, pixels = load(plain_x2), photo(9, 40)
    middle = model(np.tile(pixels, (3, 3, 1)))[18:36, 80:160]
    assert difference(model(pixels, wrap=True, tile=tile), middle).max() <= 1 < difference(model(pixels), middle).max()
