"""Files that hold many pictures. What is written is checked with Pillow's, tifffile's and zipfile's own readers."""

import json
import struct
import zipfile
from io import BytesIO

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageSequence

from redetail import InputError
from redetail.imaging import contents
from redetail.imaging.formats import comic, tiff_writer
from redetail.imaging.read import open_reel, read_picture
from redetail.imaging.stamp import AID, is_unedited
from redetail.imaging.streams import split_stream
from redetail.imaging.write import Encoder, Encoding, check_fits
from tests.helpers import difference, photo, save

DELAYS = [40, 0, 250, 70]


def doubled(source, target, change=lambda pixels: pixels, **settings):
    reel = open_reel(source)
    check_fits(target, reel, [(2 * width, 2 * height) for width, height in reel.sizes])
    with Encoder(target, target, Encoding(stamp=AID, **settings), reel) as encoder:
        for picture in reel:
            encoder.add(picture, [change(picture.pixels.repeat(2, 0).repeat(2, 1))])
        encoder.finish()
    assert is_unedited(target)
    return target


def moving_square(clear):
    """Over a photo of 200 colours, which with `clear` ends at row 16."""
    ground = np.array(Image.fromarray(photo()).quantize(200).convert("RGBA"))
    ground[16:] *= not clear
    frames = [ground.copy() for _ in DELAYS]
    for index, frame in enumerate(frames):
        frame[17:23, 7 * index : 7 * index + 6] = 60 * index, 255 - 60 * index, 255, 255
    return frames


def animation(path, frames, **options):
    options = {"duration": DELAYS, "lossless": True, "disposal": 2 if path.suffix == ".gif" else 0} | options
    return save(path, frames[0], save_all=True, append_images=list(map(Image.fromarray, frames[1:])), **options)


def shown(path):
    """Each frame with clear pixels as 0, and the delays."""
    frames, delays = [], []
    for frame in ImageSequence.Iterator(Image.open(path)):
        pixels = np.array(frame.convert("RGBA"))
        frames.append(pixels * (pixels[..., 3:] > 0))
        delays.append(frame.info.get("duration", 0))
    return np.array(frames), delays


def file_of(pixels, format, **options):
    Image.fromarray(pixels).save(file := BytesIO(), format, **options)
    return file.getvalue()


@pytest.mark.parametrize("clear", [False, True])
@pytest.mark.parametrize("suffix", [".gif", ".webp", ".png"])
def test_an_animation_keeps_its_frames_delays_loop_and_transparency(tmp_path, suffix, clear):
    frames = moving_square(clear)
    source = animation(tmp_path / f"a{suffix}", frames, loop=3)
    assert {picture.has_alpha for picture in open_reel(source)} == {clear}
    found, delays = shown(out := doubled(source, tmp_path / f"b{suffix}"))
    assert delays == DELAYS and Image.open(out).info["loop"] == 3
    assert difference(found[:, ::2, ::2], shown(source)[0]).max() <= (2 if suffix == ".gif" else 0)


@pytest.mark.parametrize(("loop", "plays"), [({}, 1), ({"loop": 0}, 0), ({"loop": 2}, 3)])
def test_a_gif_counts_repeats_where_others_count_plays(tmp_path, loop, plays):
    other = doubled(animation(tmp_path / "a.gif", moving_square(False), **loop), tmp_path / "b.webp")
    assert Image.open(other).info["loop"] == plays
    assert Image.open(doubled(other, tmp_path / "c.gif")).info.get("loop") == loop.get("loop")


@pytest.mark.parametrize(("name", "clear"), [("b.gif", False), ("b.gif", True), ("b.webp", False)])
def test_neither_a_palette_nor_lossy_coding_makes_still_parts_flicker(tmp_path, name, clear):
    grain = np.random.default_rng(0).integers(0, 8, (48, 64, 3), np.uint8)

    def with_many_colours(pixels):
        pixels[..., :3] ^= grain
        return pixels

    frames = moving_square(clear)
    frames[2][:2, :2] = 255  # so that the box round what moves takes in the still part
    out = doubled(animation(tmp_path / "a.png", frames), tmp_path / name, with_many_colours, quality=80)
    still = shown(out)[0][:, 4:32]
    assert (still == still[0]).all() and difference(still[0, ::2, ::2], frames[0][2:16]).mean() < 6


