"""On a CUDA card: the published networks and the default model, each beside a peer in half precision.

python -m benchmarks.card

It needs spandrel and REDETAIL_TEST_DATA. The measurements warm up side by side, and are then timed one at a time.
"""

import multiprocessing
import os
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

import redetail
from benchmarks.real_world import write_peer
from redetail.backends import choose_backend, prepare
from redetail.export.authors import authors_tensors
from redetail.networks.presets import build_network
from redetail.tasks import GENERAL_MODEL
from tests.plain.atd import PlainATD
from tests.plain.peer import load_in_spandrel

DEVICE, HALF = torch.device("cuda"), torch.bfloat16
PRESETS, SIDES = ("cvpr-atd-light", "cvpr-atd", "atd-light", "atd", "atd-u"), (128, 256, 512)
PHOTOS, PHOTO_SIZE = 8, (1024, 768)
SAMPLE = Path(__file__).parents[1] / "samples" / "coffee.png"
Rows = Iterator[str]  # whose first item is empty, and comes when it has warmed up


def against_peers() -> None:
    print("| Work | Peer | PyTorch engine | Triton engine |\n|---|---|---|---|", flush=True)
    context, works = multiprocessing.get_context("spawn"), [*(partial(_network, name) for name in PRESETS), _default]
    warm, turn = context.Barrier(len(works)), context.Lock()
    processes = [context.Process(target=_in_turn, args=(work, warm, turn)) for work in works]
    for process in processes:
        process.start()
    for process in processes:
        process.join()


@torch.no_grad()
def _in_turn(work: Callable[[Path], Rows], warm: Any, turn: Any) -> None:
    with tempfile.TemporaryDirectory() as folder:
        rows = work(Path(folder))
        try:
            next(rows)
        except Exception:
            traceback.print_exc()
        warm.wait(timeout=600)
        with turn:
            for row in rows:
                print(row, flush=True)
            torch.cuda.empty_cache()


def _network(preset: str, folder: Path) -> Rows:
    """The same seeded weights in both. spandrel opens only the CVPR generation; the other has a plain transcription."""
    torch.manual_seed(0)
    network, path = build_network(preset).eval(), folder / "model.safetensors"
    save_file(authors_tensors(network), path)
    if preset.startswith("cvpr"):
        peer = load_in_spandrel(path).model.to(DEVICE)
    else:
        peer = partial(_on_card, PlainATD(load_file(path, str(DEVICE)), network.config))
    peer, network = torch.autocast(DEVICE.type, HALF)(peer), network.to(DEVICE)  # spandrel's ATD cannot be cast
    for side in (None, *SIDES):
        image = torch.rand(1, 3, side or SIDES[0], side or SIDES[0], device=DEVICE)
        cells = [_cost(partial(peer, image))]
        cells += [_cost(partial(prepare(network, backend), image)) for backend in _backends()]
        yield _row(f"{preset}, {side}²", cells) if side else ""


def _on_card(plain: PlainATD, image: torch.Tensor) -> torch.Tensor:
    with DEVICE:  # its indices too
        return plain(image)


def _default(folder: Path) -> Rows:
    """×4 beside Real-ESRGAN's small model, once both are loaded."""
    weights = write_peer(Path(os.environ["REDETAIL_TEST_DATA"], "peers"), folder / "peer.safetensors")
    peer = load_in_spandrel(weights).model.to(DEVICE, torch.float16, memory_format=torch.channels_last)
    models = [redetail.load(GENERAL_MODEL, str(DEVICE), "bf16", backend.name) for backend in _backends()]
    (inputs := folder / "in").mkdir()
    for number in range(PHOTOS):
        Image.open(SAMPLE).rotate(180 * number).resize(PHOTO_SIZE).save(inputs / f"{number}.jpg", quality=92)

    def by_peer(paths: list[Path]) -> None:
        for path in paths:
            image = torch.from_numpy(np.array(Image.open(path))).to(DEVICE).permute(2, 0, 1)[None].half() / 255
            result = (peer(image)[0].clamp(0, 1) * 255).round().byte().permute(1, 2, 0).contiguous()
            Image.fromarray(result.cpu().numpy()).save(folder / "peer.jpg", quality=95)

    def by_redetail(model: redetail.Model, paths: list[Path]) -> None:
        redetail.restore_folder(paths, tempfile.mkdtemp(dir=folder), redetail.Options(model=model))

    image = torch.rand(1, 3, 512, 512, device=DEVICE)
    lowered = image.to(torch.float16, memory_format=torch.channels_last)
    alone = [partial(peer, lowered), *(partial(model.network, image) for model in models)]
    for work in alone:
        work()
    yield ""
    yield _row(f"{GENERAL_MODEL}, the network alone, 512²", [_cost(work) for work in alone])
    for count in (1, PHOTOS):
        paths, ways = sorted(inputs.iterdir())[:count], [by_peer, *(partial(by_redetail, model) for model in models)]
        label = f"{count} of {PHOTO_SIZE[0]}×{PHOTO_SIZE[1]}, JPEG to JPEG"
        yield _row(label, [_cost(partial(way, paths)) for way in ways])


def _backends() -> list[Any]:
    return [choose_backend(DEVICE, "bf16", engine) for engine in ("torch", "triton")]


def _cost(work: Callable[[], object]) -> str:
    """The best of three runs or more. The first also chooses cuDNN's algorithms for this size."""
    times: list[float] = []
    while len(times) < 3 or sum(times[1:]) < 0.15:
        torch.cuda.reset_peak_memory_stats()
        held, started = torch.cuda.memory_allocated(), time.perf_counter()
        work()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
    return f"{1000 * min(times):.1f} ms, {(torch.cuda.max_memory_allocated() - held) / 1e6:,.0f} MB"


def _row(label: str, cells: list[str]) -> str:
    return f"| {' | '.join([label, *cells])} |"


if __name__ == "__main__":
    against_peers()
