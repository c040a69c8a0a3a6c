"""The published networks on a CPU, with the same seeded weights in redetail and in a peer."""

import tempfile
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from benchmarks.measuring import Cost, backends_to_compare, cost_of, in_fresh_process, label, print_header, print_row
from redetail.backends import Backend, choose_backend, prepare
from redetail.export.authors import authors_tensors
from redetail.networks.presets import build_network
from redetail.weights.reading import read_checkpoint
from tests.plain.atd import PlainATD
from tests.plain.peer import load_in_spandrel


def against_spandrel() -> None:
    _against("spandrel", {"cvpr-atd-light": 256, "cvpr-atd": 128})


def against_transcription() -> None:
    """spandrel does not open the journal generation."""
    _against("plain transcription", {"atd-light": 256, "atd": 128, "atd-u": 256})


def _against(peer: str, sides: dict[str, int]) -> None:
    print_header("Network", "Runs in", "Seconds", "MB", "Times as fast", "System time")
    with tempfile.TemporaryDirectory() as folder:
        for preset, side in sides.items():
            path, peer_seconds = _seeded_checkpoint(preset, Path(folder)), None
            for runner in (peer, *backends_to_compare("cpu")):
                cost = in_fresh_process(_measure, path, runner, (side, side))
                peer_seconds = peer_seconds or cost.seconds
                figures = f"{cost.seconds:.2f}", f"{cost.megabytes:.0f}", f"{peer_seconds / cost.seconds:.1f}"
                print_row(f"{preset}, {side}²", label(runner), *figures, f"{cost.system_share:.0%}")


def growth() -> None:
    """One piece, at one and ten times the pixels."""
    with tempfile.TemporaryDirectory() as folder:
        for preset in ("atd-light", "cvpr-atd-light"):
            path, backend = _seeded_checkpoint(preset, Path(folder)), choose_backend(torch.device("cpu"))
            small, large = (in_fresh_process(_measure, path, backend, size) for size in ((256, 256), (640, 1024)))
            each = (large.megabytes - small.megabytes) * 1e6 / (9 * 256 * 256)
            print(f"{preset}: {each:.0f} B a further pixel, {large.seconds / small.seconds / 10:.2f}× the time a pixel")


def _seeded_checkpoint(preset: str, folder: Path) -> Path:
    torch.manual_seed(0)
    save_file(authors_tensors(build_network(preset)), folder / "model.safetensors")
    return folder / "model.safetensors"


@torch.no_grad()
def _measure(path: Path, runner: str | Backend, size: tuple[int, int]) -> Cost:
    network = read_checkpoint(path).network
    if isinstance(runner, Backend):
        run = prepare(network, runner)
    elif runner == "spandrel":
        run = load_in_spandrel(path)
    else:
        run = PlainATD(load_file(path), network.config)
    image = torch.rand(1, 3, *size, generator=torch.Generator().manual_seed(0))
    return cost_of(lambda: run(image))
