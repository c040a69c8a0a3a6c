"""Metadata that would be lost, or would lie about the output."""

import re
import struct

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms, PngImagePlugin
from PIL.ExifTags import IFD, Base

from redetail.imaging.read import read_photo
from redetail.imaging.stamp import Stamp
from redetail.imaging.write import Encoder, Encoding, write_photo
from tests.helpers import photo, save
from tests.imaging.test_odd_files import with_chunk


def doubled(source, name, strip=False):
    found = read_photo(source)
    height, width, _ = found.pixels.shape
    encoding = Encoding(strip=strip, size=(2 * width, 2 * height), stamp=Stamp(*["0" * 16] * 3))
    write_photo(source.with_name(name), found, encoding)
    return source.with_name(name)


def exif_with(tags):
    exif = Image.Exif()
    exif.update(tags)
    return exif.tobytes()


def test_a_bmps_header_gives_its_size_and_resolution(tmp_path):
    out = doubled(save(tmp_path / "a.bmp", photo(), dpi=(300, 300)), "b.bmp")
    assert struct.unpack_from("<I", out.read_bytes(), 2) == (out.stat().st_size,)
    assert Image.open(out).info["dpi"] == pytest.approx((300, 300), abs=0.1)


def test_a_pngs_primaries_become_a_profile_unless_they_are_srgbs(tmp_path):
    def with_green(x, y):
        points = struct.pack(">8I", 31270, 32900, 64000, 33000, x, y, 15000, 6000)
        return Image.open(doubled(with_chunk(save(tmp_path / "a.png", photo()), b"cHRM", points, 33), "b.png"))

    assert "icc_profile" not in with_green(30000, 60000).info
    profile = ImageCms.core.profile_frombytes(with_green(21000, 71000).info["icc_profile"])
    assert profile.green_colorant[0] == pytest.approx((0.2053, 0.6257, 0.0609), abs=0.002)  # as in Adobe RGB's own


@pytest.mark.parametrize("packed", [False, True])
def test_a_pngs_raw_profiles_are_read(tmp_path, packed):
    text = PngImagePlugin.PngInfo()
    for kind, data in {"exif": exif_with({Base.Make: "Maker", Base.Orientation: 6}), "xmp": b"<x>Keep me</x>"}.items():
        text.add_text(f"Raw profile type {kind}", f"\n{kind}\n{len(data):8}\n{data.hex(chr(10), -36)}\n", zip=packed)
    out = Image.open(doubled(save(tmp_path / "a.png", photo(), pnginfo=text), "b.png"))
    assert out.size == (48, 64) and out.getexif()[Base.Make] == "Maker" and "Keep me" in out.text["XML:com.adobe.xmp"]
    assert out.getexif()[Base.Orientation] == 1 and not [name for name in out.info if name.startswith("Raw")]


@pytest.mark.parametrize("suffix", [".heic", ".avif", ".webp", ".png"])
def test_a_resolution_that_only_exif_gives_is_kept(tmp_path, suffix):
    path, exif = (
        tmp_path / f"a{suffix}",
        exif_with({Base.XResolution: 300.0, Base.YResolution: 300.0, Base.ResolutionUnit: 2}),
    )
    image = Image.fromarray(photo())
    (pillow_heif.from_pillow(image) if suffix == ".heic" else image).save(path, exif=exif)
    assert Image.open(doubled(path, "b.jpg")).info["dpi"] == pytest.approx((300, 300))


