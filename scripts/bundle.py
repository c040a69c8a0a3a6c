"""Puts a run's model into the package: in fp16, with its guards, and a card whose scores are measured here.

python scripts/bundle.py NAME RUN --test-sets FOLDER
"""

import argparse
import contextlib
import io
import json
from dataclasses import replace
from pathlib import Path

import torch

from redetail.cli import run
from redetail.weights.catalogue import BUNDLED
from redetail.weights.format import write_weights
from redetail.weights.reading import read_checkpoint

DATA = (
    "Cloudinary's CID22 (CC BY-SA 4.0), CLIC 2025 (Unsplash License) and GB82 (CC0); wallpapers of Ubuntu "
    "(CC BY-SA 3.0 or 4.0, CC BY 4.0), Pop!_OS (Unsplash License, CC BY-SA 4.0) and Budgie (CC0); "
    "portraits gathered in cjdowner/interfaces (CC0); generated drawings"
)
CLEAN, USUAL = "Clean, sharp images, such as PNGs and raw exports", ("exposure", "surroundings")

# What each model is for, its guards, and the arguments of `redetail eval` whose results its card gives.
CARDS = {
    "atd-general": ("Any picture, clean or damaged", (*USUAL, "focus"), ["Set5", "Set14 --damaged"]),
    "atd-tiny-x4": (CLEAN, USUAL, ["Set5", "Set14", "BSD100", "Urban20"]),
    "atd-tiny-x3": (CLEAN, USUAL, ["Set5"]),
    "atd-tiny-x2": (CLEAN, USUAL, ["Set5"]),
    "atd-tiny-camera": ("The noise of cameras, film grain and Gaussian noise", USUAL, ["real/PolyU"]),
    "atd-tiny-denoise": (
        "Gaussian noise of any strength, in colour or grey",
        USUAL,
        ["CBSD68 --sigma 25", "Set12 --sigma 25", "Set14 --sigma 0", "Set14 --realistic"],
    ),
    "atd-tiny-dejpeg": (
        "JPEG damage of any strength, in colour or grey",
        (*USUAL, "jpeg-bounds"),
        ["Classic5 --quality 10", "Urban20 --quality 10", "Urban20 --quality 40"],
    ),
    "darts-tiny": ("Adds detail from a sharp photo of the same thing to any enlargement", (), ["pairs"]),
}


def score(model: Path, test_sets: Path, arguments: str) -> float:
    name, *flags = arguments.split()
    with contextlib.redirect_stdout(io.StringIO()) as output:
        if run(["eval", str(test_sets / name), *flags, "-m", str(model), "--json"]):
            raise SystemExit(f"could not score {arguments}")
    (result,) = json.loads(output.getvalue())["sets"]
    print(arguments, {key: value for key, value in result.items() if key != "images"}, flush=True)
    return round(float(result["psnr"]), 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=CARDS)
    parser.add_argument("run", type=Path)
    parser.add_argument("--test-sets", type=Path, help="holds each set in CARDS; without it, nothing is scored")
    flags = parser.parse_args()
    checkpoint, path = read_checkpoint(flags.run / "model.safetensors"), BUNDLED / f"{flags.name}.safetensors"
    about, guards, scored = CARDS[flags.name]
    card = replace(checkpoint.card, about=about, guards=guards, data=DATA, licence="CC BY-SA 4.0")
    write_weights(path, checkpoint.network, card, torch.float16)
    if flags.test_sets:
        scores = tuple((arguments, score(path, flags.test_sets, arguments)) for arguments in scored)
        write_weights(path, checkpoint.network, replace(card, scores=card.scores + scores), torch.float16)


if __name__ == "__main__":
    main()
