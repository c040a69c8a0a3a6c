"""A tree of small, mixed and partly broken files, and a way to kill the command while it works on one."""

import random
import subprocess
import time

from tests.helpers import photo, save

SUFFIXES = (".jpg", ".png", ".tif", ".webp", ".bmp", ".gif")


def make_archive(root, count):
    """Returns how many files are broken."""
    chance = random.Random(0)
    for number in range(count):
        pixels = photo(chance.randint(9, 40), chance.randint(9, 40), chance.randint(0, 150), chance.randint(0, 250))
        path = save(
            root / f"roll {number % 7}" / f"{number}{chance.choice(SUFFIXES)}",
            pixels[..., 0] if number % 5 == 0 else pixels,
        )
        if number % 23 == 22:
            path.write_bytes(path.read_bytes()[:40])
    return count // 23


def counts(result):
    return {status: count for status, count in result.json.items() if status != "files" and count}


def kill_after(command, folder, outputs, delay=0.0, signal=9):
    """Start the command, and signal it once `folder` holds that many outputs. Returns its exit status."""
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and sum(1 for _ in folder.glob("*/[0-9]*")) < outputs:
            time.sleep(0.01)
        time.sleep(delay)
        process.send_signal(signal)
    return process.returncode
