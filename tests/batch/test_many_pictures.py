"""Animations, pages, comics and streams, through the pipeline."""

import io
import os
import re
import shlex
import shutil
import subprocess
import threading
import zipfile

import numpy as np
import pytest
from PIL import Image, ImageSequence

import redetail
from redetail.imaging.streams import split_stream
from tests.batch.mixed import counts
from tests.helpers import COMMAND, ROOT, difference, photo, save


def frames_of(file):
    return [np.array(frame.convert("RGB")) for frame in ImageSequence.Iterator(Image.open(file))]


def encoded(pixels, format="PNG"):
    Image.fromarray(pixels).save(file := io.BytesIO(), format)
    return file.getvalue()


@pytest.fixture(scope="module")
def frames():
    """A square crosses the top of a photo, in colours that a GIF can hold."""
    frames = [np.array(Image.fromarray(photo(48, 64)).quantize(200).convert("RGB")) for _ in range(4)]
    for number, frame in enumerate(frames):
        frame[2:14, 12 * number : 12 * number + 12] = (250, 20, 240)
    return frames


@pytest.mark.parametrize("suffix", ["gif", "webp", "png"])
def test_what_stands_still_does_not_flicker(tmp_path, frames, suffix):
    source, heard, shares = tmp_path / f"a.{suffix}", [], []
    first, *rest = map(Image.fromarray, frames)
    first.save(source, save_all=True, append_images=rest, duration=[40, 80, 120, 160], loop=3, lossless=True)
    model = redetail.load(scale=2)
    call = {"options": redetail.Options(model=model), "on_progress": shares.append}
    (outcome,) = redetail.restore_folder(source, on_picture=lambda *place: heard.append(place), **call)
    assert (outcome.output.name, outcome.pictures) == (f"a_x2.{suffix}", 4)
    assert heard == [(number, 4) for number in (1, 2, 3, 4)] and shares == [0.25, 0.5, 0.75, 1]
    results, alone = frames_of(outcome.output), [model(frame) for frame in frames]
    assert difference(alone[0][36:], alone[3][36:]).any()  # which is the flicker
    assert all(np.array_equal(result[36:], results[0][36:]) for result in results)
    for result, own in zip(results, alone, strict=True):  # and nothing is left behind where it has been
        assert difference(result, own).mean() < (3 if suffix == "gif" else 0.5)
    assert redetail.restore_file(source, None, call["options"]).status == "skipped"


def test_pages_that_are_large_enough_go_through_as_they_are(upscale, tmp_path):
    pages = photo(20, 30), photo(40, 70)
    save(tmp_path / "a.tif", pages[0], save_all=True, append_images=[Image.fromarray(pages[1])])
    upscale(tmp_path / "a.tif", "-o", tmp_path / "out.tif", "--width", 60, "--skip-larger")
    small, large = frames_of(tmp_path / "out.tif")
    assert small.shape == (40, 60, 3) and np.array_equal(large, pages[1])


def test_a_comics_large_pages_are_not_compressed_again(upscale, tmp_path):
    pages = {f"{number}.jpg": encoded(photo(20, width), "JPEG") for number, width in enumerate((70, 30, 60))}
    with zipfile.ZipFile(tmp_path / "a.cbz", "w") as archive:
        for name, data in pages.items():
            archive.writestr(name, data)
    upscale(tmp_path / "a.cbz", "-o", tmp_path / "out.cbz", "--width", 60, "--skip-larger")
    with zipfile.ZipFile(tmp_path / "out.cbz") as archive:
        assert archive.namelist() == list(pages)
        assert [archive.read(name) == data for name, data in pages.items()] == [True, False, True]