def test_xmp_forgets_a_video_and_a_gain_map_and_scales_a_panorama(tmp_path):
    packet = (
        b'<d xmp:Label="Keep me"%b GPano:CroppedAreaImageWidthPixels="%d" GPano:FullPanoWidthPixels="%d">%b'
        b"<GPano:CroppedAreaImageHeightPixels>%d</GPano:CroppedAreaImageHeightPixels>"
        b"<GPano:CroppedAreaTopPixels>%d</GPano:CroppedAreaTopPixels></d>"
    )
    attributes = b""" GCamera:MotionPhoto="1" GCamera:MicroVideoOffset='99'\nhdrgm:Version="1.0\""""
    elements = b'<Container:Directory><Container:Item Item:Mime="video/mp4"/></Container:Directory><hdrgm:Gamma/>'
    path = save(tmp_path / "a.jpg", photo(), xmp=packet % (attributes, 32, 96, elements, 24, 7))
    assert Image.open(doubled(path, "b.jpg")).info["xmp"] == packet % (b"", 64, 192, b"", 48, 14)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_face_region_stays_on_its_face(tmp_path, orientation):
    pixels = np.zeros((20, 40), np.uint8)
    pixels[2:8, 4:12] = 255
    packet = (
        b'<d><mwg-rs:AppliedToDimensions stDim:w="40" stDim:h="20"/><mwg-rs:Area stArea:x="0.2" stArea:y="0.25">'
        b'<stArea:w>0.2</stArea:w><stArea:h>0.3</stArea:h></mwg-rs:Area><r MPReg:Rectangle="0.1, 0.1, 0.2, 0.3"/></d>'
    )
    path = save(tmp_path / "a.jpg", pixels, xmp=packet, exif=exif_with({Base.Orientation: orientation}))
    out = Image.open(doubled(path, "b.jpg"))
    left, top, right, bottom = np.divide(out.point(lambda level: level // 128).getbbox(), out.size * 2)
    size = right - left, bottom - top
    expected = [*out.size, (left + right) / 2, (top + bottom) / 2, *size, left, top, *size]
    assert list(map(float, re.findall(rb"[\d.]+", out.info["xmp"]))) == pytest.approx(expected, abs=0.03)


def with_maker_note(folder, note):
    """The EXIF also has a thumbnail, in a second directory."""
    block = exif_with({Base.Orientation: 6, IFD.Exif: {Base.MakerNote: note, Base.ExifImageWidth: 32}})[6:]
    link, thumbnail = 10 + 12 * block[9], b"\xff\xd8stale\xff\xd9"
    second = struct.pack(">HHHIIHHIII", 2, 513, 4, 1, len(block) + 30, 514, 4, 1, len(thumbnail), 0) + thumbnail
    block = block[:link] + struct.pack(">I", len(block)) + block[link + 4 :] + second
    return save(folder / "a.jpg", photo(), exif=b"Exif\0\0" + block, xmp=b"<x/>")


def test_a_maker_note_keeps_its_place_in_a_jpeg(tmp_path):
    source = with_maker_note(tmp_path, note := b"Panasonic\0\0\0 offsets")
    out = Image.open(doubled(source, "b.jpg"))
    assert out.info["exif"].index(note) == Image.open(source).info["exif"].index(note)
    assert (out.getexif()[Base.Orientation], out.getexif().get_ifd(IFD.Exif)[Base.ExifImageWidth]) == (1, 48)
    assert b"stale" not in out.info["exif"] and not out.getexif().get_ifd(IFD.IFD1) and out.info["xmp"] == b"<x/>"
    assert np.array(out).shape == (64, 48, 3) and note not in doubled(source, "c.jpg", strip=True).read_bytes()


@pytest.mark.parametrize("name", ["b.png", "b.tif", "b.webp"])
@pytest.mark.parametrize(("note", "movable"), [(b"Panasonic\0\0\0 offsets", False), (b"Apple iOS\0\0\1MM\0\0", True)])
def test_elsewhere_a_maker_note_is_kept_only_if_it_can_be_moved(tmp_path, name, note, movable):
    found, out = read_photo(with_maker_note(tmp_path, note)), tmp_path / name
    encoder = Encoder(out, found, Encoding())
    encoder.spool([found.pixels])
    encoder.encode(out)
    assert (note in out.read_bytes()) == movable == ("maker note" not in " ".join(encoder.notes))


def test_a_tiffs_maker_note_is_left_out_with_a_note(tmp_path):
    path = save(tmp_path / "a.tif", photo(), exif=exif_with({IFD.Exif: {Base.MakerNote: b"Panasonic\0\0\0"}}))
    assert "maker note" in read_photo(path).notes[0] and b"Panasonic" not in doubled(path, "b.jpg").read_bytes()
