"""`dust`, `mask` and `unfade`, on their way through the pipeline. What they find is tested with `prints`."""

import numpy as np
import pytest
from PIL import Image

import redetail
from redetail.imaging.stamp import read_stamp
from redetail.prints.fading import Curves
from tests.batch.mixed import counts
from tests.helpers import difference, photo, save


@pytest.fixture
def scan(tmp_path):
    pixels, mask = np.full((48, 64, 3), 90, np.uint8), np.zeros((48, 64), np.uint8)
    pixels[20:23, 30:33] = mask[19:24, 29:34] = 255
    save(tmp_path / "mask.png", mask)
    return save(tmp_path / "in/scan.png", pixels)


def test_found_dust_is_filled_and_its_map_can_be_given_back(cli, scan):
    out, found = scan.with_name("scan_restored.png"), scan.with_name("scan_restored.png.dust.png")
    assert cli("restore", scan, "--dust", "--dust-map").status == 0
    result, marks = np.array(Image.open(out)), np.array(Image.open(found))
    assert result.max() < 110 and marks.shape == (48, 64) and marks[21, 31] == 255 and marks.mean() < 25
    assert read_stamp(found).aid and counts(cli("restore", scan.parent, "--dust", "--dust-map", "--json"))["skipped"]
    assert cli("restore", scan, "--mask", found).status == 0 and np.array_equal(Image.open(out), result)
    cli("restore", scan, "--mask", found, "--dust-map", "--overwrite").refused(2, "never overwritten")
    assert "earlier result is kept" in cli("restore", scan).err and np.max(Image.open(out)) > 240


def test_a_mask_works_when_enlarging_and_in_a_preview(upscale, plain_x2, scan, tmp_path):
    options = redetail.Options(model=plain_x2, mask=tmp_path / "mask.png")
    result = np.array(Image.open(redetail.restore_file(scan, None, options).output))
    sheet = redetail.preview(scan, options, strengths=[1])
    assert result.max() < 110 and np.array_equal(sheet[26:, 390:518], result) and sheet[26:, :128].max() == 255
    upscale(save(tmp_path / "other.png", photo()), "--mask", options.mask).refused(1, "other.png", "64×48", "32×24")
    upscale(scan, "--mask", tmp_path / "absent.png").refused(1, "absent.png", "No such file")


def test_an_animation_is_unfaded_by_one_curve(upscale, plain_x2, tmp_path):
    first = (photo(48, 64) * (0.5, 0.4, 0.3) + (100, 80, 60)).astype(np.uint8)
    second = first[::-1].copy()  # so that nothing is carried over
    second[:16] = 30
    save(tmp_path / "a.webp", first, save_all=True, append_images=[Image.fromarray(second)], lossless=True)
    upscale(tmp_path / "a.webp", "--unfade")
    with Image.open(tmp_path / "a_x2.webp") as result:
        frames = [np.array(result.seek(number) or result.convert("RGB")) for number in (0, 1)]
    unfaded = Curves.of(first).apply(first)
    assert difference(unfaded, first).mean() > 20 and np.array_equal(frames[0], redetail.load(plain_x2)(unfaded))
    assert difference(frames[0][:50], frames[1][::-1][:50]).max() <= 1
