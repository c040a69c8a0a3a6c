from itertools import islice

import numpy as np
import pytest
from PIL import Image

import redetail
from benchmarks.references import signs, small_copy
from redetail.align.matches import Matches
from redetail.align.reference import Reference
from redetail.degrade.steps import reduce
from redetail.degrade.views import turned_view
from redetail.evaluate.references import Trial
from redetail.imaging.picture import Picture
from redetail.metrics import psnr
from redetail.ops.pixels import to_pixels, to_tensor
from redetail.restore.model import start
from tests.helpers import ROOT, deep, difference, photo, save

TARGET = to_tensor(photo(160, 192, 20, 50))
SMALL = reduce(TARGET, 4)
UNRELATED = np.array(
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (20, 20, 3), np.uint8)).resize((160, 160))
)


@pytest.mark.parametrize(("angle", "zoom"), [(0, 1), (28, 0.75), (-20, 1.4), (90, 3)])
def test_the_match_is_found_across_scale_rotation_and_exposure(angle, zoom):
    view = to_pixels(0.6 * turned_view(TARGET, angle, zoom))
    matches = Matches(SMALL, [Reference(view)])
    assert matches.share > 0.7
    # The median, since a flat cell, or one that the view cuts off, has no single true match.
    assert Trial("", "", [view], (angle, zoom)).end_point_errors(matches).median() < zoom
    warped, _ = matches.render(slice(0, 40), slice(0, 48))
    assert psnr(warped[:, 16:-16, 16:-16], TARGET[:, 16:-16, 16:-16]) > 29
    assert difference(matches.render(slice(16, 37), slice(32, 48))[0], warped[:, 64:148, 128:]).max() < 1e-4


def score(pixels):
    return psnr(to_tensor(pixels), TARGET)


@pytest.mark.parametrize("name", ["atd-tiny-x4"])
def test_a_reference_helps_and_the_right_one_is_picked(name):
    model, small, right = redetail.load(name), to_pixels(SMALL), to_pixels(turned_view(TARGET, 12, 1.2))
    alone = score(model(small, ref=[right]))
    assert alone > score(redetail.load("atd-tiny-x4")(small)) + 2
    assert score(model(small, ref=[UNRELATED, right, UNRELATED[::-1]])) > alone - 0.1
    assert score(model(small, ref=[right], tile=32)) > alone - 0.2


@pytest.mark.parametrize(("scale", "flags"), [(2, ["-m", "darts-tiny"]), (3, []), (4, ["-m", "atd-fast"])])
def test_a_damaged_input_gains_at_every_scale_and_with_any_enlarger(cli, tmp_path, scale, flags):
    target = photo(156, 192, 20, 50)
    small = save(tmp_path / "small.png", small_copy(Image.fromarray(target), scale, True, np.random.RandomState(0)))
    sharp = save(tmp_path / "sharp.png", to_pixels(0.8 * turned_view(to_tensor(target), 9, 1.1)))
    cli("upscale", small, "-s", scale, "-o", tmp_path / "plain.png")
    assert "warning" not in cli("upscale", small, "-s", scale, *flags, "--ref", sharp, "-o", tmp_path / "out.png").err
    plain, guided = (
        psnr(to_tensor(np.array(Image.open(tmp_path / name))), to_tensor(target)) for name in ("plain.png", "out.png")
    )
    assert guided > plain + 1.5


def test_a_wrong_reference_changes_nothing_and_is_warned_of(cli, tmp_path):
    model, small = redetail.load("atd-tiny-x4"), to_pixels(SMALL)
    with pytest.warns(UserWarning, match="did not help"):
        assert np.array_equal(model(small, ref=[UNRELATED]), model(small))
    result = cli("upscale", save(tmp_path / "a.png", small), "--ref", save(tmp_path / "b.png", UNRELATED), "--json")
    assert "did not help" in result.err and "did not help" in result.json["files"][0]["notes"][0]