@pytest.mark.parametrize("suffix", [".gif", ".webp", ".png"])
def test_frames_that_are_the_same_stay_apart(tmp_path, suffix):
    out = doubled(animation(tmp_path / "a.png", moving_square(False)), tmp_path / f"b{suffix}", np.ones_like)
    assert shown(out)[1] == DELAYS


# Pillow misreads a blended frame after one that is put back.
@pytest.mark.parametrize(("disposal", "blend"), [(0, 0), (0, 1), (1, 0), (1, 1), (2, 0)])
def test_an_apngs_frames_are_composed_as_it_says(tmp_path, disposal, blend):
    path = animation(tmp_path / "a.png", moving_square(True), disposal=disposal, blend=blend)
    assert np.array_equal([picture.pixels for picture in open_reel(path)], shown(path)[0])


def test_an_apng_keeps_16_bits_and_says_that_its_cover_is_no_frame(tmp_path):
    frames = np.random.default_rng(0).integers(0, 65536, (3, 8, 8, 3), np.uint16)
    (tmp_path / "a.png").write_bytes(imagecodecs.apng_encode(frames))
    out = doubled(tmp_path / "a.png", tmp_path / "b.png")
    assert np.array_equal(imagecodecs.apng_decode(out.read_bytes())[:, ::2, ::2], frames)
    reel = open_reel(animation(tmp_path / "c.png", moving_square(False), default_image=True))
    assert len(reel) == 3 and "cover" in reel.first().notes[0]


@pytest.mark.parametrize("suffix", [".gif", ".webp", ".png", ".tif"])
@pytest.mark.parametrize("kept", [0.4, 0.6, 0.9])
def test_a_sequence_that_is_cut_short_is_refused(tmp_path, suffix, kept):
    frames = [photo(left=40 * index) for index in range(4)]
    whole = animation(path := tmp_path / f"a{suffix}", frames).read_bytes()
    path.write_bytes(whole[: int(kept * len(whole))])
    with pytest.raises(InputError, match="cut short"):
        list(open_reel(path))


def test_a_tiff_that_is_cut_after_its_first_page_is_refused(tmp_path):
    whole = animation(path := tmp_path / "a.tif", [photo(), photo(left=9)]).read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(InputError, match="last pages are missing"):
        open_reel(path)


def test_what_cannot_hold_or_take_a_sequence_says_so(tmp_path, monkeypatch):
    source = animation(tmp_path / "a.gif", moving_square(False))
    with pytest.raises(InputError, match="JPEG cannot hold an animation; use --format png or webp or gif"):
        doubled(source, tmp_path / "b.jpg")
    with pytest.raises(InputError, match="4 pictures"):
        read_picture(source)
    monkeypatch.setattr(contents, "MAX_FRAMES", 3)
    with pytest.raises(InputError, match="over 3 pictures"):
        open_reel(source)


@pytest.mark.parametrize("big", [False, True])
def test_each_page_of_a_tiff_keeps_its_size_depth_and_resolution(tmp_path, monkeypatch, big):
    monkeypatch.setattr(tiff_writer, "CLASSIC_BYTES", 0 if big else 10**9)
    pages = [photo(), photo(10, 7)[..., 0] * np.uint16(251), photo(5, 9) / np.float32(255)]
    with tifffile.TiffWriter(tmp_path / "a.tif", bigtiff=big) as tiff:
        for index, page in enumerate(pages, 1):
            tiff.write(page, resolution=(100 * index, 300), extratags=[(285, "s", 0, f"Page {index}")])
    with tifffile.TiffFile(doubled(tmp_path / "a.tif", tmp_path / "b.tif")) as tiff:
        assert tiff.is_bigtiff == big
        for index, (page, given) in enumerate(zip(tiff.pages, pages, strict=True), 1):
            assert page.dtype == given.dtype and np.array_equal(page.asarray()[::2, ::2], given)
            assert page.resolution == pytest.approx((100 * index, 300))
            assert page.tags["PageName"].value == f"Page {index}"


