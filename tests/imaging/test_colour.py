"""Colour spaces, ranges and kinds of alpha, from a file or an array to the networks and back."""

from dataclasses import replace

import numpy as np
import pillow_heif
import pytest
import pyvips
import tifffile
from PIL import Image, ImageCms

import redetail
from redetail.imaging.colour import SRGB_POINTS, Space, coded_space, space_from, to_linear
from redetail.imaging.picture import Picture
from redetail.imaging.read import read_picture
from redetail.imaging.spaces import WorkingSpace
from redetail.imaging.write import write_picture
from tests.helpers import decibels, difference, photo, save
from tests.imaging.test_odd_files import with_chunk

TRUTH = photo(64, 96) / np.float32(255)
NOISY = (TRUTH + np.random.default_rng(0).normal(0, 0.04, TRUTH.shape)).clip(0, 1).astype(np.float32)
LINEAR = space_from(SRGB_POINTS, 1.0)
REC_709_TO_2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])  # BT.2087


def restored(folder, pixels, profile=None, **settings):
    tifffile.imwrite(folder / "a.tif", pixels, photometric="rgb", iccprofile=profile)
    redetail.restore_file(folder / "a.tif", folder / "b.tif", redetail.Options(overwrite=True, **settings))
    return tifffile.imread(folder / "b.tif")


def deep(values):
    return (values * 65535).round().astype(np.uint16)


def test_linear_light_is_denoised_as_well_as_its_srgb_twin(tmp_path):
    twin = restored(tmp_path, deep(NOISY), task="denoise") / 65535
    light = restored(tmp_path, deep(to_linear(NOISY)), LINEAR.profile, task="denoise") / 65535
    found = np.where(light > 0.0031308, 1.055 * light ** (1 / 2.4) - 0.055, 12.92 * light)
    assert decibels(found, TRUTH, 1) > decibels(twin, TRUTH, 1) - 0.7 > decibels(NOISY, TRUTH, 1) + 2


@pytest.mark.parametrize("white", [255, 65535])
def test_floats_in_any_range_give_the_same_picture_as_file_or_array(tmp_path, white):
    plain, found = (restored(tmp_path, NOISY * peak, task="denoise", model="atd-tiny-denoise") for peak in (1, white))
    assert decibels(found / white, plain, 1) > 55
    assert difference(redetail.load("atd-tiny-denoise")(NOISY * white), found).max() < 1e-5 * white


@pytest.mark.parametrize(("gain", "sun", "white"), [(1, 9000, 1), (3, 200, 1), (20, 0, 255), (4095, 0, 65535)])
def test_the_white_of_floats_is_told_from_most_of_the_picture(tmp_path, gain, sun, white):
    pixels = TRUTH * gain
    pixels[:8, :8] = sun
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="rgb")
    assert read_picture(tmp_path / "a.tif").white == white


def test_a_sun_rings_nowhere_and_changes_nothing_far_from_it(tmp_path):
    sunny = TRUTH.copy()
    sunny[8:16, 8:16] = 9000
    # ATD looks across the whole picture, so the plain one has a white spot in the sun's place.
    plain, found = (restored(tmp_path, pixels, outscale=1.5) for pixels in (sunny.clip(max=1), sunny))
    assert found.min() >= 0 and found.sum() == pytest.approx(2.25 * sunny.sum(), rel=0.01)
    assert np.array_equal(found[28:], plain[28:]) and np.array_equal(found[:, 28:], plain[:, 28:])


@pytest.mark.parametrize("space", [Space(), LINEAR], ids=["srgb", "linear"])
def test_a_reference_is_brought_into_the_inputs_space(space):
    light = to_linear(TRUTH)
    own = Picture(deep(light if space == LINEAR else TRUTH), space)
    wide = Picture(deep(light @ REC_709_TO_2020.T), coded_space(9, 8, 3))
    working = WorkingSpace.of(own)
    assert difference(working.encode(wide).pixels, TRUTH).max() < 0.004
    assert working.encode(Picture(photo()[..., :1])).colour.shape[2] == 1
    assert np.array_equal(working.decode(working.encode(own).pixels), own.pixels)


def test_an_ordinary_picture_is_not_copied_and_a_damaged_profile_counts_as_srgb():
    pictures = [Picture(photo(), Space(profile)) for profile in (b"", pyvips.Image.profile_load("srgb"), b"RGB " * 50)]
    assert all(WorkingSpace.of(own).encode(other) is other for own in pictures for other in pictures)


