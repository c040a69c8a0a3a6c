"""Plain `upscale` beside Real-ESRGAN's small model, on damaged pictures. It needs spandrel.

python -m benchmarks.real_world PEERS SET... [flags of `redetail eval`]
"""

import sys
import tempfile
from pathlib import Path

from safetensors.torch import load_file, save_file

from redetail.cli import run
from tests.plain.peer import load_in_spandrel


def write_peer(peers: Path, path: Path) -> Path:
    """Real-ESRGAN's default is the mean of its two files' weights."""
    strong, weak = (load_file(peers / f"realesr-general-{name}.safetensors") for name in ("x4v3", "wdn-x4v3"))
    save_file({name: (strong[name].float() + weak[name].float()) / 2 for name in strong}, path)
    load_in_spandrel(path)  # which also lets spandrel import where there is no torchvision
    return path


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        peer = write_peer(Path(sys.argv[1]), Path(folder, "peer.safetensors"))
        sys.exit(run(["eval", *sys.argv[2:], "--damaged", "--distance", "-m", str(peer), "-m", "auto"]))
