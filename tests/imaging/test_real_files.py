"""What users' files look like, and the right result for each. The model is a plain bicubic enlargement."""

import struct
import zlib
from io import BytesIO

import numpy as np
import pillow_heif
import pytest
import pyvips
from PIL import Image, ImageOps
from PIL.ExifTags import IFD, Base

from redetail import errors
from redetail.imaging.read import open_reel, read_picture
from redetail.imaging.stamp import read_stamp
from tests.helpers import deep, difference, load_with_vips, photo, save

XMP = b'<x:xmpmeta><r dc:title="Harbour" tiff:Orientation="6" exif:PixelXDimension="32"/></x:xmpmeta>'
SOFT = np.array(Image.fromarray(photo(90, 120, 60, 90)).resize((4, 3)).resize((32, 24)))


def halved(path, mode="RGB"):
    return np.array(Image.open(path).convert(mode).reduce(2))


def camera_exif():
    exif = Image.Exif()
    exif.update({Base.Model: "Z 9", Base.Copyright: "© Zoë".encode(), Base.Artist: "José".encode("latin-1")})
    exif[IFD.Exif] = {Base.DateTimeOriginal: "2021:06:05 04:03:02", Base.ExifImageWidth: 32, Base.ExifImageHeight: 24}
    exif[IFD.GPSInfo] = {1: "N"}
    return exif.tobytes()


def p3_profile():
    return pyvips.Image.new_from_array(photo(), interpretation="srgb").icc_transform("p3").get("icc-profile-data")


@pytest.mark.parametrize(
    ("orientation", "suffix"), [*((n, ".jpg") for n in range(1, 9)), (6, ".tif"), (8, ".png"), (5, ".webp")]
)
def test_orientation_is_applied_once(upscale, tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[Base.Orientation] = orientation
    path = save(
        tmp_path / f"a{suffix}", SOFT, exif=exif, **({} if suffix == ".tif" else {"quality": 98, "subsampling": 0})
    )
    out = upscale(path)
    assert Image.open(out).getexif().get(Base.Orientation, 1) == 1
    with path.open("rb") as file:
        assert difference(halved(out), ImageOps.exif_transpose(Image.open(file))).mean() < 3


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".avif"])
def test_the_profile_is_kept_even_when_stripping(upscale, tmp_path, suffix):
    out = upscale(save(tmp_path / "a.png", SOFT, icc_profile=p3_profile()), "--strip", to=f"b{suffix}")
    assert Image.open(out).info["icc_profile"] == p3_profile()
    assert difference(halved(out), SOFT).mean() < 2
    assert read_stamp(out)


@pytest.mark.parametrize(
    ("source", "target"),
    [(".jpg", ".jpg"), (".jpg", ".png"), (".jpg", ".webp"), (".jpg", ".tif"), (".tif", ".tif"), (".tif", ".jpg")],
)
def test_metadata_is_kept_and_sizes_follow(upscale, tmp_path, source, target):
    path = save(tmp_path / f"a{source}", photo(), exif=camera_exif(), dpi=(300, 300))
    path.write_bytes(path.read_bytes().replace(b"?? Zo??", "© Zoë".encode()))  # Pillow writes a TIFF's text as ASCII
    out = upscale(path, to=f"b{target}")
    image = Image.open(out)
    exif = image.getexif()
    assert exif[Base.Model] == "Z 9"
    assert "© Zoë".encode() in out.read_bytes()
    assert exif[Base.Artist].startswith("Jos")
    inner = exif.get_ifd(IFD.Exif)
    assert (inner[Base.DateTimeOriginal], inner[Base.ExifImageWidth], inner[Base.ExifImageHeight]) == (
        "2021:06:05 04:03:02",
        64,
        48,
    )
    assert exif.get_ifd(IFD.GPSInfo)[1] == "N"
    assert float(exif[Base.XResolution]) * {2: 1, 3: 2.54}[exif[Base.ResolutionUnit]] == pytest.approx(300, abs=0.1)
    assert difference(halved(out), np.array(Image.open(path))).mean() < 5
    stripped = upscale(path, "--strip", to=f"c{target}").read_bytes()
    assert b"Z 9" not in stripped and b"2021:06" not in stripped


