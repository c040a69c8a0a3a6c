"""Runs one case each time it reads a line, with whichever redetail it finds. It uses only what the release has too."""

import sys
import time
from pathlib import Path

import torch

import redetail


def megabytes(field: str, status: str = "") -> float:
    """From the text of a process's status file, by default this one's."""
    return int((status or Path("/proc/self/status").read_text()).split(f"{field}:")[1].split()[0]) * 1024 / 1e6


def main(path: str, side: int) -> None:
    torch.manual_seed(0)
    model, image = redetail.load(path, "cpu"), torch.rand(1, 3, side, side)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    loaded = megabytes("VmRSS")
    # One thread's processor time holds up on a busy machine.
    clock = time.process_time if torch.get_num_threads() == 1 else time.perf_counter
    print(Path(redetail.__file__).parents[1], flush=True)
    for _ in sys.stdin:
        started = clock()
        with torch.no_grad():
            model.network(image)
        print(clock() - started, megabytes("VmHWM") - loaded, flush=True)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
