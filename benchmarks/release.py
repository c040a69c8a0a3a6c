"""Today's code beside the last release, in turns, on the same weights and each one's default engine."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

import torch
from safetensors.torch import save_file

import redetail
from benchmarks.commands import collage
from benchmarks.measuring import matrix_rate, operations, print_header, print_row
from redetail.backends import choose_backend
from redetail.networks.presets import build_network
from redetail.weights.card import HEADER_KEY

RELEASE = "b37675a"
CASES = {  # preset, side, turns
    "ATD-light ×4, 256²": ("atd-light", 256, 4),
    "ATD ×4, 128²": ("atd", 128, 3),
    "ATD-U, 256²": ("atd-u", 256, 3),
    "The tiny model ×4, 384²": ("atd-tiny", 384, 4),
}
TRAINED = {"atd-tiny-x4": 60, "atd-general": 11}  # steps, of each recipe as the release has it


def against_release(baseline: Path | None = None) -> None:
    """`baseline` is a folder that holds the release's package, built. Without one, it is installed from git."""
    backend = choose_backend(torch.device("cpu"))
    rate = matrix_rate(backend.dtype, "cpu")
    print(f"torch's matrix rate in {backend.dtype}: {rate:.0f} GFLOP/s\n")
    print_header("Case", "Release, s", "Today, s", "Times as fast", "Release, MB", "Today, MB", "Share of matrix rate")
    with tempfile.TemporaryDirectory() as folder:
        packages = (baseline or _installed(Path(folder, "release"))).resolve(), Path(redetail.__file__).parents[1]
        for name, (preset, side, turns) in CASES.items():
            torch.manual_seed(0)
            network, path = build_network(preset), Path(folder, "model.safetensors")
            config = {key: value for key, value in asdict(network.config).items() if key != "head_width"}  # it is newer
            header = json.dumps({"version": 1, "config": config, "card": {"task": "restore"}})
            save_file(network.state_dict(), path, {HEADER_KEY: header})
            (old, old_memory), (new, new_memory) = _in_turns(packages, [path, side], turns)
            share = operations(network.config, side) / new / rate / 1e9
            times = f"{old:.3f}", f"{new:.3f}", f"{old / new:.2f}"
            print_row(name, *times, f"{old_memory:.0f}", f"{new_memory:.0f}", f"{share:.0%}")
        for recipe in TRAINED:
            turns = [[_step_seconds(package, recipe) for package in packages] for _ in range(2)]
            old, new = map(min, zip(*turns, strict=True))
            print_row(f"A training step of {recipe}", f"{old:.3f}", f"{new:.3f}", f"{old / new:.2f}", "", "", "")


def _step_seconds(package: Path, recipe: str) -> float:
    """By the run's own clock, which counts the making of samples too."""
    with tempfile.TemporaryDirectory() as folder:
        (data := Path(folder, "data")).mkdir()
        collage((512, 512)).save(data / "photo.png")
        plain = 'version = 1\ninit = ""\ngrowth = []\ndrawings = 0\nfacades = 0\ngraphics = 0'
        (file := Path(folder, "recipe.toml")).write_text(f'{plain}\nextends = "{recipe}"\nsteps = {TRAINED[recipe]}')
        command = [sys.executable, "-P", "-m", "redetail", "train", file, "--data", data, "-o", Path(folder, "run")]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": str(package)}, check=True, capture_output=True)
        return torch.load(Path(folder, "run", "state.pt"))["seconds"] / TRAINED[recipe]


def _installed(target: Path) -> Path:
    source = f"git+{Path(__file__).parents[1].as_uri()}@{RELEASE}"
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", target, source], check=True)
    return target


def _in_turns(packages: tuple[Path, ...], arguments: list[object], turns: int) -> list[tuple[float, float]]:
    """For each package, the best time and the peak memory."""
    command = [sys.executable, "-P", Path(__file__).with_name("release_worker.py"), *map(str, arguments)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with ExitStack() as stack:
        workers = [
            stack.enter_context(subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(package)}, **pipes))
            for package in packages
        ]
        for worker, package in zip(workers, packages, strict=True):
            if worker.stdout.readline().strip() != str(package):
                raise SystemExit(f"{package}: it does not hold a redetail that runs")
        results = [[_turn(worker) for worker in workers] for _ in range(turns)]
    return [(min(seconds for seconds, _ in own), own[-1][1]) for own in zip(*results, strict=True)]


def _turn(worker: subprocess.Popen[str]) -> list[float]:
    print(file=worker.stdin, flush=True)
    return [float(number) for number in worker.stdout.readline().split()]
