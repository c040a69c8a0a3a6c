"""The files that were once read or written wrongly, through the default model, with the right value for each."""

import numpy as np
import pytest
import tifffile
from PIL import Image
from PIL.ExifTags import Base

import redetail
from redetail.imaging.read import read_picture
from tests.helpers import difference


@pytest.fixture
def result(shared, tmp_path):
    def run(name, **settings):
        options = redetail.Options(**{"scale": 2, "overwrite": True} | settings)
        return redetail.restore_file(shared / "faults" / name, tmp_path, options).output

    return run


def test_text_and_long_exif(result, shared):
    given, found = Image.open(shared / "faults/prompt-text.png"), Image.open(result("prompt-text.png"))
    assert found.text.items() > given.text.items() and found.text["Title"] == "Café"
    exif = Image.open(result("long-workflow.webp")).getexif()
    assert len(exif[Base.Make]) == 69_110 and exif[Base.Model] == 'prompt:{"seed": 7}'


@pytest.mark.parametrize("name", ["premultiplied.avif", "premultiplied.heic"])
def test_premultiplied_alpha(result, name):
    assert difference(Image.open(result(name)).getpixel((120, 60)), (240, 200, 160, 128)).max() <= 3


def test_grey_in_videos_range(result):
    bands = np.array(Image.open(result("grey-limited-range.avif")).convert("L"))[64, 32::64]
    assert difference(bands, (0, 128, 255)).max() <= 2


def test_alpha_that_is_gloss(result, shared):
    given = np.array(Image.open(shared / "faults/alpha-is-gloss.png"))
    assert np.array_equal(Image.open(result("alpha-is-gloss.png", task="restore", scale=None, strength=0)), given)
    colour = Image.open(result("alpha-is-gloss.png", alpha="data")).convert("RGB").reduce(2)
    assert difference(colour, given[..., :3])[given[..., 3] == 0].mean() < 4


def test_full_ink(result, shared):
    inks = np.array(Image.open(shared / "faults/cmyk-black.tif"))
    found = np.array(Image.open(result("cmyk-black.tif")))[::2, ::2]
    assert (np.median(found[inks.min(2) == 255], 0) <= (5, 5, 20)).all()


@pytest.mark.parametrize("wrap", [False, True])
def test_a_sphere(result, wrap):
    found = np.array(Image.open(result("sphere.jpg", wrap=wrap)), float)
    assert difference(found[0].mean(0), (150, 190, 241)).max() <= 3
    assert difference(found[:, 0], found[:, -1]).mean() <= np.abs(np.diff(found, axis=1)).mean((0, 2)).max()


def test_tags_and_sidecars(result):
    assert b"colrnclx\0\x09\0\x10" in result("hdr-tagged.avif").read_bytes()
    assert not read_picture(result("hdr-tagged.avif", format="jpg")).space.hdr
    assert b'Rating="4"' in Image.open(result("sidecar.jpg")).info["xmp"]
    with tifffile.TiffFile(result("geo.tif")) as tiff:
        geo = tiff.geotiff_metadata
    assert (geo["ModelPixelScale"], geo["ModelTiepoint"]) == ([5, 5, 0], [0, 0, 0, 5e5, 4e6, 0])
    assert geo["ProjectedCSTypeGeoKey"] == 32633