@pytest.mark.parametrize("bits", [8, 16])
def test_lab_is_read_as_littlecms_reads_it(tmp_path, bits):
    lab = Image.new("RGB", (4, 4), (100, 160, 230)).convert("LAB")
    to_rgb = ImageCms.buildTransform(
        ImageCms.createProfile("LAB"), ImageCms.createProfile("sRGB"), "LAB", "RGB", flags=ImageCms.Flags.NOOPTIMIZE
    )
    stored = np.array(lab) if bits == 8 else np.array(lab) * np.uint16([257, 256, 256])
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="cielab")
    assert difference(read_picture(tmp_path / "a.tif").pixels / 257, to_rgb.apply(lab)).max() <= 1


def test_full_ink_is_black(tmp_path):
    Image.new("CMYK", (4, 4), (255,) * 4).save(tmp_path / "a.tif")
    assert (read_picture(tmp_path / "a.tif").pixels <= (5, 5, 20)).all()


@pytest.mark.parametrize("suffix", [".avif", ".heic", ".tif"])
def test_premultiplied_colour_is_divided_by_its_alpha(tmp_path, suffix):
    stored, path = np.full((16, 16, 4), (120, 100, 80, 128), np.uint8), tmp_path / f"a{suffix}"
    if suffix == ".heic":
        pillow_heif.from_bytes("RGBa", (16, 16), stored.tobytes()).save(path, quality=-1, chroma=444)
    elif suffix == ".avif":
        save(path, stored, alpha_premultiplied=True, quality=100)
    else:
        tifffile.imwrite(path, stored, extrasamples=["assocalpha"], compression="zstd")
    # Pillow multiplies what it is given, and the others take it as it is.
    expected = stored if suffix == ".avif" else stored * [2, 2, 2, 1]
    assert difference(read_picture(path).pixels, expected).max() <= 3


@pytest.mark.parametrize("levels", ["limited", "full"])
def test_grey_in_videos_range_is_stretched(tmp_path, levels):
    bands = np.uint8([0, 128, 255]).repeat(16)[None].repeat(16, 0)
    stored = (bands * (219 / 255) + 16).round().astype(np.uint8) if levels == "limited" else bands
    path = save(tmp_path / "a.avif", stored, quality=100, subsampling="4:0:0")
    data = path.read_bytes()
    flag = data.index(b"nclx") + 10
    path.write_bytes(data[:flag] + (b"\0" if levels == "limited" else b"\x80") + data[flag + 1 :])
    assert difference(read_picture(path).pixels[..., 0], bands).max() <= 2


def test_hdr_keeps_its_tag_or_is_converted(tmp_path):
    # In PQ, 0.4274 is 43.8 nits, which is sRGB's 128 beside a paper white of 203; and 0.7518 is 1,000 nits.
    signal = deep(np.array([0.4274, 0.7518]).repeat(16)[None, :, None].repeat(16, 0).repeat(3, 2))
    signal[8:, :16, 1:] = 9000
    write_picture(tmp_path / "a.png", Picture(signal))
    found = read_picture(with_chunk(tmp_path / "a.png", b"cICP", bytes([9, 16, 0, 1]), 33))
    for name in ("b.avif", "b.png"):
        write_picture(tmp_path / name, found)
        again = read_picture(tmp_path / name)
        assert again.space.hdr == (9, 16) and difference(again.pixels, signal).mean() < 200
    assert difference(Image.open(tmp_path / "b.avif"), signal / 257).mean() < 1
    assert "converted to sRGB" in write_picture(tmp_path / "b.tif", found)[0]
    assert tifffile.imread(tmp_path / "b.tif")[0, ::16] / 257 == pytest.approx(np.repeat([[128], [255]], 3, 1), abs=1.5)


@pytest.mark.parametrize("channels", [1, 3])
def test_a_pngs_gamma_becomes_a_profile(tmp_path, channels):
    write_picture(tmp_path / "a.png", Picture(deep(to_linear(TRUTH[..., :channels]))))
    found = read_picture(with_chunk(tmp_path / "a.png", b"gAMA", (100_000).to_bytes(4), 33))
    assert "converted to sRGB" in write_picture(tmp_path / "b.webp", found)[0]
    assert difference(read_picture(tmp_path / "b.webp").pixels[..., :channels], TRUTH[..., :channels] * 255).max() <= 1


@pytest.mark.parametrize("name", ["a.png", "a.webp", "a.tga", "a.tif", "a.bmp"])
def test_colour_under_alpha_that_is_data_is_kept(tmp_path, name):
    colour = np.full((8, 8, 3), (200, 100, 50), np.uint8)
    picture = replace(Picture(np.dstack([colour, np.eye(8, dtype=np.uint8) * 255])), alpha="data")
    write_picture(tmp_path / name, picture, size=(12, 12))
    assert (np.array(Image.open(tmp_path / name))[..., :3] == (200, 100, 50)).all()
