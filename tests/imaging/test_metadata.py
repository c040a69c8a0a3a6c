"""Metadata that would be lost, or would lie about the output."""

import re
import struct

import numpy as np
import pillow_heif
import pytest
import pyvips
import tifffile
from PIL import Image, ImageCms, IptcImagePlugin, PngImagePlugin
from PIL.ExifTags import IFD, Base

from redetail import InputError
from redetail.imaging.read import read_picture
from redetail.imaging.stamp import Stamp
from redetail.imaging.write import Encoding, write_picture
from tests.helpers import photo, save
from tests.imaging.test_odd_files import with_chunk


def doubled(source, name, strip=False):
    found = read_picture(source)
    height, width, _ = found.pixels.shape
    encoding = Encoding(strip=strip, stamp=Stamp(*["0" * 16] * 3))
    write_picture(source.with_name(name), found, encoding, (2 * width, 2 * height))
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


# It has one entry, which leads to the directory of a preview.
NIKON = b"Nikon\0\2\x10\0\0MM\0*" + struct.pack(">IHHHIIIHHHIHHI", 8, 1, 0x11, 4, 1, 26, 0, 1, 0x103, 3, 1, 6, 0, 0)
PANASONIC, APPLE = b"Panasonic\0\0\0 offsets", b"Apple iOS\0\0\1MM\0\0"


@pytest.mark.parametrize("name", ["b.jpg", "b.png", "b.tif", "b.webp", "b.avif"])
@pytest.mark.parametrize("note", [PANASONIC, APPLE, NIKON], ids=["Panasonic", "Apple", "Nikon"])
def test_a_maker_note_is_kept_whole_or_left_out_with_a_note(tmp_path, name, note):
    kept = note not in {"b.tif": [PANASONIC], "b.avif": [PANASONIC, NIKON]}.get(name, [])
    found, out = read_picture(with_maker_note(tmp_path, note)), tmp_path / name
    notes = write_picture(out, found)
    assert (note in out.read_bytes()) == kept == ("maker note" not in " ".join(notes))


def test_a_tiffs_maker_note_is_left_out_with_a_note(tmp_path):
    path = save(tmp_path / "a.tif", photo(), exif=exif_with({IFD.Exif: {Base.MakerNote: b"Panasonic\0\0\0"}}))
    assert "maker note" in read_picture(path).notes[0] and b"Panasonic" not in doubled(path, "b.jpg").read_bytes()


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("place", ["as numbers", "as bytes", "among Photoshop's resources"])
def test_a_tiffs_captions_are_read_however_they_are_stored(tmp_path, order, place):
    captions = b"\x1c\2\x78\0\x0bThe harbour"
    resources = b"8BIM\4\4\0\0" + len(captions).to_bytes(4) + captions
    tag = {
        "as numbers": (33723, 4, 4, np.frombuffer(captions, f"{order}u4").tolist()),
        "as bytes": (33723, 7, 16, captions),
        "among Photoshop's resources": (34377, 1, len(resources), resources),
    }[place]
    tifffile.imwrite(tmp_path / "a.tif", photo(), byteorder=order, extratags=[tag])
    for name in ("b.jpg", "b.tif"):
        assert IptcImagePlugin.getiptcinfo(Image.open(doubled(tmp_path / "a.tif", name)))[2, 120] == b"The harbour"


@pytest.mark.parametrize(
    ("suffix", "space", "index", "is_adobe"),
    [(".jpg", 65535, "R03", True), (".jpg", 2, "", True), (".tif", 2, "", True), (".jpg", 65535, "R98", False)],
)
def test_adobe_rgb_as_cameras_mark_it_gets_a_profile(tmp_path, suffix, space, index, is_adobe):
    exif = exif_with({IFD.Exif: {Base.ColorSpace: space, IFD.Interop: {1: index}}})
    source = save(tmp_path / f"a{suffix}", np.full((8, 8, 3), (100, 160, 80), np.uint8), exif=exif)
    assert ("icc_profile" in Image.open(doubled(source, "b.png", strip=True)).info) == is_adobe
    assert Image.open(doubled(source, "b.bmp")).getpixel((4, 4))[0] == pytest.approx(57 if is_adobe else 100, abs=4)


def packet_of(description):
    return f"<x:xmpmeta><rdf:RDF><rdf:Description {description}/></rdf:RDF></x:xmpmeta>"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be"])
def test_xmp_in_a_png_is_utf_8_in_an_itxt_chunk(tmp_path, encoding):
    packet = packet_of('photoshop:City="Zürich"')
    out = doubled(save(tmp_path / "a.jpg", photo(), xmp=packet.encode(encoding)), "b.png")
    assert b"iTXtXML:com.adobe.xmp" in out.read_bytes() and Image.open(out).info["XML:com.adobe.xmp"] == packet


@pytest.mark.parametrize("length", [10, 70_000])
@pytest.mark.parametrize("name", ["b.jpg", "b.png"])
def test_extended_xmp_is_joined_or_left_out_with_a_note(cli, plain_x2, tmp_path, name, length):
    history = f'photoshop:History="{"a" * length}"'
    data, more = (
        save(tmp_path / "a.jpg", photo(), xmp=packet_of('dc:title="Mine"').encode()).read_bytes(),
        packet_of(history).encode(),
    )
    for start in range(0, len(more), 40_000):  # before the packet itself, and the last piece first
        body = (
            b"http://ns.adobe.com/xmp/extension/\0"
            + b"0" * 32
            + struct.pack(">II", len(more), start)
            + more[start:][:40_000]
        )
        data = data[:2] + b"\xff\xe1" + (len(body) + 2).to_bytes(2) + body + data[2:]
    (tmp_path / "a.jpg").write_bytes(data)
    said = cli("upscale", tmp_path / "a.jpg", "-m", plain_x2, "-o", tmp_path / name).err
    packet, fits = Image.open(tmp_path / name).info["xmp"].decode(), length < 100 or name == "b.png"
    assert 'dc:title="Mine"' in packet and (history in packet) == fits == ("extended XMP" not in said)


@pytest.mark.parametrize("error", [MemoryError(), pyvips.Error("unable to call pngload_source", "out of memory")])
def test_running_out_of_memory_is_not_called_damage(cli, tmp_path, monkeypatch, error):
    def failing(image):
        raise error

    monkeypatch.setattr(pyvips.Image, "numpy", failing)
    cli("denoise", save(tmp_path / "a.png", photo())).refused(1, "a.png: there is not enough memory")


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".webp", ".gif", ".avif", ".tif"])
@pytest.mark.parametrize("length", [20, 300])
def test_damage_is_named_without_a_librarys_words(tmp_path, suffix, length):
    path = save(tmp_path / f"a{suffix}", photo())
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(InputError, match=r"damaged|does not read") as raised:
        read_picture(path)
    assert not re.search("(?i)unable to call|vips|load|_", str(raised.value).removeprefix(str(path)))
