"""Models beside bicubic and Real-ESRGAN's small model, on each kind of input at ×4. It needs spandrel.

python -m benchmarks.kinds PEERS SET... [-m MODEL]... [--side 384]

`redetail eval --kinds --distance` gives the same scores for whole pictures. This takes the middle of each, and
judges each truth only once.
"""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from numpy.random import RandomState

import redetail
from benchmarks.measuring import print_header, print_row
from benchmarks.real_world import write_peer
from redetail.backends import choose_backend, prepare
from redetail.evaluate.kinds import kinds
from redetail.evaluate.protocols import Protocol
from redetail.evaluate.request import JUDGE
from redetail.imaging.layouts import find_data
from redetail.imaging.read import read_colour
from redetail.metrics.features import FeatureDistance, cosine_distance
from redetail.ops.pixels import quantise, to_pixels, to_tensor
from redetail.ops.resize import resize
from redetail.weights.locate import locate

SCALE = 4


def middle(path: Path, side: int) -> torch.Tensor:
    colour = read_colour(path)
    height, width = (min(side, size // SCALE * SCALE) for size in colour.shape[:2])
    top, left = (colour.shape[0] - height) // 2, (colour.shape[1] - width) // 2
    return to_tensor(colour[top : top + height, left : left + width])


@torch.no_grad()
def main(peers: Path, sets: list[Path], names: list[str], side: int) -> None:
    judge = prepare(FeatureDistance(locate(JUDGE)), choose_backend(torch.device("cpu")))
    with tempfile.TemporaryDirectory() as folder:
        files = {"peer": write_peer(peers, Path(folder, "peer.safetensors"))}
        models = {name: None if name == "bicubic" else redetail.load(files.get(name, name)) for name in names}
    scores = defaultdict(list)
    for index, item in enumerate(item for path in sets for item in find_data(path).items):
        true_maps = judge.maps((target := middle(item.target, side))[None])
        for kind in kinds(SCALE):
            small = kind(target, SCALE, RandomState(index))
            for name, model in models.items():
                output = to_tensor(model(to_pixels(small))) if model else quantise(resize(small, *target.shape[1:]))
                found = Protocol("", kind, SCALE).scores(output, target)
                row = found["psnr"], float(cosine_distance(judge.maps(output[None]), true_maps)), found["tone"]
                scores[kind.name, name].append(row)
                scores["mean", name].append(row)
    print("PSNR on Y / feature distance / error in tone\n")
    print_header("Kind", *names)
    for kind in [*(kind.name for kind in kinds(SCALE)), "mean"]:
        print_row(kind, *("{:.2f} / {:.4f} / {:.2f}".format(*np.mean(scores[kind, name], 0)) for name in names))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", type=Path)
    parser.add_argument("sets", type=Path, nargs="+")
    parser.add_argument("-m", "--model", action="append", help="a name, a file, bicubic or peer")
    parser.add_argument("--side", type=int, default=384)
    flags = parser.parse_args()
    main(flags.peers, flags.sets, flags.model or ["bicubic", "peer", "atd-general"], flags.side)
