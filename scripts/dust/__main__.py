"""Trains the networks that find and fill dust, on marks drawn at random over clean pictures.

python -m scripts.dust --data FOLDER --seconds 360 -o src/redetail/prints/dust.safetensors
"""

import argparse
import json
import time
import zlib
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file
from torch import Tensor

from redetail.ops.pixels import ramp
from redetail.prints.networks import FINDER_WIDTHS, DustNetworks, detail
from redetail.train.optimiser import Muon
from scripts.dust.marks import sheet
from scripts.dust.scans import Scanner
from scripts.dust.scenes import scenes

VERSION = 1  # of the file's format
DATA = (
    "Cloudinary's CID22 (CC BY-SA 4.0), CLIC 2025 (Unsplash License) and GB82 (CC0); wallpapers of Ubuntu "
    "(CC BY-SA 3.0 or 4.0, CC BY 4.0), Pop!_OS (Unsplash License, CC BY-SA 4.0) and Budgie (CC0); portraits gathered "
    "in cjdowner/interfaces (CC0); David Revoy's Pepper&Carrot (CC BY 4.0); generated marks, stars, wires and text"
)
MUON_RATE, ADAM_RATE = 0.007, 0.002
AVERAGED_STEPS = 100


def is_held_out(file: Path) -> bool:
    """One picture in sixteen is kept for choosing settings."""
    return zlib.crc32(file.stem.encode()) % 16 == 0


def pictures(folder: Path) -> list[Path]:
    return sorted(file for file in folder.rglob("*") if file.suffix in (".jpg", ".jpeg", ".png", ".webp"))


def draw_banks(folder: Path, crops: int, workers: int) -> tuple[Tensor, Tensor]:
    files = [file for file in pictures(folder) if not is_held_out(file)]
    files += [file for file in files if file.parent.name == "Portraits"]  # most prints are of people
    with ProcessPoolExecutor(workers) as pool:
        drawn = pool.map(scenes, files, range(len(files)), [crops] * len(files), chunksize=8)
        sheets = pool.map(sheet, range(400 * crops), chunksize=50)
        return torch.from_numpy(np.concatenate(list(drawn))), torch.from_numpy(np.stack(list(sheets)))


def finding_loss(odds: Tensor, clean: Tensor, change: Tensor) -> Tensor:
    """Each mistake weighs what it would cost: a mark that stays, or true detail that is filled."""
    marked = ramp(change, 0.02, 0.05)
    missed, mistaken = marked * (0.5 + 10 * change), (1 - marked) * (1 + 25 * detail(clean).abs().mean(1, keepdim=True))
    return (missed * F.softplus(-odds) + mistaken * F.softplus(odds)).mean()


def write(networks: DustNetworks, path: Path, recipe: str) -> None:
    card = {"version": VERSION, "about": "Finds and fills dust", "data": DATA, "licence": "CC BY-SA 4.0"}
    tensors = {key: tensor.to("cpu", torch.float16).contiguous() for key, tensor in networks.state_dict().items()}
    save_file(tensors, path, {"redetail": json.dumps(card | {"recipe": recipe})})


def train(flags: argparse.Namespace) -> None:
    end = time.monotonic() + flags.seconds
    banks = draw_banks(flags.data, flags.crops, flags.workers)  # before CUDA starts, since the workers may fork
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    torch.backends.cudnn.benchmark = True
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    scanner = Scanner(*(bank.to(device) for bank in banks), flags.batch, flags.side)
    networks = DustNetworks(flags.widths).to(device, memory_format=torch.channels_last)
    torch.nn.init.constant_(networks.finder[-2].bias, -4)
    torch.nn.init.zeros_(networks.filler[-2].weight)
    if flags.init:
        networks.load_state_dict(load_file(flags.init))
    average = torch.optim.swa_utils.AveragedModel(networks).module
    matrices = {name: weight for name, weight in networks.named_parameters() if weight.ndim > 1 and len(weight) > 12}
    others = [weight for name, weight in networks.named_parameters() if name not in matrices]
    optimisers = {Muon(matrices, MUON_RATE, 0.1): MUON_RATE, torch.optim.Adam(others): ADAM_RATE}

    start, step, reported, losses = time.monotonic(), 0, 0, torch.zeros(2, device=device)
    while (progress := (time.monotonic() - start) / max(1, end - start)) < 1:
        scan, clean, change = scanner()
        holes = scanner.holes(max(1, flags.batch // 6))
        with torch.autocast(device.type, torch.bfloat16, enabled=not flags.fp32):
            odds, filled = networks.find(scan), networks.fill(clean[: len(holes)], holes)
        errors = ((filled - clean[: len(holes)]).square() + 0.02**2).sqrt() * holes
        loss = torch.stack([finding_loss(odds, clean, change), errors.sum() / (3 * holes.sum() + 1)])
        loss.sum().backward()
        step += 1
        for network in networks.children():
            torch.nn.utils.clip_grad_norm_(network.parameters(), 0.5)
        for optimiser, rate in optimisers.items():
            for group in optimiser.param_groups:
                group["lr"] = rate * min(step / 50, 1, (1 - progress) / 0.7)
            optimiser.step()
        networks.zero_grad()
        with torch.no_grad():
            share = max(1 / AVERAGED_STEPS, min(1, 20 / step))
            torch._foreach_lerp_(list(average.parameters()), list(networks.parameters()), share)
            losses.lerp_(loss, share)
        if int(10 * progress) > reported:
            reported = int(10 * progress)
            print(f"{progress:.0%}, step {step}: finding {losses[0]:.4f}, filling {losses[1]:.4f}", flush=True)
            write(average, flags.output, f"scripts.dust, stopped at step {step}")
    write(average, flags.output, f"scripts.dust, {step} steps of {flags.batch} scans of {flags.side}² on {device.type}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder of clean pictures")
    parser.add_argument("--seconds", type=float, required=True, help="of the whole run")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--init", type=Path, help="weights to start from")
    parser.add_argument("--widths", type=int, nargs=4, default=FINDER_WIDTHS, help="of the finder's levels")
    parser.add_argument("--batch", type=int, default=48)
    parser.add_argument("--side", type=int, default=160, help="of a scan; a multiple of 16, up to 192")
    parser.add_argument("--crops", type=int, default=12, help="how many scenes are cut from each picture")
    parser.add_argument("--fp32", action="store_true", help="for a processor without bfloat16 instructions")
    parser.add_argument("--workers", type=int, default=3, help="processes that draw scenes and marks at the start")
    train(parser.parse_args())
