"""Both general models at ×4 beside Real-ESRGAN's small one, from JPEG to JPEG in a running process.

It needs spandrel, ONNX Runtime and REDETAIL_TEST_DATA.
"""

import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from PIL import Image

import redetail
from benchmarks.commands import collage
from benchmarks.measuring import print_header, print_row
from benchmarks.real_world import write_peer
from tests.plain.peer import load_in_spandrel

TURNS = {(672, 600): 5, (4000, 3000): 1}  # for each size
TILE, MARGIN = 1000, 10  # the peer's; 12 megapixels in one piece would fill the memory


def against_peer(sizes: dict[tuple[int, int], int] = TURNS) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        photo, output, session = folder / "in.jpg", folder / "out.jpg", _peer_session(folder)
        options = [redetail.Options(overwrite=True, fast=fast) for fast in (False, True)]
        ways = [partial(_by_peer, session, photo, output)]
        ways += [partial(redetail.restore_file, photo, output, own) for own in options]
        print_header("×4, file to file", "The peer, s", "atd-general, s", "atd-fast, s")
        for size, turns in sizes.items():
            collage(size).save(photo, quality=92)
            peer, *ours = (min(own) for own in zip(*([*map(_seconds, ways)] for _ in range(turns)), strict=True))
            print_row("{}×{}".format(*size), f"{peer:.2f}", *(f"{own:.2f}, {peer / own:.1f}×" for own in ours))


def _peer_session(folder: Path) -> onnxruntime.InferenceSession:
    weights = write_peer(Path(os.environ["REDETAIL_TEST_DATA"], "peers"), folder / "peer.safetensors")
    names = {"input_names": ["image"], "dynamic_axes": {"image": {2: "height", 3: "width"}}}
    torch.onnx.export(
        load_in_spandrel(weights).model, torch.rand(1, 3, 8, 8), folder / "peer.onnx", dynamo=False, **names
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    return onnxruntime.InferenceSession(folder / "peer.onnx", options)


def _by_peer(session: onnxruntime.InferenceSession, photo: Path, output: Path) -> None:
    image = np.asarray(Image.open(photo), np.float32).transpose(2, 0, 1)[None] / 255
    large = np.empty((4 * image.shape[2], 4 * image.shape[3], 3), np.uint8)
    for top, left in product(*(range(0, side, TILE) for side in image.shape[2:])):
        above, before = min(top, MARGIN), min(left, MARGIN)
        tile = image[..., top - above : top + TILE + MARGIN, left - before : left + TILE + MARGIN]
        result = session.run(None, {"image": tile})[0][0, :, 4 * above :, 4 * before :][:, : 4 * TILE, : 4 * TILE]
        large[4 * top :, 4 * left :][: 4 * TILE, : 4 * TILE] = (result.clip(0, 1) * 255 + 0.5).transpose(1, 2, 0)
    Image.fromarray(large).save(output, quality=95)


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
