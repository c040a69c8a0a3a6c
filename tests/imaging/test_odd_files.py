"""Files that bend their format, as real ones do."""

import struct
import zlib

import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, IptcImagePlugin, PngImagePlugin
from PIL.ExifTags import IFD

from redetail import InputError
from redetail.imaging.read import read_picture
from redetail.imaging.write import Encoding, write_aid, write_picture
from tests.helpers import photo, save


def with_chunk(path, kind, data, at):
    png = path.read_bytes()
    path.write_bytes(
        png[:at] + struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data)) + png[at:]
    )
    return path


def converted(source, target):
    write_picture(target, read_picture(source), Encoding())
    return target


def test_writing_one_path_twice_gives_the_second_picture(tmp_path):
    for level in (10, 200):
        write_aid(tmp_path / "a.png", np.full((4, 4, 3), level, np.uint8))
        assert read_picture(tmp_path / "a.png").pixels.max() == level


def test_a_jpeg_that_ends_early_is_refused_and_one_with_stray_bytes_is_read(tmp_path):
    path = save(tmp_path / "a.jpg", photo(80, 120))
    whole, expected = path.read_bytes(), read_picture(path).pixels
    path.write_bytes(whole.replace(b"\xff\xda", b"xx\xff\xda"))
    assert np.array_equal(read_picture(path).pixels, expected)
    path.write_bytes(whole[: len(whole) * 2 // 3] + b"\xff\xd9")
    with pytest.raises(InputError, match="cut short"):
        read_picture(path)


def test_exif_of_the_wrong_type_and_text_in_any_script_reach_a_tiff(tmp_path):
    exif = Image.Exif()
    exif[IFD.GPSInfo] = {6: 5.0}
    exif[IFD.Exif] = {0xA430: "JosXX"}
    block = (
        exif.tobytes()
        .replace(b"\0\x06\0\x05", b"\0\x06\0\x0a")
        .replace(b"\0\0\0\x05\0\0\0\x01", struct.pack(">ii", -5, 1))
    )
    source = save(tmp_path / "a.jpg", photo(), exif=block.replace(b"XX", "é".encode()))
    out = converted(converted(source, tmp_path / "b.tif"), tmp_path / "c.tif")
    assert Image.open(out).getexif().get_ifd(IFD.GPSInfo)[6] == -5 and "José".encode() in out.read_bytes()


def test_captions_pass_between_jpeg_and_tiff(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", photo(), extratags=[(33723, 7, 12, b"\x1c\x02\x78\0\x07caption")])
    for source, target in (("a.tif", "b.jpg"), ("b.jpg", "c.tif"), ("c.tif", "d.jpg")):
        converted(tmp_path / source, tmp_path / target)
    assert IptcImagePlugin.getiptcinfo(Image.open(tmp_path / "d.jpg")) == {(2, 120): b"caption"}


def test_a_tiff_with_its_thumbnail_first_or_a_channel_that_is_not_alpha(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(photo(6, 8), subfiletype=1)
        tiff.write(np.dstack([photo(), np.zeros((24, 32), np.uint8)]), extrasamples=["unspecified"])
    found = read_picture(tmp_path / "a.tif")
    assert np.array_equal(found.pixels, photo()) and "extra channel" in found.notes[0]


def test_a_png_with_exif_after_its_pixels_and_long_xmp(tmp_path):
    exif, text = Image.Exif(), PngImagePlugin.PngInfo()
    exif[0x0112] = 6
    text.add_itxt("XML:com.adobe.xmp", "x" * 2_000_000, zip=True)
    path = with_chunk(save(tmp_path / "a.png", photo(), pnginfo=text), b"eXIf", exif.tobytes()[6:], -12)
    assert np.array_equal(read_picture(path).pixels, np.rot90(photo(), -1))


def test_a_colour_space_given_by_numbers_gets_a_profile(tmp_path):
    pillow_heif.from_pillow(Image.fromarray(photo())).save(
        tmp_path / "a.heic", color_primaries=12, transfer_characteristics=13
    )
    with_chunk(save(tmp_path / "p3.png", photo()), b"cICP", bytes([12, 13, 0, 1]), 33)
    for name in ("a.heic", "p3.png"):
        assert "icc_profile" in Image.open(converted(tmp_path / name, tmp_path / "out.jpg")).info