def test_xmp_and_captions_are_kept_without_thumbnails(upscale, tmp_path):
    image = pyvips.Image.new_from_buffer(
        save(tmp_path / "a.jpg", photo(), exif=camera_exif(), xmp=XMP).read_bytes(), ""
    ).copy()
    thumbnail = save(tmp_path / "thumbnail.jpg", photo(8, 8), comment="stale").read_bytes()
    resources = b"8BIM\x04\x0c\0\0\0\0\0\x05stale\0" + b"8BIM\x04\x04\0\0\0\0\0\x0c\x1c\x02\x78\0\x07caption"
    image.set_type(pyvips.GValue.blob_type, "jpeg-thumbnail-data", thumbnail)
    image.set_type(pyvips.GValue.blob_type, "iptc-data", b"Photoshop 3.0\0" + resources)
    image.jpegsave(str(tmp_path / "b.jpg"))
    assert (tmp_path / "b.jpg").read_bytes().count(b"stale") == 2
    out = upscale(tmp_path / "b.jpg")
    assert Image.open(out).info["xmp"] == XMP.replace(b'"6"', b'"1"').replace(b'"32"', b'"64"')
    assert b"caption" in out.read_bytes() and b"stale" not in out.read_bytes()


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("brightest", [200, 60000])
def test_16_bits_stay_16_bits(upscale, tmp_path, suffix, brightest):
    ramp = (
        np.linspace(brightest - 190, brightest, 40).round().astype(np.uint16)[None, :, None].repeat(8, 0).repeat(3, 2)
    )
    deep(ramp).write_to_file(str(tmp_path / f"a{suffix}"))
    out = load_with_vips(upscale(tmp_path / f"a{suffix}")).numpy()
    assert out.dtype == np.uint16
    assert difference(out[::2, ::2], ramp).max() <= 3


def test_16_bits_as_jpeg_are_scaled_with_a_note(upscale, tmp_path):
    deep(SOFT.astype(np.uint16) * 257).write_to_file(str(tmp_path / "a.png"))
    assert difference(halved(upscale(tmp_path / "a.png", "--format", "jpg")), SOFT).mean() < 2
    assert "16 bits" in upscale.notes


def test_a_float_tiff_stays_float(upscale, tmp_path):
    out = np.array(Image.open(upscale(save(tmp_path / "a.tif", np.full((5, 5), 0.123456, np.float32)))))
    assert out.dtype == np.float32 and np.allclose(out, 0.123456, atol=1e-6)


@pytest.mark.parametrize(
    ("mode", "suffix", "expected"),
    [
        ("L", ".png", "L"),
        ("LA", ".png", "LA"),
        ("1", ".png", "L"),
        ("1", ".tif", "L"),
        ("L", ".jpg", "L"),
        ("1", ".bmp", "L"),
        ("1", ".pbm", "L"),
    ],
)
def test_grey_stays_grey(upscale, tmp_path, mode, suffix, expected):
    image = Image.fromarray(SOFT).convert(mode, dither=Image.Dither.NONE)
    image.save(tmp_path / f"a{suffix}")
    out = upscale(tmp_path / f"a{suffix}")
    assert Image.open(out).mode == expected
    assert difference(halved(out, "L"), image.convert("L")).mean() < 8


def test_a_white_disc_on_transparent_green_has_no_fringe(upscale, tmp_path):
    inside = np.hypot(*np.mgrid[-16:16, -16:16]) < 9
    path = save(tmp_path / "a.png", np.where(inside[..., None], [255, 255, 255, 255], [0, 255, 0, 0]).astype(np.uint8))
    for flags in ((), ("--outscale", 1.5)):
        out = np.array(Image.open(upscale(path, *flags)))
        assert out[out[..., 3] > 0, :3].min() >= 254
        assert out[..., 3].mean() == pytest.approx(255 * inside.mean(), rel=0.03)
    assert np.array(Image.open(upscale(path, to="b.jpg"))).min() >= 250
    assert "flattened" in upscale.notes


