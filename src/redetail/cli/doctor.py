"""`redetail doctor`."""

import platform
import time
from importlib import metadata
from typing import TYPE_CHECKING

import typer

from redetail import __version__
from redetail.cli import flags

if TYPE_CHECKING:
    import torch

    from redetail.restore.model import Model

TIMED_SIDE = {"cpu": 256, "cuda": 1024}
TIMED_RUNS = 3


def doctor(device: flags.Device = "auto", precision: flags.Precision = "auto", engine: flags.Engine = "auto") -> None:
    """Show what redetail runs on here, check its engine, and time the default model."""
    from dataclasses import replace

    from redetail.backends import backend_of, check, prepare
    from redetail.backends.gpu.backend import TritonBackend
    from redetail.backends.gpu.trial import fault_of
    from redetail.backends.pytorch import TorchBackend
    from redetail.networks.atd.layer import Layer
    from redetail.restore.model import Loader
    from redetail.tasks import GENERAL_MODEL

    _line("redetail", __version__)
    _line("system", f"{platform.platform()}, Python {platform.python_version()}")
    _line("packages", _versions("torch", "triton", "numpy", "pyvips"))
    loader = Loader(device, precision, engine)
    model = loader.open(GENERAL_MODEL)
    layer = next(part for part in model.network.modules() if isinstance(part, Layer))
    backend, place, notes = backend_of(model.network), layer.norm.weight.device, loader.notes
    _line("device", _described(place))
    if isinstance(backend, TritonBackend):
        backend = replace(backend, trial=None)
        if fault := fault_of(layer, backend):
            notes.append(f"{fault}, so the PyTorch engine was used")
            backend = TorchBackend(backend.dtype, backend.batch_pixels)
        prepare(model.network, backend)
    _line("engine", ", ".join(filter(None, [backend.name, getattr(backend, "instruction_set", "")])))
    _line("precision", backend.precision)
    for note in notes:
        _line("note", note)
    error, allowed = check.disagreement(layer, backend), check.tolerance(backend)
    verdict = "passed" if error <= allowed else "FAILED"
    _line("check", f"{verdict}: a layer is {error:.4%} from the plain one, and {allowed:.1%} is allowed")
    side = TIMED_SIDE.get(place.type, TIMED_SIDE["cpu"])
    seconds = _seconds(model, side)
    _line("speed", f"{model.name} enlarges {side}×{side} by {model.scale} in {seconds:.3f} s")
    if not error <= allowed:
        raise typer.Exit(1)


def _line(name: str, value: str) -> None:
    print(f"{name:10} {value}", flush=True)  # what comes before a crash is still shown


def _versions(*packages: str) -> str:
    found = (found for package in packages for found in metadata.distributions(name=package))
    return ", ".join(dict.fromkeys(f"{package.name} {package.version}" for package in found))


def _described(device: "torch.device") -> str:
    import torch

    if device.type != "cuda":
        return f"{device}, {torch.backends.cpu.get_cpu_capability()}, threads: {torch.get_num_threads()}"
    card = torch.cuda.get_device_properties(device)
    platform = f"ROCm {torch.version.hip}" if torch.version.hip else f"CUDA {torch.version.cuda}"
    return (
        f"{device}, {card.name}, capability {card.major}.{card.minor}, {card.total_memory / 2**30:.0f} GiB, {platform}"
    )


def _seconds(model: "Model", side: int) -> float:
    """The best of a few runs, from an array to an array."""
    import numpy as np

    pixels, times = np.random.default_rng(0).integers(96, 160, (side, side, 3), np.uint8), []
    for _ in range(TIMED_RUNS):
        started = time.perf_counter()
        model(pixels)
        times.append(time.perf_counter() - started)
    return min(times)
