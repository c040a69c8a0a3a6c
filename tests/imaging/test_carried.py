"""Text, maps, scales, sidecars and gain maps: each is carried over true to the output, or its loss is noted."""

import re
from dataclasses import replace
from io import BytesIO
from xml.dom import minidom

import numpy as np
import pytest
import pyvips
import tifffile
from PIL import Image, PngImagePlugin
from PIL.ExifTags import IFD, Base

from redetail.imaging.formats import png
from redetail.imaging.read import read_picture
from redetail.imaging.write import write_picture
from tests.helpers import difference, photo, save
from tests.imaging.test_metadata import exif_with
from tests.imaging.test_odd_files import with_chunk

RDF = '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" %s</rdf:RDF></x:xmpmeta>'  # noqa: E501


def test_a_pngs_text_stays_byte_for_byte_wherever_it_lay(upscale, tmp_path):
    text = PngImagePlugin.PngInfo()
    text.add_text("Title", "Café")
    text.add_itxt("parameters", "赤い納屋", zip=True)
    source = with_chunk(save(tmp_path / "a.png", photo(), pnginfo=text), b"tEXt", b'workflow\0{"nodes": []}', -12)
    out = upscale(source)
    given, found = (list(png.chunks_in(path, (b"tEXt", b"iTXt"))) for path in (source, out))
    assert found[:-1] == given and len(given) == 3 and Image.open(out).info["parameters"] == "赤い納屋"
    assert upscale(out, to="b.png").read_bytes().count(b"redetail stamp") == 1
    assert b"workflow" not in upscale(source, "--strip", to="c.png").read_bytes()
    upscale(source, to="d.jpg")
    assert "no place for its PNG text" in upscale.notes


@pytest.mark.parametrize("suffix", [".webp", ".png", ".tif", ".jpg", ".avif"])
def test_long_and_unknown_exif_is_kept_or_named(upscale, tmp_path, suffix):
    tags = {Base.Make: "workflow:" + "x" * 70_000, Base.Model: "prompt", Base.Rating: 4}
    found = Image.open(upscale(save(tmp_path / "a.webp", photo(), exif=exif_with(tags)), to=f"b{suffix}")).getexif()
    lost = {".jpg": ["Make"], ".avif": ["Make", "Rating"]}.get(suffix, [])
    assert [tag.name for tag in tags if found.get(tag) != tags[tag]] == lost
    assert [tag.name for tag in tags if tag.name in upscale.notes] == lost


def test_a_bigtiffs_exif_and_a_jpegs_comment_are_kept(upscale, tmp_path):
    exif = exif_with({Base.Model: "Z 9", IFD.Exif: {Base.LensModel: "A long lens"}})
    out = Image.open(upscale(save(tmp_path / "a.tif", photo(), exif=exif, big_tiff=True), to="a.jpg"))
    assert (out.getexif()[Base.Model], out.getexif().get_ifd(IFD.Exif)[Base.LensModel]) == ("Z 9", "A long lens")
    for name in ("b.jpg", "b.gif"):
        assert Image.open(upscale(save(tmp_path / name, photo(), comment=b"Aunt Ida"))).info["comment"] == b"Aunt Ida"


def test_a_motion_photos_video_and_a_depth_map_are_noted(tmp_path):
    path = save(tmp_path / "a.jpg", photo())
    path.write_bytes(path.read_bytes() + b"\0\0\0\x18ftypmp42")
    assert "video" in read_picture(path).notes[0]
    assert "depth map" in read_picture(save(path, photo(), xmp=b'<d GDepth:Data="AAAA"/>')).notes[0]
    save(path, photo(), format="MPO", save_all=True, append_images=[Image.fromarray(photo(8, 8))])
    assert "second picture" in read_picture(path).notes[0]


@pytest.mark.parametrize("flags", [(), ("--strip",)])
def test_a_gain_map_is_enlarged_with_the_picture(upscale, shared, flags):
    source = shared / "faults/gain-map.jpg"
    out = upscale(source, *flags)
    given, found = (pyvips.Image.uhdrload(str(path)) for path in (source, out))
    old, new = (Image.open(BytesIO(image.get("gainmap-data"))) for image in (given, found))
    assert new.size == (2 * old.width, 2 * old.height) and difference(new.reduce(2), old).mean() < 3
    assert found.uhdr2scRGB().avg() == pytest.approx(given.uhdr2scRGB().avg(), rel=0.02)
    assert out.read_bytes().endswith(bytes(read_picture(out).metadata.gain_map.jpeg)) and not upscale.notes
    upscale(source, *flags, to="b.png")
    assert "gain map" in upscale.notes