@pytest.mark.parametrize("suffix", [".png", ".gif"])
@pytest.mark.parametrize("transparent", [False, True])
def test_a_palette_is_expanded(upscale, tmp_path, suffix, transparent):
    image = Image.fromarray(SOFT).quantize(16)
    image.save(tmp_path / f"a{suffix}", **({"transparency": 3} if transparent else {}))
    out = Image.open(upscale(tmp_path / f"a{suffix}", "--format", "png"))
    assert (out.format, out.mode) == ("PNG", "RGBA" if transparent else "RGB")
    assert len(out.getcolors(10_000)) > 256
    assert difference(out.convert("RGB").reduce(2), image.convert("RGB")).mean() < 8


@pytest.mark.parametrize("suffix", [".jpg", ".tif"])
@pytest.mark.parametrize("keep", ["icc", "none"])
def test_cmyk_is_converted(upscale, tmp_path, suffix, keep):
    colour = np.full((8, 8, 3), [170, 120, 90], np.uint8)
    pyvips.Image.new_from_array(colour, interpretation="srgb").icc_transform("cmyk").write_to_file(
        str(tmp_path / f"a{suffix}"), keep=keep
    )
    out = upscale(tmp_path / f"a{suffix}")
    assert Image.open(out).mode == "RGB" and "CMYK" in upscale.notes
    assert difference(halved(out), colour).max() < 12


def test_an_animated_avif_is_refused(cli, plain_x2, tmp_path):
    path = save(tmp_path / "a.avif", photo(), save_all=True, append_images=[Image.fromarray(photo(left=9))])
    cli("upscale", path, "-m", plain_x2).refused(1, path, "animated AVIF")
    assert list(tmp_path.iterdir()) == [path]


def test_a_scans_thumbnail_and_a_phones_depth_map_are_no_frames(upscale, tmp_path):
    pyvips.Image.new_from_array(photo(40, 40)).tiffsave(
        str(tmp_path / "a.tif"), pyramid=True, tile=True, tile_width=16, tile_height=16
    )
    assert Image.open(upscale(tmp_path / "a.tif")).size == (80, 80)
    path = save(tmp_path / "b.jpg", photo(), format="MPO", save_all=True, append_images=[Image.fromarray(photo(8, 8))])
    assert Image.open(upscale(path)).size == (64, 48)


@pytest.mark.parametrize("suffix", [".bmp", ".ppm", ".webp", ".avif"])
def test_other_formats_keep_their_format(upscale, tmp_path, suffix):
    out = upscale(save(tmp_path / f"a{suffix}", SOFT, quality=95))
    assert out.name == f"a{suffix}" and Image.open(out).format == suffix[1:].upper()
    assert difference(halved(out), SOFT).mean() < 4
    assert read_stamp(out)


def test_deep_ppm_keeps_its_depth(upscale, tmp_path):
    (tmp_path / "a.ppm").write_bytes(b"P6 2 2 1023\n" + struct.pack(">3H", 1, 512, 1023) * 4)
    (tmp_path / "b.ppm").write_bytes(b"P3 1 1 1023\n1 512 1023\n")
    for name in ("a.ppm", "b.ppm"):
        assert read_picture(upscale(tmp_path / name)).pixels[0, 0].tolist() == [64, 32800, 65535]


def test_heic_is_read_or_says_how_to_install_it(upscale, cli, plain_x2, tmp_path, monkeypatch):
    pillow_heif.from_pillow(Image.fromarray(SOFT)).save(tmp_path / "a.heic", quality=95, exif=camera_exif())
    out = upscale(tmp_path / "a.heic")
    assert difference(halved(out), SOFT).mean() < 4 and Image.open(out).getexif()[Base.Model] == "Z 9"
    monkeypatch.setattr(errors, "find_spec", lambda name: None)
    cli("upscale", tmp_path / "a.heic", "-m", plain_x2).refused(1, "a.heic", "pip install '.[heic]'")


