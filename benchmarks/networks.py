"""The published networks, with the same seeded weights in redetail and in a peer."""

import tempfile
from importlib.util import find_spec
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.measuring import Cost, cost_of, engines_to_compare, in_fresh_process, matrix_rate
from redetail.export.authors import authors_tensors
from redetail.networks import Config, build
from redetail.networks.atd import presets
from redetail.ops.choice import choose_engine, precision_name
from redetail.weights.reading import read_checkpoint
from tests.plain.atd import PlainATD
from tests.plain.peer import load_in_spandrel

CASES = {
    "CVPR ATD-light ×4": (presets.CVPR_ATD_LIGHT, 256),
    "ATD-light ×4": (presets.ATD_LIGHT, 256),
    "CVPR ATD ×4": (presets.CVPR_ATD, 128),
    "ATD ×4": (presets.ATD, 128),
    "ATD-U": (presets.ATD_U, 256),
}


def against_peers(device: str) -> None:
    default = choose_engine(torch.device(device))
    rates = {dtype: matrix_rate(dtype, device) for dtype in (torch.float32, default.dtype)}
    print("torch's matrix rate:", ", ".join(f"{rate:.0f} GFLOP/s in {dtype}" for dtype, rate in rates.items()))
    print(
        "| Network | Runs in | Seconds | MB | Times as fast | Share of the matrix rate | System time |\n"
        + "|---" * 7
        + "|"
    )
    with tempfile.TemporaryDirectory() as folder:
        for name, (config, cpu_side) in CASES.items():
            path = _seeded_checkpoint(config, Path(folder))
            peer = "spandrel" if config.generation == "cvpr" and find_spec("spandrel") else "plain transcription"
            for side in (cpu_side,) if device == "cpu" else (128, 256, 512):
                gigaflop, peer_seconds = _operations(path, config, side) / 1e9, None
                for runner, precision in ((peer, "fp32"), *engines_to_compare(device)):
                    cost = in_fresh_process(_measure, path, runner, precision, (side, side), device)
                    engine = choose_engine(torch.device(device), precision, "torch" if runner == peer else runner)
                    label = f"{peer if runner == peer else engine.name}, {precision_name(engine)}"
                    peer_seconds = peer_seconds or cost.seconds
                    figures = f"{cost.seconds:.2f} | {cost.megabytes:.0f} | {peer_seconds / cost.seconds:.1f}"
                    shares = f"{gigaflop / cost.seconds / rates[engine.dtype]:.0%} | {cost.system_share:.0%}"
                    print(f"| {name}, {side}² | {label} | {figures} | {shares} |", flush=True)


def growth() -> None:
    """One piece, at one and ten times the pixels."""
    with tempfile.TemporaryDirectory() as folder:
        for name in ("ATD-light ×4", "CVPR ATD-light ×4"):
            path = _seeded_checkpoint(CASES[name][0], Path(folder))
            small, large = (
                in_fresh_process(_measure, path, "auto", "auto", size, "cpu") for size in ((256, 256), (640, 1024))
            )
            each = (large.megabytes - small.megabytes) * 1e6 / (9 * 256 * 256)
            print(f"{name}: {each:.0f} B a further pixel, {large.seconds / small.seconds / 10:.2f}× the time a pixel")


def _seeded_checkpoint(config: Config, folder: Path) -> Path:
    torch.manual_seed(0)
    save_file(authors_tensors(build(config)), folder / "model.safetensors")
    return folder / "model.safetensors"


@torch.no_grad()
def _measure(path: Path, runner: str, precision: str, size: tuple[int, int], device: str) -> Cost:
    run = network = read_checkpoint(path).network.to(device)
    if runner == "spandrel":
        run = load_in_spandrel(path).to(device)
    elif runner == "plain transcription":
        run = PlainATD(load_file(path, device), network.config)
    else:
        network.use(choose_engine(torch.device(device), precision, runner))
    image = torch.rand(1, 3, *size, generator=torch.Generator().manual_seed(0)).to(device)
    run(image[..., :16, :16])
    return cost_of(lambda: run(image), device)


def _operations(path: Path, config: Config, side: int) -> int:
    """Those of the plain transcription, counted without running them."""
    shapes = {name: tensor.to("meta") for name, tensor in load_file(path).items()}
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        PlainATD(shapes, config)(torch.empty(1, 3, side, side))
    return int(counter.get_total_flops())
