"""Puts a finished run's model into the package: in fp16, with a card whose scores are measured here.

python scripts/bundle.py NAME RUN --test-sets FOLDER --after "what it started from"
"""

import argparse
import contextlib
import io
import json
from dataclasses import replace
from pathlib import Path

import torch

from redetail.cli import run
from redetail.weights.format import write_weights
from redetail.weights.reading import read_checkpoint

BUNDLED = Path(__file__).parents[1] / "src/redetail/weights/bundled"
FIRST_DATA = "Cloudinary's CID22 (CC BY-SA 4.0), CLIC 2025 (Unsplash License) and GB82 (CC0)"
DATA = (
    f"{FIRST_DATA}; wallpapers of Ubuntu (CC BY-SA 3.0 or 4.0, CC BY 4.0), Pop!_OS (Unsplash License, CC BY-SA 4.0) "
    "and Budgie (CC0); generated drawings"
)
CLEAN, PHOTO = "Clean, sharp images, such as PNGs and raw exports", "Mild damage, with a cautious, softer result"
REAL = "Web images, phone shots and scans, with blur, noise or compression"

# What each model is for, and the arguments of `redetail eval` whose results its card gives.
CARDS = {
    "atd-tiny-x4": (CLEAN, ["Set5", "Set14", "BSD100", "Urban20"]),
    "atd-tiny-x3": (CLEAN, ["Set5"]),
    "atd-tiny-x2": (CLEAN, ["Set5"]),
    **{f"atd-tiny-photo-x{scale}": (PHOTO, ["Set14 --realistic"]) for scale in (2, 3, 4)},
    **{f"atd-tiny-real-x{scale}": (REAL, ["Set14 --damaged"]) for scale in (2, 3, 4)},
    "atd-tiny-camera": ("The noise of cameras and the grain of film", ["real/PolyU", "Set14 --sigma 0"]),
    "atd-tiny-denoise": (
        "Gaussian noise of any strength, in colour or grey",
        ["CBSD68 --sigma 25", "Set12 --sigma 25", "Set14 --sigma 0", "Set14 --realistic"],
    ),
    "atd-tiny-dejpeg": (
        "JPEG damage of any strength, in colour or grey",
        ["Classic5 --quality 10", "Urban20 --quality 10", "Urban20 --quality 40"],
    ),
    "darts-tiny": ("Adds detail from a sharp photo of the same thing to any enlargement", ["pairs"]),
    "darts-tiny-x4": ("Enlarging a clean input with a sharp photo of the same thing", ["pairs"]),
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
    parser.add_argument("--test-sets", type=Path, required=True, help="holds a folder for each set in CARDS")
    parser.add_argument("--after", help="the recipes that came before this run, for the card")
    parser.add_argument("--mix", nargs=2, metavar=("SHARE", "RUN"), help="take this share of each weight from that run")
    flags = parser.parse_args()
    checkpoint, path = read_checkpoint(flags.run / "model.safetensors"), BUNDLED / f"{flags.name}.safetensors"
    about, scored = CARDS[flags.name]
    recipe = "; then ".join(filter(None, [flags.after, checkpoint.card.recipe]))
    if flags.mix:  # ESRGAN's network interpolation, which tames an adversarial stage
        share, other = float(flags.mix[0]), read_checkpoint(Path(flags.mix[1], "model.safetensors"))
        for own, theirs in zip(checkpoint.network.parameters(), other.network.parameters(), strict=True):
            own.data.lerp_(theirs.data, share)
        recipe += f"; mixed with {share:.0%} of the weights after {other.card.recipe}"
        checkpoint = replace(checkpoint, card=replace(checkpoint.card, scores=()))
    card = replace(checkpoint.card, about=about, data=DATA, recipe=recipe, licence="CC BY-SA 4.0")
    write_weights(path, checkpoint.network, card, torch.float16)
    scores = tuple((arguments, score(path, flags.test_sets, arguments)) for arguments in scored)
    write_weights(path, checkpoint.network, replace(card, scores=card.scores + scores), torch.float16)


if __name__ == "__main__":
    main()