def comic_of(path, members, comment=b""):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.comment = comment
        for name, data in members.items():
            archive.writestr(name, data)
    return path


@pytest.mark.parametrize("comment", [b"", json.dumps({"ComicBookInfo/1.0": {"title": "x" * 600}}).encode()])
def test_a_comic_keeps_its_names_order_and_other_members(tmp_path, comment):
    pages = {"10.JPG": "JPEG", "../../out.png": "PNG", "/第2話/png inside.jpg": "PNG", "1.webp": "WEBP"}
    others = {"art/": b"", "__MACOSX/._10.JPG": b"x", "ComicInfo.xml": b"<ComicInfo/>"}
    others["ad.gif"] = animation(tmp_path / "ad.gif", moving_square(False)).read_bytes()
    both = {name: file_of(photo(), format) for name, format in pages.items()} | others
    members = {name: both[name] for pair in zip(pages, others, strict=True) for name in pair}
    source = comic_of(tmp_path / "a.cbz", members, comment)
    with zipfile.ZipFile(doubled(source, tmp_path / "b.cbz")) as archive:
        assert archive.namelist() == list(members) and {name: archive.read(name) for name in others} == others
        for name, format in pages.items():
            page = Image.open(archive.open(name))
            assert (page.format, page.size) == (format, (64, 48))
        assert archive.comment == (comment or bytes(AID)[:-16] + archive.comment[-16:])
    assert "ad.gif" in open_reel(source).first().notes[0] and not (tmp_path.parents[1] / "out.png").exists()


def test_a_members_name_in_an_old_code_page_keeps_its_bytes(tmp_path):
    source = comic_of(tmp_path / "a.cbz", {f"NAME{page}.png": file_of(photo(), "PNG") for page in (1, 2)})
    source.write_bytes(source.read_bytes().replace(b"NAME", "表紙".encode("shift_jis")))
    with zipfile.ZipFile(doubled(source, tmp_path / "b.cbz"), metadata_encoding="shift_jis") as archive:
        assert archive.namelist() == ["表紙1.png", "表紙2.png"] and archive.testzip() is None


def test_a_comic_that_is_too_large_damaged_or_empty_is_refused(tmp_path):
    page = file_of(photo(), "PNG")
    data = bytearray(comic_of(tmp_path / "a.cbz", {"1.png": page}).read_bytes())
    struct.pack_into("<I", data, data.index(b"PK\1\2") + 24, comic.MAX_MEMBER + 1)
    with pytest.raises(InputError, match="the limit is 4 GB in all and 500 MB a member"):
        open_reel(bytes(data))
    with pytest.raises(InputError, match=r"member '2\.png' cannot be read"):
        list(open_reel(comic_of(tmp_path / "a.cbz", {"1.png": page, "2.png": page[:-200]})))
    with pytest.raises(InputError, match="no page"):
        open_reel(comic_of(tmp_path / "a.cbz", {"read me.txt": b""}))


def test_a_stream_is_split_without_reading_ahead():
    pieces = [file_of(photo(), "PNG"), b"P5\n# 9 9\n2 1 65535\nP6 \n", file_of(photo(), "PPM"), b"P4 9 2\n\0\0\0\0"]
    stream = BytesIO(b"".join(pieces) + b"\n")
    for index, piece in enumerate(split_stream(stream)):
        assert piece == pieces[index] and stream.tell() == sum(map(len, pieces[: index + 1]))
    assert index == 3
    for whole in (file_of(photo(), "JPEG"), b"P3 1 1 255 1 2 3", b"P6 99999 99999 255\ncut", b""):
        assert list(split_stream(BytesIO(whole))) == [whole]


@pytest.mark.parametrize("format", ["png", "ppm"])
def test_a_file_of_pictures_one_after_another_gives_them_all(tmp_path, format):
    pictures = [photo(), photo(5, 7)]
    (tmp_path / "a").write_bytes(b"".join(file_of(pixels, format) for pixels in pictures))
    found = list(open_reel(doubled(tmp_path / "a", tmp_path / f"b.{format}")))
    assert all(np.array_equal(a.pixels[::2, ::2], b) for a, b in zip(found, pictures, strict=True))
