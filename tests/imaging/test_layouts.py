"""Unusual ways to store pixels. Each is read right, or refused by its true cause."""

import struct
from io import BytesIO

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import pyvips
import tifffile
from PIL import Image, ImageCms

from redetail import InputError, errors
from redetail.imaging import draft
from redetail.imaging.picture import Picture
from redetail.imaging.read import open_reel, read_picture
from redetail.imaging.write import write_picture
from tests.helpers import deep, difference, load_with_vips, photo

RGB = photo(32, 48)
GREY = RGB[..., :1]
P3 = pyvips.Image.profile_load("p3")
TILED = {"tile": (16, 16)}


def levels(path):
    """In 0..255, whatever the depth."""
    pixels = read_picture(path).pixels
    return pixels * (255 / (1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max))


def tiff(folder, pixels, photometric="rgb", **options):
    tifffile.imwrite(folder / "a.tif", pixels.squeeze(), photometric=photometric, **options)
    return folder / "a.tif"


def with_tag(path, name, value):
    with tifffile.TiffFile(path, mode="r+b") as file:
        file.pages[0].tags[name].overwrite(value)
    return path


def bmp(folder, rows, bits, masks=(0, 0, 0, 0), packing=3, space=b"sRGB", profile=b""):
    data = rows[::-1].tobytes()
    header = struct.pack("<I2i2H10I", 124, 48, 32, 1, bits, packing, len(data), 0, 0, 0, 0, *masks) + space[::-1]
    header += bytes(52) + struct.pack("<3I", 124 + len(data), len(profile), 0)
    (folder / "a.bmp").write_bytes(b"BM" + struct.pack("<3I", 0, 0, 138) + header + data + profile)
    return folder / "a.bmp"


def packed(pixels, bits):
    return (pixels / 255 * (2**bits - 1)).round().astype(np.uint16)


PLANES, PURPLES = RGB.transpose(2, 0, 1), np.outer([257, 0, 257], range(256)).astype(np.uint16)
LAYOUTS = {  # the truth, and how it is stored
    "lzma": (RGB, RGB, "rgb", {"compression": "lzma"}),
    "zstd": (RGB, RGB, "rgb", {"compression": "zstd", "byteorder": ">", "bigtiff": True}),
    "planar": (RGB, PLANES, "rgb", {"planarconfig": "separate"}),
    "planar alpha": (RGB[..., :2], PLANES[:2], "minisblack", {"planarconfig": "separate", "extrasamples": [2]}),
    "double": (RGB, RGB / 255, "rgb", {}),
    "ycbcr": (RGB, np.array(Image.fromarray(RGB).convert("YCbCr")), "ycbcr", {}),
    "lab": (RGB, np.array(Image.fromarray(RGB).convert("LAB")), "cielab", {}),
    "palette": (GREY * [1, 0, 1], GREY, "palette", {"colormap": PURPLES}),
    "10 bits": (RGB, packed(RGB, 10), "rgb", {"bitspersample": 10}),
    "14 bits": (GREY, packed(GREY, 14), "minisblack", {"bitspersample": 14}),
    "inverted 12 bits": (GREY, packed(255 - GREY, 12), "miniswhite", {"bitspersample": 12}),
    "inverted float": (GREY, np.float32(1 - GREY / 255), "miniswhite", {}),
    "inverted bit": ((GREY > 99) * 255, GREY <= 99, "miniswhite", {}),
}