def test_a_stream_keeps_one_format_when_some_pictures_are_left_out(plain_x2):
    data = b"".join(encoded(photo(20, width), "PPM") for width in (70, 30))
    outcome = redetail.restore_file(
        data, options=redetail.Options(model=plain_x2, width=60, skip_larger=True, format="png")
    )
    results = [Image.open(io.BytesIO(one)) for one in split_stream(io.BytesIO(outcome.data))]
    assert [(image.format, image.width) for image in results] == [("PNG", 70), ("PNG", 60)]
    assert outcome.status == "done"


def test_a_comic_is_restored_in_place_once(upscale, tmp_path):
    with zipfile.ZipFile(comic := tmp_path / "a.cbz", "w") as archive:
        archive.writestr("1.png", encoded(photo()))
        archive.writestr("2.jpg", encoded(photo(), "JPEG"))
    assert [counts(upscale(tmp_path, "--in-place", "--json")) for _ in range(2)] == [{"done": 1}, {"skipped": 1}]
    with zipfile.ZipFile(comic) as archive:
        assert [Image.open(archive.open(name)).size for name in ("1.png", "2.jpg")] == [(64, 48)] * 2


@pytest.mark.parametrize("format", ["PNG", "PPM"])
def test_a_stream_gives_a_steady_stream(frames, format):
    data = b"".join(encoded(frame, format) for frame in [*frames, frames[-1], photo(9, 9)])
    outcome = redetail.restore_file(data, options=redetail.Options(scale=2))
    *results, small = (Image.open(io.BytesIO(one)) for one in split_stream(io.BytesIO(outcome.data)))
    assert (outcome.pictures, len(results), small.size, small.format) == (6, 5, (18, 18), format)
    assert all(np.array_equal(np.array(result)[36:], np.array(results[0])[36:]) for result in results)


def test_a_stream_ends_at_its_first_bad_picture(plain_x2, tmp_path):
    good, out, options = encoded(photo()), io.BytesIO(), redetail.Options(model=plain_x2)
    with pytest.raises(redetail.InputError, match=r"^-, picture 3: this PNG is cut short or damaged"):
        redetail.restore_file(good * 2 + good[:60] + bytes(20) + good[80:] + good, out, options)
    assert len(list(split_stream(io.BytesIO(out.getvalue())))) == 2
    with pytest.raises(redetail.InputError, match="only the stream's first picture"):
        redetail.restore_file(good * 2, tmp_path / "one.png", options)
    redetail.restore_file(good * 2, tmp_path / "all", options)
    assert sorted(os.listdir(tmp_path / "all")) == ["piped.png", "piped_000002.png"]  # noqa: PTH208


def test_a_caller_may_wait_for_each_result_before_it_gives_the_next(plain_x2):
    (source, giving), (taking, target) = ((os.fdopen(a, "rb"), os.fdopen(b, "wb")) for a, b in (os.pipe(), os.pipe()))
    sizes = []

    def converse():
        with giving:
            results = split_stream(taking)
            for side in (8, 9):
                giving.write(encoded(photo(side, side)))
                giving.flush()
                sizes.append(Image.open(io.BytesIO(next(results))).size)

    with source, taking, target:
        threading.Thread(target=converse, daemon=True).start()
        redetail.restore_file(source, target, redetail.Options(model=plain_x2))
    assert sizes == [(16, 16), (18, 18)]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
def test_the_manuals_video_example(tmp_path):
    example = re.search(r"^ffmpeg .*?(?=^```)", (ROOT / "docs/folders.md").read_text(), re.MULTILINE | re.DOTALL)[0]
    make = "ffmpeg -f lavfi -i testsrc=size=64x48:rate=25:duration=0.4 -f lavfi -i sine=duration=0.4 small.mp4"
    look = "ffprobe -count_frames -show_entries stream=codec_type,width,nb_read_frames -of csv=p=0 large.mp4"
    script = f"{make} && {example.replace('redetail', shlex.join(COMMAND))}{look}"
    found = subprocess.run(["bash", "-eo", "pipefail", "-c", script], cwd=tmp_path, capture_output=True, check=True)
    assert found.stdout.startswith(b"video,128,10\naudio,")
