"""Print sizes, pipes, dates and floats above 1."""

import io
import os
import subprocess
import threading

import numpy as np
import pytest
import tifffile
from PIL import Image
from PIL.ExifTags import IFD, Base

import redetail
from redetail.imaging.read import read_picture
from redetail.imaging.spaces import Shoulder
from tests.batch.mixed import counts
from tests.helpers import COMMAND, photo, save


@pytest.mark.parametrize(
    ("flags", "size", "dpi"),
    [
        (["--width", "1cm"], (118, 88), 300),
        (["--height", "12,7 mm", "--dpi", 150], (100, 75), 150),
        (["--width", ".5IN", "--height", "999px"], (150, 112), 300),
        (["--dpi", 600, "--strip"], (64, 48), 600),
    ],
)
@pytest.mark.parametrize("format", ["jpg", "png", "tif", "webp", "avif", "bmp"])
def test_print_sizes(upscale, photos, flags, size, dpi, format):
    assert upscale(photos / "a.jpg", "-o", out := photos / f"out.{format}", *flags).status == 0
    assert Image.open(out).size == size
    assert np.multiply(read_picture(out).metadata.resolution, 25.4) == pytest.approx((dpi, dpi), abs=0.1)


@pytest.mark.parametrize("name", ["b.jpg", "b.png", "b.tif"])
@pytest.mark.parametrize("note", [{}, {Base.MakerNote: b"Panasonic\0\0\0 offsets"}])
def test_no_old_density_is_left_in_the_metadata(upscale, tmp_path, name, note):
    exif = Image.Exif()
    exif.update({Base.XResolution: 28.0, Base.YResolution: 28.0, Base.ResolutionUnit: 3})
    exif[IFD.Exif] = {Base.ExifImageWidth: 32} | note
    source = save(tmp_path / "a.jpg", photo(), exif=exif.tobytes(), xmp=b'<d tiff:XResolution="72/1"/>')
    upscale(source, "-o", tmp_path / name, "--dpi", 240)
    tags = Image.open(tmp_path / name).getexif()
    assert (tags[Base.XResolution], tags[Base.ResolutionUnit]) == (pytest.approx(240, abs=0.01), 2)
    assert b'XResolution="240/1"' in (tmp_path / name).read_bytes()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--width", "3ft"], "15cm"),
        (["--width", "1,500mm"], "thousands"),
        (["--width", "0cm"], "above 0"),
        (["--height", "999in"], "at most 250,000"),
        (["--dpi", "nan"], "dpi must lie"),
    ],
)
def test_a_wrong_length_is_refused(upscale, photos, flags, words):
    upscale(photos, *flags).refused(2, words)


def test_dates_are_kept_on_request_and_an_output_stays_up_to_date(upscale, plain_x2, photos):
    os.utime(source := photos / "a.jpg", ns=(0, then := 981_173_106_123_456_789))
    upscale(source)
    assert (photos / "a_x2.jpg").stat().st_mtime_ns != then
    assert counts(upscale(source, "--keep-dates", "--json")) == {"skipped": 1}
    made = redetail.restore_file(source, photos / "b.png", redetail.Options(model=plain_x2, keep_dates=True)).output
    assert (photos / "a_x2.jpg").stat().st_mtime_ns == made.stat().st_mtime_ns == then


def test_a_picture_goes_through_the_standard_streams(plain_x2, photos):
    def piped(data, *arguments):
        return subprocess.run(
            [*COMMAND, "upscale", "-m", plain_x2, *arguments], input=data, capture_output=True, cwd=photos
        )

    out = Image.open(io.BytesIO(piped((photos / "trip/b.png").read_bytes(), "-").stdout))
    assert (out.format, out.size) == ("PNG", (64, 48)) and not (photos / "-").exists()
    result = piped(b"text", "/dev/stdin", "-o", "-")
    assert (result.returncode, result.stdout) == (1, b"") and b"/dev/stdin: not an image" in result.stderr


def test_named_pipes_and_what_a_pipe_cannot_carry(upscale, photos, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    received = []
    for work, arguments in (
        (lambda: pipe.write_bytes((photos / "a.jpg").read_bytes()), (pipe, "-o", tmp_path / "out.tif")),
        (lambda: received.append(pipe.read_bytes()), (photos / "a.jpg", "-o", pipe, "--format", "tif")),
    ):
        (other_end := threading.Thread(target=work, daemon=True)).start()
        assert upscale(*arguments).status == 0
        other_end.join()
    assert np.array_equal(Image.open(io.BytesIO(received[0])), Image.open(tmp_path / "out.tif"))
    upscale(photos, "-o", "-").refused(2, "one picture")
    upscale(photos / "a.jpg", "-o", "-", "--json").refused(2, "picture alone")


@pytest.mark.parametrize("task", ["denoise", "restore", "upscale"])
def test_floats_above_1_keep_their_range(cli, tmp_path, task):
    pixels = (6 * (photo(48, 48, 20, 100) / 255) ** 2.2).astype(np.float32)
    tifffile.imwrite(source := tmp_path / "a.tif", pixels, photometric="rgb")
    assert "clipped" not in cli(task, source, "-o", tmp_path / "out.tif").err
    out = tifffile.imread(tmp_path / "out.tif")
    assert out.mean() == pytest.approx(pixels.mean(), rel=0.01) and out.max() > 0.9 * pixels.max()
    assert "clipped" in cli(task, source, "-o", tmp_path / "out.png").err


def test_the_shared_hdr_file_keeps_its_mean(cli, shared, tmp_path):
    cli("denoise", source := shared / "faults/hdr-float.tif", "-o", tmp_path / "out.tif")
    assert tifffile.imread(tmp_path / "out.tif").mean() == pytest.approx(tifffile.imread(source).mean(), rel=0.01)


@pytest.mark.parametrize("brightest", [1, 1.001, 1.7, 60_000])
def test_the_shoulder_can_be_undone_and_starts_gently(brightest):
    pixels = np.geomspace(1e-3, brightest, 200, dtype=np.float32)[:, None, None]
    shoulder = Shoulder.up_to(brightest)
    shown = shoulder.compressed(pixels)
    assert shown.max() == pytest.approx(1, abs=1e-4) and np.allclose(shoulder.expanded(shown), pixels, rtol=1e-4)
    assert np.abs(shown - pixels).max() <= brightest - 1 + 1e-4