@pytest.mark.parametrize("tiles", [{}, TILED], ids=["strips", "tiles"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_tiff_of_any_layout_is_read_right(tmp_path, layout, tiles):
    truth, pixels, photometric, options = LAYOUTS[layout]
    assert difference(levels(tiff(tmp_path, pixels, photometric, **options, **tiles)), truth).mean() < 1.5


def test_a_tiff_that_libvips_does_not_decode_keeps_its_metadata(tmp_path):
    tags = [(274, "H", 1, 6), (700, "B", 4, b"<x/>"), (271, "s", 0, "Maker")]
    path = tiff(tmp_path, RGB, compression="zstd", iccprofile=P3, resolution=(300, 600), extratags=tags)
    found = read_picture(path)
    assert np.array_equal(found.pixels, np.rot90(RGB, -1)) and open_reel(path).sizes == [(32, 48)]
    assert found.space.profile == P3 and found.metadata.xmp == b"<x/>"
    assert b"Maker" in found.metadata.exif and found.metadata.resolution == pytest.approx((600 / 25.4, 300 / 25.4))


def test_subsampled_ycbcr_gains_no_alpha(tmp_path):
    blocks = np.resize(np.uint8([100, 100, 100, 100, 128, 128]), (32, 48, 3))  # four of Y, then Cb and Cr
    path = with_tag(tiff(tmp_path, blocks, "ycbcr"), "YCbCrSubSampling", (2, 2))
    assert np.array_equal(read_picture(path).pixels, np.full((32, 48, 3), 100))


@pytest.mark.parametrize("compression", [None, "lzw", "jpeg"])
def test_a_tiled_tiff_that_is_cut_short_is_refused(tmp_path, compression):
    path = tiff(tmp_path, RGB, compression=compression, **TILED)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(InputError, match="cut short"):
        read_picture(path)


def test_the_pages_of_a_big_endian_bigtiff_are_told_from_its_preview(tmp_path):
    tiff(tmp_path, RGB[::4, ::4], subfiletype=1, bigtiff=True, byteorder=">")
    assert np.array_equal(read_picture(tiff(tmp_path, RGB, append=True)).pixels, RGB)
    assert open_reel(tiff(tmp_path, RGB, append=True)).sizes == [(48, 32)] * 2


def test_a_sound_file_that_is_not_read_is_not_called_damaged(tmp_path):
    def refusal(path):
        with pytest.raises(InputError) as caught:
            read_picture(path)
        assert "damaged" not in str(caught.value).removeprefix(str(path))
        return str(caught.value)

    assert "THUNDERSCAN" in refusal(with_tag(tiff(tmp_path, RGB), "Compression", 32809))
    assert "LINEAR_RAW" in refusal(with_tag(tiff(tmp_path, RGB), "PhotometricInterpretation", 34892))
    assert "8 or 16 bits" in refusal(tiff(tmp_path, RGB.astype(np.int32)))
    with tifffile.TiffWriter(tmp_path / "raw.tif") as raw:
        raw.write(RGB[::4, ::4], subfiletype=1, subifds=1)
        raw.write(RGB)
    assert "only its preview" in refusal(tmp_path / "raw.tif")
    assert "compression" in refusal(bmp(tmp_path, RGB, 24, packing=5))
    (tmp_path / "a.jpg").write_bytes(imagecodecs.jpeg8_encode(RGB.astype(np.uint16) * 16, bitspersample=12))
    assert "precision 12" in refusal(tmp_path / "a.jpg")


@pytest.mark.parametrize("depths", [(4, 4, 4), (5, 6, 5), (5, 5, 5, 1), (10, 10, 10), (10, 10, 10, 2), (8, 8, 8, 8)])
def test_a_bmp_may_have_any_bit_fields(tmp_path, depths):
    peaks, shifts, size = 2 ** np.array(depths) - 1, np.cumsum((0, *depths[:-1])), 2 if sum(depths) <= 16 else 4
    stored = (np.dstack([RGB, GREY])[..., : len(depths)] / 255 * peaks).round().astype(int)
    path = bmp(tmp_path, (stored << shifts).sum(2).astype(f"<u{size}"), 8 * size, [*peaks << shifts, 0][:4])
    assert difference(levels(path), stored / peaks * 255).max() <= 0.5


def test_a_bmps_profile_is_kept_or_noted(tmp_path):
    found = read_picture(bmp(tmp_path, RGB[..., ::-1], 24, packing=0, space=b"MBED", profile=P3))
    assert np.array_equal(found.pixels, RGB) and found.space.profile == P3
    assert (
        "colour space" in read_picture(bmp(tmp_path, RGB, 24, packing=0, space=b"LINK", profile=b"C:\\a.icc")).notes[0]
    )


def test_of_several_stills_the_primary_one_is_read(tmp_path):
    stills = pillow_heif.from_pillow(Image.new("RGB", (32, 32)))
    stills.add_from_pillow(Image.fromarray(RGB))
    stills.save(tmp_path / "a.heic", primary_index=1, quality=95)
    pages = pyvips.Image.new_from_array(np.vstack([RGB, RGB * 0]), interpretation="srgb")
    pages.heifsave(str(tmp_path / "a.avif"), page_height=32, compression="av1", Q=95, effort=0)
    for found in map(read_picture, (tmp_path / "a.heic", tmp_path / "a.avif")):
        assert difference(found.pixels, RGB).mean() < 4 and "2 stills" in found.notes[0]


def test_deep_white_and_opaque_are_65535(tmp_path):
    white = np.full((16, 16, 4), 65535, np.uint16)
    pillow_heif.from_bytes("RGBA;16", (16, 16), white.tobytes()).save(tmp_path / "10.heic", quality=-1)
    for bits in (10, 12):
        deep(white).heifsave(str(tmp_path / f"{bits}.avif"), compression="av1", bitdepth=bits, lossless=True, effort=0)
    assert [read_picture(path).pixels.min() for path in tmp_path.iterdir()] == [65535] * 3


def test_jpeg_xl_is_read_at_its_depth_and_with_its_metadata(tmp_path, monkeypatch):
    path, jpeg, exif = tmp_path / "a.jxl", BytesIO(), Image.Exif()
    path.write_bytes(imagecodecs.jpegxl_encode(RGB * np.uint16(251), lossless=True, effort=1))
    assert np.array_equal(read_picture(path).pixels, RGB * np.uint16(251)) and "sRGB" in read_picture(path).notes[0]
    exif.update({0x0110: "Z 9", 0x0112: 6})
    Image.fromarray(RGB).save(jpeg, "JPEG", quality=98, subsampling=0, exif=exif, icc_profile=P3)
    path.write_bytes(imagecodecs.jpegxl_encode_jpeg(jpeg.getvalue()))
    found = read_picture(path)
    assert difference(found.pixels, np.rot90(RGB, -1)).mean() < 2 and b"Z 9" in found.metadata.exif
    assert "P3" in ImageCms.getProfileDescription(BytesIO(found.space.profile))
    monkeypatch.setattr(errors, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install '.\[jxl\]'"):
        read_picture(path)


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGB", "RGBA"])
@pytest.mark.parametrize("options", [{}, {"rle": True, "orientation": 1}])
def test_a_tga_is_read_and_written(upscale, tmp_path, mode, options):
    image = Image.fromarray(np.dstack([RGB, GREY | 1])).convert("RGB" if mode == "P" else mode).convert(mode)
    image.save(tmp_path / "a.tga", **options)
    expected = image.convert(mode.replace("P", "RGB"))
    assert np.array_equal(read_picture(tmp_path / "a.tga").pixels.squeeze(), expected)
    out = Image.open(path := upscale(tmp_path / "a.tga"))
    assert (out.format, out.mode, out.size) == ("TGA", expected.mode, (96, 64))
    assert path.read_bytes().endswith(b"TRUEVISION-XFILE.\0")


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("shape", [(1, 1, 1), (37, 1, 2), (37, 53, 3), (2, 300, 4)])
def test_what_is_encoded_in_bands_decodes_to_the_same_values(tmp_path, monkeypatch, suffix, dtype, shape):
    monkeypatch.setattr(draft, "_BAND", 500)
    random = np.random.default_rng(0)
    pixels = (random.integers(0, 65536, shape) >> random.integers(0, 15, shape)).astype(dtype)  # with many ties
    write_picture(path := tmp_path / f"a{suffix}", Picture(pixels))
    assert np.array_equal(load_with_vips(path).numpy().reshape(shape), pixels)
