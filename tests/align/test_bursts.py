import numpy as np
import pytest
from PIL import Image, ImageFilter

import redetail
from benchmarks.references import blurred, frame_of, ghost, noisy
from tests.helpers import SAMPLE, decibels, photo, save

SCENE = Image.open(SAMPLE).convert("RGB")


@pytest.fixture(scope="module")
def denoiser():
    return redetail.load("atd-tiny-camera")


@pytest.fixture(scope="module")
def general():
    return redetail.load("atd-general", scale=1)


@pytest.fixture(scope="module")
def burst():
    random = np.random.RandomState(0)
    frames = [frame_of(SCENE, number, random) for number in range(4)]
    return np.array(frames[0]), [noisy(frame, 1, random) for frame in frames]


def test_a_burst_lowers_the_noise_and_leaves_no_ghost(denoiser, burst):
    truth, (first, *others) = burst
    alone, merged = denoiser(first), denoiser(first, ref=others)
    assert decibels(merged, truth) > decibels(alone, truth) + 1.3
    assert ghost(SCENE, truth.astype(float), alone, merged) < 0.01
    assert decibels(denoiser(first, ref=others, tile=96), merged) > 44


@pytest.mark.parametrize(
    "change",
    [
        np.rot90,
        lambda frame: frame[::-1, ::-1],
        lambda frame: (255 * (0.6 * frame / 255) ** 0.9).astype(np.uint8),
        lambda frame: frame * np.uint16(257),
        lambda frame: frame[10:-20, 30:],
        lambda frame: np.array(Image.fromarray(frame).rotate(17, Image.Resampling.BICUBIC)),
    ],
    ids=["upright", "upside down", "darker", "deep", "cropped", "tilted"],
)
@pytest.mark.slow
def test_an_awkward_frame_still_helps(denoiser, burst, change):
    truth, (first, second, *_) = burst
    assert decibels(denoiser(first, ref=[change(second)]), truth) > decibels(denoiser(first), truth) + 0.4


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("zoom", [1, 3])
@pytest.mark.slow
def test_a_sharp_frame_of_any_size_mends_a_blurred_one(general, seed, zoom):
    random = np.random.RandomState(seed)
    soft, moved = blurred(SCENE, random), SCENE.rotate(1.5, Image.Resampling.BICUBIC, translate=(3, -2))
    sharp = np.array(moved.resize((300 * zoom, 200 * zoom), Image.Resampling.LANCZOS))
    assert decibels(general(soft, ref=[sharp]), SCENE) > decibels(general(soft), SCENE) + 2


def test_what_moved_is_as_sharp_as_without_the_sharp_frame(general):
    random = np.random.RandomState(0)
    truth, moved = (frame_of(SCENE, number, random) for number in range(2))
    soft, patch = np.array(truth.filter(ImageFilter.GaussianBlur(1.4))), np.s_[50:110, 58:116]
    alone, helped = (
        decibels(general(soft, **given)[patch], np.array(truth)[patch]) for given in ({}, {"ref": [np.array(moved)]})
    )
    assert helped > alone - 0.1


def test_a_mixed_folder_says_what_each_photo_gave(cli, burst, tmp_path):
    random, sharp = np.random.RandomState(0), Image.fromarray(photo(128, 160, 40, 100))
    small = save(tmp_path / "all/a.png", noisy(sharp, 2, random))
    save(tmp_path / "all/frame.png", noisy(sharp.rotate(1, Image.Resampling.BICUBIC), 2, random))
    save(tmp_path / "all/sharp.png", np.array(sharp))
    save(tmp_path / "all/wall.png", np.full((64, 80), 99, np.uint8))
    (tmp_path / "all/broken.png").write_text("no")
    result = cli("upscale", small, "-s", 2, "--ref", tmp_path / "all", "-o", tmp_path / "out.png", "--json")
    (outcome,) = result.json["files"]
    shares = {name.rpartition("/")[2]: share for name, share in outcome["helped_by"]}
    assert "a.png" not in shares and shares["wall.png"] == 0 and min(shares["frame.png"], shares["sharp.png"]) > 0.5
    assert outcome["helped"] > 0.9
    assert all(words in result.err for words in ("wall.png did not help", "broken.png: not an"))


@pytest.mark.slow
def test_the_shared_burst_and_shaken_photo(cli, shared, tmp_path):
    faults, out = shared / "faults", tmp_path / "out.png"
    for call, least in (
        (("denoise", faults / "burst.jpg", "--ref", faults / "burst"), 34.9),
        (("restore", faults / "shaken.jpg", "--ref", SAMPLE), 32),
    ):
        assert cli(*call, "-o", out, "--overwrite").status == 0
        assert decibels(Image.open(out), Image.open(faults / "expected/burst.png")) >= least
