"""The default ×4 beside Real-ESRGAN's small model, in turns. It needs spandrel, ONNX Runtime and REDETAIL_TEST_DATA."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

import redetail
from benchmarks.commands import COMMAND, collage
from benchmarks.measuring import print_header, print_row
from benchmarks.real_world import write_peer
from redetail.tasks import GENERAL_MODEL
from tests.plain.peer import load_in_spandrel

SIZE, SIDE, TURNS = (672, 600), 384, 3
IN_ONNX_RUNTIME = """
import sys, numpy as np, onnxruntime
from PIL import Image
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = int(sys.argv[4])
image = np.asarray(Image.open(sys.argv[2]), np.float32).transpose(2, 0, 1)[None] / 255
(result,) = onnxruntime.InferenceSession(sys.argv[1], options).run(None, {"image": image})
Image.fromarray((result[0].clip(0, 1) * 255 + 0.5).astype(np.uint8).transpose(1, 2, 0)).save(sys.argv[3], quality=95)
"""


@torch.no_grad()
def against_peer() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, image = Path(name), torch.rand(1, 3, SIDE, SIDE)
        weights = write_peer(Path(os.environ["REDETAIL_TEST_DATA"], "peers"), folder / "peer.safetensors")
        peer, exported = load_in_spandrel(weights).model, folder / "peer.onnx"
        sides = {"image": {2: "height", 3: "width"}}
        torch.onnx.export(peer, image[..., :8, :8], exported, input_names=["image"], dynamic_axes=sides, dynamo=False)
        collage(SIZE).save(photo := folder / "in.jpg", quality=92)
        ours = [*COMMAND, "upscale", photo, "-o", folder / "ours.jpg", "--overwrite"]
        theirs = [sys.executable, "-c", IN_ONNX_RUNTIME, exported, photo, folder / "peer.jpg", torch.get_num_threads()]
        print_header("Work", "redetail, s", "The peer, s")
        runs = (partial(subprocess.run, list(map(str, x)), check=True, capture_output=True) for x in (ours, theirs))
        own, other = _best(*runs)
        print_row(f"{SIZE[0]}×{SIZE[1]} ×4, file to file", f"{own:.2f}", f"{other:.2f} in ONNX Runtime")

        model, peer = redetail.load(GENERAL_MODEL, "cpu"), peer.to(memory_format=torch.channels_last)
        precisions = [torch.float32, *([torch.bfloat16] if torch.ops.mkldnn._is_mkldnn_bf16_supported() else [])]

        def in_torch(dtype: torch.dtype) -> None:
            with torch.autocast("cpu", dtype, enabled=dtype != torch.float32):
                peer(image.contiguous(memory_format=torch.channels_last))

        own, *others = _best(lambda: model.network(image), *(partial(in_torch, dtype) for dtype in precisions))
        print_row(
            f"The network alone, {SIDE}²",
            f"{own:.2f}",
            "{:.2f} in {}".format(*min(zip(others, precisions, strict=True))),
        )

        whole = torch.rand(1, 3, *SIZE[::-1])
        file_to_file = partial(redetail.restore_file, photo, folder / "ours.jpg", redetail.Options(overwrite=True))
        network, command = _best(lambda: model.network(whole), file_to_file)
        print(f"\nOnce torch is imported, {1 - network / command:.0%} of the time goes round the network.")


def _best(*works: Callable[[], object]) -> list[float]:
    def seconds(work: Callable[[], object]) -> float:
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    return [min(own) for own in zip(*(list(map(seconds, works)) for _ in range(TURNS)), strict=True)]