@pytest.mark.parametrize(("raster", "corner"), [(1, 0), (2, 0.5)], ids=["pixel is area", "pixel is point"])
def test_a_geotiff_stays_in_its_place(upscale, tmp_path, raster, corner):
    keys = (34735, "H", 12, (1, 1, 0, 2, 1025, 0, 1, raster, 3072, 0, 1, 32633))
    tags = [keys, (33550, "d", 3, (10, 10, 0)), (33922, "d", 6, (0, 0, 0, 5e5, 4e6, 0))]
    tifffile.imwrite(tmp_path / "a.tif", photo(), extratags=tags)
    matrix = np.array([[10, 2, 0, 5e5], [2, -10, 0, 4e6], [0, 0, 0, 0], [0, 0, 0, 1]])
    tifffile.imwrite(tmp_path / "b.tif", photo(), extratags=[keys, (34264, "d", 16, matrix.ravel().tolist())])
    with tifffile.TiffFile(upscale(tmp_path / "a.tif")) as a, tifffile.TiffFile(upscale(tmp_path / "b.tif")) as b:
        geo, moved = a.geotiff_metadata, np.array(b.geotiff_metadata["ModelTransformation"])
    assert geo["ModelPixelScale"] == [5, 5, 0] and geo["ProjectedCSTypeGeoKey"] == 32633
    assert geo["ModelTiepoint"] == [corner, corner, 0, 5e5, 4e6, 0]
    assert moved @ [64 - corner, 48 - corner, 0, 1] == pytest.approx(
        matrix @ [32 - corner, 24 - corner, 0, 1], abs=1e-6
    )
    upscale(tmp_path / "a.tif", to="a.png")
    assert "map position" in upscale.notes


def test_a_microscopes_scale_and_size_follow_the_output(upscale, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", photo()[..., 0], imagej=True, resolution=(2, 2), metadata={"unit": "um"})
    with tifffile.TiffFile(upscale(tmp_path / "a.tif")) as tiff:
        assert (tiff.pages[0].resolution, tiff.pages[0].resolutionunit, tiff.imagej_metadata["unit"]) == (
            (4, 4),
            1,
            "um",
        )
    tifffile.imwrite(tmp_path / "b.ome.tif", photo(), metadata={"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.25})
    with tifffile.TiffFile(upscale(tmp_path / "b.ome.tif")) as tiff:
        pixels = tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]["Pixels"]
        assert tiff.series[0].kind == "ome" and tiff.asarray().shape == (48, 64, 3)
    assert [pixels[name] for name in ("SizeX", "SizeY", "PhysicalSizeX", "PhysicalSizeY")] == [64, 48, 0.25, 0.125]


@pytest.mark.parametrize("name", ["a.xmp", "a.jpg.xmp", "a.XMP"])
@pytest.mark.parametrize("has_own", [False, True])
def test_a_sidecars_rating_is_carried_and_its_edits_are_not(upscale, tmp_path, name, has_own):
    xmp = 'xmlns:xmp="http://ns.adobe.com/xap/1.0/"'
    own = RDF % f'><rdf:Description {xmp} xmp:Label="Mine"><xmp:Rating>1</xmp:Rating></rdf:Description>'
    edits = 'xmlns:crs="http://ns.adobe.com/camera-raw-settings/1.0/" xmlns:dt="http://darktable.sf.net/"'
    description = '<rdf:Description xmp:Rating="4" crs:Exposure2012="+1"><dt:history>h</dt:history></rdf:Description>'
    (tmp_path / name).write_text(RDF % f"{xmp} {edits}>{description}")
    out = upscale(save(tmp_path / "a.jpg", photo(), xmp=own.encode() * has_own))
    packet = minidom.parseString(Image.open(out).info["xmp"]).toxml()
    assert re.findall(r'Rating(?:="|>)(\d)', packet) == ["4"] and ("Mine" in packet) == has_own
    assert "Exposure" not in packet and "history" not in packet and "edits" in upscale.notes
    (tmp_path / name).write_text("<cut")
    assert "could not be read" in read_picture(tmp_path / "a.jpg").notes[0]


@pytest.mark.parametrize(("full_width", "wraps"), [(32, True), (96, False)])
def test_a_panorama_that_goes_all_round_wraps_across_only(tmp_path, full_width, wraps):
    packet = b'<d GPano:ProjectionType="equirectangular" GPano:FullPanoWidthPixels="%d" %b="32"/>'
    found = read_picture(
        save(tmp_path / "a.jpg", photo(), xmp=packet % (full_width, b"GPano:CroppedAreaImageWidthPixels"))
    )
    assert found.wraps == (False, wraps)
    write_picture(tmp_path / "b.png", found, size=(16, 12))
    write_picture(tmp_path / "c.png", replace(found, pixels=np.roll(found.pixels, 16, 1)), size=(16, 12))
    turned_back = np.roll(read_picture(tmp_path / "c.png").pixels, 8, 1)
    assert np.array_equal(turned_back, read_picture(tmp_path / "b.png").pixels) == wraps
