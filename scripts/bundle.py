"""Puts better weights into the package: in fp16, and with the scores on their card measured again.

python scripts/bundle.py NAME WEIGHTS --test-sets FOLDER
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
    parser.add_argument("name", help="of a bundled model, whose purpose, licence, credits and companions stay")
    parser.add_argument("weights", type=Path)
    parser.add_argument("--test-sets", type=Path, required=True, help="holds each set that is scored")
    parser.add_argument("--score", action="append", help="arguments of `redetail eval`; by default, those on the card")
    parser.add_argument("--data", help="the credits, if the weights have seen new pictures")
    flags = parser.parse_args()
    path = BUNDLED / f"{flags.name}.safetensors"
    old, new = read_checkpoint(path).card, read_checkpoint(flags.weights)
    card = replace(
        new.card, about=old.about, licence=old.licence, data=flags.data or old.data, companions=old.companions
    )
    write_weights(path, new.network, card, torch.float16)
    scored = flags.score or [arguments for arguments, _ in old.scores if arguments not in dict(card.scores)]
    scores = tuple((arguments, score(path, flags.test_sets, arguments)) for arguments in scored)
    write_weights(path, new.network, replace(card, scores=card.scores + scores), torch.float16)


if __name__ == "__main__":
    main()