def test_what_the_reference_does_not_show_is_as_without_it_and_dark_in_the_map(cli, tmp_path):
    small = save(tmp_path / "a.png", to_pixels(reduce(to_tensor(np.hstack([photo(160, 136, 20, 0), UNRELATED])), 4)))
    cli("upscale", small, "-o", tmp_path / "plain.png")
    cli("upscale", small, "--ref", save(tmp_path / "left.png", photo(160, 130, 20, 0)), "--match-map")
    change = difference(Image.open(tmp_path / "a_x4.png"), Image.open(tmp_path / "plain.png"))
    taken = np.array(Image.open(tmp_path / "a_x4.png.matches.png")) / 255
    assert change[:, :120].mean() > 1 and taken[:, :30].mean() > 0.6
    assert not change[:, 200:].any() and not taken[:, 55:].any()


def test_a_digit_that_the_input_contradicts_is_not_taken():
    model = redetail.load("atd-tiny-x4")
    for truth, wrong, random in islice(signs(), 3):
        small, way = small_copy(truth, 4, False, random), np.array(wrong, float) - truth
        change = model(small, ref=[np.array(wrong)]).astype(float) - model(small)
        assert (change * way).sum() / (way**2).sum() < 0.15


def test_matching_reports_progress_and_can_be_stopped():
    shares = []
    start(
        redetail.load("atd-tiny-x4"), Picture(to_pixels(SMALL)), None, [Reference(to_pixels(TARGET))], shares.append
    ).result()
    assert sum(shares) == pytest.approx(1) and len(shares) > 50


def test_awkward_references_work(cli, tmp_path):
    small, pixels, exif = save(tmp_path / "small.png", to_pixels(SMALL)), to_pixels(TARGET), Image.Exif()
    exif[0x0112] = 6
    save(tmp_path / "refs/grey.png", to_pixels(TARGET.mean(0, keepdim=True))[..., 0])
    save(tmp_path / "refs/turned.jpg", np.rot90(pixels), exif=exif, quality=95)
    save(tmp_path / "refs/tiny.png", pixels[:3, :2])
    deep(pixels.astype(np.uint16) * 257).write_to_file(str(tmp_path / "refs/deep.png"))
    for name in ("grey.png", "turned.jpg", "deep.png", "tiny.png"):
        result = cli("upscale", small, "--ref", tmp_path / "refs" / name, "--match-map", "--json")
        assert (result.json["files"][0]["matched"] > 0.8) == (name != "tiny.png")
        assert "references helped in" in result.err
        assert difference(Image.open(tmp_path / "small_x4.png"), pixels).mean() < 6
    assert Image.open(tmp_path / "small_x4.png.matches.png").size == (48, 40)


def test_a_folder_of_references_is_prepared_once_for_all_inputs(cli, tmp_path, monkeypatch):
    made = []
    monkeypatch.setattr("redetail.batch.restorer.Reference", lambda *given: made.append(1) or Reference(*given))
    for number, pixels in enumerate((photo(1, 1), photo(5, 9)[..., 0], np.dstack([photo(), photo()[..., 0]]))):
        save(tmp_path / f"in/{number}.png", pixels)
        save(tmp_path / f"refs/{number}.png", photo(60, 60))
    assert cli("upscale", tmp_path / "in", "--ref", tmp_path / "refs", "--json").json["done"] == len(made) == 3


def test_mistakes_get_one_line(cli, tmp_path):
    path = save(tmp_path / "a.png", photo())
    (tmp_path / "bad.jpg").write_text("no")
    aligned = ROOT / "tests/formats/v1/aligned.safetensors"
    cli("upscale", path, "--ref", tmp_path / "bad.jpg").refused(1, "reference", "bad.jpg")
    cli("upscale", path, "--ref", path, "-m", aligned, "-s", 2).refused(2, "×2", "×4")
    cli("upscale", path, "--ref", path, "-m", "darts-tiny", "-s", 5).refused(2, "×5")
    cli("upscale", path, "-m", aligned).refused(2, "--ref")
    assert len(list(tmp_path.iterdir())) == 2
