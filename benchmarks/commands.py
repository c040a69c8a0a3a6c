"""Whole commands, from start to exit."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image

from benchmarks.release_worker import megabytes

COMMAND = [sys.executable, "-m", "redetail"]
SAMPLE = Path(__file__).parents[1] / "samples" / "coffee.png"
MEMORY_CAP = 3_000_000_000


def help_time() -> None:
    print(f"redetail --help: {min(run_command('--help')[0] for _ in range(10)):.2f} s")


def large_photo() -> None:
    """×4, with the process's data segment capped."""
    with tempfile.TemporaryDirectory() as folder:
        small = None
        for size, suffix in (((1265, 949), "jpg"), ((4000, 3000), "jpg"), ((4000, 3000), "tif")):
            collage(size).save(Path(folder, "in.jpg"), quality=92)
            output = Path(folder, f"out-{size[0]}.{suffix}")
            seconds, peak = run_command("upscale", Path(folder, "in.jpg"), "-o", output, cap=MEMORY_CAP)
            each = seconds / size[0] / size[1]
            small = small or each
            print(
                f"{size[0]}×{size[1]} to {suffix}: {seconds:.0f} s, {peak:.0f} MB, {each / small:.2f}× per pixel",
                flush=True,
            )


def large_reference() -> None:
    with tempfile.TemporaryDirectory() as folder:
        scene = collage((4000, 3000)).resize((8000, 6000), Image.Resampling.LANCZOS)
        scene.rotate(7, Image.Resampling.BICUBIC).save(Path(folder, "sharp.jpg"), quality=92)
        scene.crop((800, 600, 6800, 5100)).resize((500, 375)).save(Path(folder, "small.png"))
        seconds, peak = run_command("upscale", Path(folder, "small.png"), "--ref", Path(folder, "sharp.jpg"))
        print(f"500×375 with a 48-megapixel reference: {seconds:.0f} s, {peak:.0f} MB")


def large_burst() -> None:
    with tempfile.TemporaryDirectory() as folder:
        scene, random = collage((4000, 3000)), np.random.default_rng(0)
        for number in range(5):
            frame = np.array(scene.rotate(0.3 * number, Image.Resampling.BICUBIC, translate=(7 * number, -4 * number)))
            noisy = (frame + 10 * random.standard_normal(frame.shape, np.float32)).round().clip(0, 255)
            Image.fromarray(noisy.astype(np.uint8)).save(Path(folder, f"{number}.jpg"), quality=95)
        others = [word for number in range(1, 5) for word in ("--ref", Path(folder, f"{number}.jpg"))]
        for name, references in (("alone", []), ("with four more frames", others)):
            seconds, peak = run_command(
                "denoise", Path(folder, "0.jpg"), "-o", Path(folder, f"{name}.jpg"), *references
            )
            print(f"12 megapixels denoised {name}: {seconds:.0f} s, {peak:.0f} MB", flush=True)


def collage(size: tuple[int, int]) -> Image.Image:
    """Copies of the sample, each turned and sized in its own way, so that no two parts are alike."""
    random, sample, canvas = np.random.default_rng(0), Image.open(SAMPLE).convert("RGBA"), Image.new("RGB", size)
    for _ in range(size[0] * size[1] // 15_000):
        zoom = random.uniform(0.6, 1.6)
        piece = sample.resize((int(300 * zoom), int(200 * zoom))).rotate(random.uniform(0, 360), expand=True)
        canvas.paste(piece, (int(random.integers(-200, size[0])), int(random.integers(-200, size[1]))), piece)
    return canvas


def run_command(*arguments: object, cap: int | None = None, stdin: BinaryIO | None = None) -> tuple[float, float]:
    """Seconds, and peak resident megabytes."""
    started = time.perf_counter()
    # The command reports its own peak, since a child's `ru_maxrss` starts from its parent's.
    script = (
        "import sys, redetail.cli as c; s = c.run(sys.argv[1:]); print(open('/proc/self/status').read()); sys.exit(s)"
    )
    process = subprocess.Popen(
        [sys.executable, "-c", script, *map(str, arguments)], stdin=stdin, stdout=subprocess.PIPE, text=True
    )
    if cap:
        resource.prlimit(process.pid, resource.RLIMIT_DATA, (cap, cap))
    report, _ = process.communicate()
    if process.returncode:
        raise SystemExit(f"redetail {arguments[0]} failed")
    return time.perf_counter() - started, megabytes("VmHWM", report)