@pytest.mark.parametrize(
    "name",
    ["png inside.jpg", "A.JPG", "a [1].png", "a[Q=1]", "照片.png", "[b]/c[0].png", "\udcff.png", "x" * 251 + ".png"],
)
def test_awkward_names(tmp_path, plain_x2, name):
    import redetail

    path = save(tmp_path / name, SOFT, format="PNG")
    outcome = redetail.restore_file(path, tmp_path / "out[x=1]", redetail.Options(model=plain_x2))
    assert outcome.output.name in (path.name, f"{path.name}.png")
    assert difference(halved(outcome.output), SOFT).mean() < 2


def test_jpeg_is_written_well_unless_told_otherwise(upscale, tmp_path):
    path = save(tmp_path / "a.jpg", photo(), quality=50)
    good, poor = Image.open(upscale(path)), Image.open(upscale(path, "--quality", 30, to="b.jpg"))
    assert [layer[1:3] for layer in good.layer] == [(1, 1)] * 3
    assert max(good.quantization[0]) <= 12 < min(poor.quantization[0])
    assert Image.open(upscale(path, "--ext", "png")).format == "PNG"


def test_a_lossless_webp_stays_lossless(upscale, tmp_path):
    for lossless in (True, False):
        path = save(tmp_path / f"{lossless}.webp", photo(), lossless=lossless, exif=camera_exif())
        assert open_reel(path).lossy == open_reel(upscale(path)).lossy == (not lossless)


def test_what_the_format_cannot_hold_is_refused_before_computing(cli, tmp_path, monkeypatch):
    monkeypatch.delattr("redetail.restore.model.Restoration")
    path = save(tmp_path / "a.png", np.zeros((8, 4096), np.uint8))
    cli("upscale", path, "-o", tmp_path / "b.webp").refused(1, "16,383")


def test_a_huge_header_is_refused_by_a_limit_that_a_flag_moves(cli, plain_x2, tmp_path):
    png = save(tmp_path / "small.png", photo()).read_bytes()
    header = b"IHDR" + struct.pack(">II", 100_000, 100_000) + png[24:29]
    (tmp_path / "a.png").write_bytes(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])
    (tmp_path / "a.ppm").write_bytes(b"P6 100000 100000 255\n")
    for name in ("a.png", "a.ppm"):
        cli("upscale", tmp_path / name, "-m", plain_x2).refused(1, name, "1,000,000,000", "--max-pixels")
    cli("upscale", tmp_path / "small.png", "-m", plain_x2, "--max-pixels", 767).refused(1, "767")
    assert cli("upscale", tmp_path / "small.png", "-m", plain_x2, "--max-pixels", 768).status == 0


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "GIF", "BMP", "PPM"])
@pytest.mark.parametrize("kept", [0.02, 0.7])
def test_a_file_that_is_cut_short_is_named(cli, plain_x2, tmp_path, format, kept):
    whole = BytesIO()
    Image.fromarray(photo(120, 160)).save(whole, format)
    path = tmp_path / f"a.{format.lower()}"
    path.write_bytes(whole.getvalue()[: int(kept * whole.tell())])
    cli("upscale", path, "-m", plain_x2).refused(1, path, "cut short")
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.jpg", b"", "empty"),
        ("a.jpg", b"hello", "not an image"),
        ("a.jpg", None, "No such file"),
        ("a.NEF", b"II*\0", "raw file"),
    ],
)
def test_what_is_no_image_is_named(cli, plain_x2, tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    cli("upscale", tmp_path / name, "-m", plain_x2, "-o", tmp_path / "out").refused(1, name, cause)
    assert not (tmp_path / "out").exists()
