import json

import numpy as np
import pytest
import torch
from numpy.random import RandomState
from PIL import Image, ImageDraw, ImageFont
from safetensors import safe_open
from skimage import data

from benchmarks.old_prints import dusty, without_dust
from redetail.prints import WEIGHTS, dust
from redetail.prints.dust import find_dust
from tests.helpers import decibels, difference, photo

CLEAN = photo(160, 224, 20, 40)
DUSTY = dusty(CLEAN, RandomState(0))


def test_marks_are_removed():
    assert decibels(without_dust(DUSTY), CLEAN) > decibels(DUSTY, CLEAN) + 6


@pytest.mark.xfail(reason="marks over ten pixels wide are missed, or keep their rim", strict=True)
def test_the_large_marks_of_a_dense_scan_are_removed():
    clean = np.array(Image.fromarray(CLEAN[:80, :112]).resize((448, 320), Image.Resampling.BICUBIC))
    given = dusty(clean, RandomState(0), 10, 1, size=4)
    assert decibels(without_dust(given), clean) > decibels(given, clean) + 6


def test_a_doubtful_mark_is_filled_only_where_there_is_other_dust(monkeypatch):
    def found(share):
        chances = np.zeros((40, 60, 1), np.uint8)
        chances[5, 5:25], chances[5, 5], chances[20, 5:25], chances[30, 30] = 135, 250, 115, 150
        monkeypatch.setattr(dust, "_chances", lambda *_: (chances, torch.full((3, 4), share)))
        mask = find_dust(chances)
        return mask[5].sum(), mask[20].sum(), mask[30].sum()

    assert found(0.01) == (20, 0, 0) and found(0.2) == (20, 0, 1)


def caption():
    picture = Image.fromarray(CLEAN)
    ImageDraw.Draw(picture).text((8, 120), "Lilli, Jim. Paris, 11.7.1961", "white", ImageFont.load_default(16))
    return np.array(picture)


@pytest.mark.parametrize(
    "picture",
    [
        lambda: data.astronaut()[40:200, 140:310],
        lambda: data.chelsea()[80:, 100:400],
        lambda: data.page()[:, :224, None],
        lambda: data.rocket()[:330, 40:300],
        caption,
    ],
    ids=["catchlights", "whiskers", "print", "masts and wires", "caption"],
)
def test_what_only_looks_like_dust_stays(picture):
    assert (difference(without_dust(clean := picture()), clean) > 20).any(2).sum() < 20


def test_faint_and_bright_stars_stay(shared):
    stars = np.array(Image.open(shared / "faults/faint-stars-q90.jpg").convert("RGB"))
    assert difference(without_dust(stars), stars).max() < 10


def test_depth_alpha_and_the_default_dtype_change_nothing():
    grey = DUSTY[..., 1:2]
    assert (found := find_dust(grey)).any()
    assert (find_dust(np.dstack([grey] * 3 + [grey // 2]).astype(np.uint16) * 257) == found).all()
    torch.set_default_dtype(torch.float64)
    try:
        assert (find_dust(grey.astype(np.float32) / 255) == found).all()
    finally:
        torch.set_default_dtype(torch.float32)


def test_tiles_find_what_one_piece_does(monkeypatch):
    whole = find_dust(DUSTY)
    monkeypatch.setattr(dust, "TILE", 80)
    assert (find_dust(DUSTY) != whole).sum() < 0.03 * whole.sum()


@pytest.mark.parametrize("size", [(1, 1), (2, 600), (17, 5)])
@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_blank_sheet_has_no_dust(size, level):
    found = find_dust(np.full((*size, 3), level, np.uint8))
    assert found.shape == size and not found.any()


def test_the_weights_say_where_they_came_from():
    with safe_open(WEIGHTS, "numpy") as file:
        card = json.loads(file.metadata()["redetail"])
    assert card["version"] == 1 and card["licence"] == "CC BY-SA 4.0" and "CID22" in card["data"]
    assert "stopped" not in card["recipe"]
