"""Runs one case each time it reads a line, with whichever redetail it finds. It uses only what the release has too."""

import sys
import time
from pathlib import Path

import torch

import redetail
from redetail.train.optimiser import Optimisers
from redetail.train.recipes import BUILT_IN


def megabytes(field: str, status: str = "") -> float:
    """From the text of a process's status file, by default this one's."""
    return int((status or Path("/proc/self/status").read_text()).split(f"{field}:")[1].split()[0]) * 1024 / 1e6


def main(path: str, batch: int, side: int) -> None:
    """A batch of more than one image is trained on."""
    torch.manual_seed(0)
    model, recipe = redetail.load(path, "cpu"), BUILT_IN["atd-tiny-x4"]
    image, target = (torch.rand(batch, 3, size, size) for size in (side, model.scale * side))
    optimisers = Optimisers(model.network, recipe) if batch > 1 else None
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    loaded = megabytes("VmRSS")
    # One thread's processor time holds up on a busy machine.
    clock = time.process_time if torch.get_num_threads() == 1 else time.perf_counter
    print(Path(redetail.__file__).parents[1], flush=True)
    for _ in sys.stdin:
        started = clock()
        if optimisers:
            (model.network(image) - target).abs().mean().backward()
            optimisers.step(recipe, 0.5)
        else:
            with torch.no_grad():
                model.network(image)
        print(clock() - started, megabytes("VmHWM") - loaded, flush=True)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
