"""The command's peak memory on files and streams of 20 and 200 pictures."""

import io
import tempfile
import zipfile
from pathlib import Path

from PIL import Image

from benchmarks.commands import collage, run_command
from benchmarks.measuring import print_header, print_row

SIZE, COUNTS = (96, 72), (20, 200)


def memory_by_count() -> None:
    print_header(f"{SIZE[0]}×{SIZE[1]}, ×4 with --fast", *(f"MB with {count} pictures" for count in COUNTS))
    scene = collage((SIZE[0] + max(COUNTS), 300))
    frames = [scene.crop((left, 0, left + SIZE[0], SIZE[1])) for left in range(max(COUNTS))]
    for suffix in ("gif", "webp", "png", "tif", "cbz", "ppm"):
        peaks = []
        for count in COUNTS:
            with tempfile.TemporaryDirectory() as folder:
                _write(source := Path(folder, f"in.{suffix}"), frames[:count])
                with source.open("rb") as stream:  # a PPM is piped in
                    given = "-" if suffix == "ppm" else source
                    peaks.append(run_command("upscale", given, "-o", Path(folder, "out"), "--fast", stdin=stream)[1])
        print_row(suffix, *(f"{peak:.0f}" for peak in peaks))


def _write(path: Path, frames: list[Image.Image]) -> None:
    if path.suffix == ".cbz":
        with zipfile.ZipFile(path, "w") as archive:
            for number, frame in enumerate(frames):
                frame.save(page := io.BytesIO(), "JPEG")
                archive.writestr(f"{number:03}.jpg", page.getvalue())
    elif path.suffix == ".ppm":
        with path.open("wb") as file:
            for frame in frames:
                frame.save(file, "PPM")
    else:
        frames[0].save(path, save_all=True, append_images=frames[1:], duration=40)
