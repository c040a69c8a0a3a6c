"""Trains the small network that tells clean pictures from damaged ones. It takes about six minutes on one core.

python scripts/train_chooser.py PHOTOS
"""

import argparse
import json
from pathlib import Path

import torch
import torch.nn.functional as F
from numpy.random import RandomState
from safetensors.torch import save_file
from torch import Tensor

from redetail.degrade import Everyday
from redetail.degrade.filters import rescale, soften
from redetail.degrade.sensor import grain
from redetail.degrade.steps import compress, reduce
from redetail.imaging.layouts import find_data
from redetail.imaging.read import read_photo
from redetail.ops.pixels import Pixels, quantise, to_pixels, to_tensor, with_channels
from redetail.restore.chooser import PATCH, WEIGHTS, Chooser, damage_odds
from redetail.train.drawings import drawings

HELD_OUT = 12  # one photo in this many
SIDE = 64  # of the examples, from which patches are cut
EXAMPLES, STEPS, BATCH = 6000, 3000, 32
DAMAGE = Everyday(second_order=0.05)
NOTICEABLE = 2 / 255  # less damage than this does not make a picture damaged


def as_photographed(image: Tensor, random: RandomState) -> Tensor:
    """The training photos are unusually crisp. The reduction of a softer or grainier one is still clean."""
    if random.rand() < 0.5:
        image = soften(image, random.uniform(0.4, 1.2))
    if random.rand() < 0.35:
        image = image + grain(image, random.uniform(0.5, 3.5) / 255, random)
    return compress(image, random.randint(80, 98)) if random.rand() < 0.35 else quantise(image)


def clean_and_damaged(photo: Pixels, side: int, random: RandomState) -> tuple[Tensor, Tensor]:
    scale = random.choice([2, 2, 3, 4, 4])
    side = min(side, min(photo.shape[:2]) // scale)
    top, left = (random.randint(size - side * scale + 1) for size in photo.shape[:2])
    target = to_tensor(photo[top : top + side * scale, left : left + side * scale])
    target = with_channels(target, 1 if random.rand() < 0.12 else 3)
    target = as_photographed(target, random)
    clean = reduce(target, scale) if random.rand() < 0.85 else quantise(rescale(target, side, side, "lanczos"))
    while ((damaged := DAMAGE(target, scale, random)) - clean).square().mean().sqrt() < NOTICEABLE:
        pass
    return with_channels(clean, 3), with_channels(damaged, 3)


def train(photos: list[Pixels], random: RandomState) -> Chooser:
    pairs = (clean_and_damaged(photos[number % len(photos)], SIDE, random) for number in range(EXAMPLES))
    examples = torch.stack([torch.stack(pair) for pair in pairs])
    chooser, labels = Chooser(), torch.tensor([0.0, 1.0]).repeat(BATCH // 2)
    optimiser = torch.optim.AdamW(chooser.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, total_steps=STEPS, pct_start=0.1)
    for _ in range(STEPS):
        top, left = random.randint(SIDE - PATCH + 1, size=2)
        batch = examples[random.randint(EXAMPLES, size=BATCH // 2), ..., top : top + PATCH, left : left + PATCH]
        batch = (batch.mT if random.rand() < 0.5 else batch).flip([axis for axis in (2, 3, 4) if random.rand() < 0.5])
        odds = chooser(batch.flatten(0, 1).contiguous(memory_format=torch.channels_last))
        # Soft labels keep one sure patch from outvoting all the others.
        F.binary_cross_entropy_with_logits(odds, 0.01 + 0.98 * labels).backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    return chooser


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    photos = [read_photo(item.target).colour for item in find_data(parser.parse_args().photos).items]
    torch.manual_seed(0)
    random = RandomState(0)
    seen = [photo for number, photo in enumerate(photos) if number % HELD_OUT]
    chooser = train(seen + [source.read()[0] for source in drawings(50)], random)
    card = {"about": "Tells clean pictures from damaged ones", "recipe": "scripts/train_chooser.py"}
    save_file(chooser.state_dict(), WEIGHTS, {"card": json.dumps(card | {"licence": "CC BY-SA 4.0"})})

    pairs = [clean_and_damaged(photo, 200, random) for photo in photos[::HELD_OUT] * 4]
    odds = torch.tensor([[damage_odds(to_pixels(image)) for image in pair] for pair in pairs])
    for threshold in (-1, -0.5, 0, 0.5, 1, 1.5):
        clean, damaged = (odds > threshold).float().mean(0).tolist()
        print(f"above {threshold}: {clean:.1%} of {len(pairs)} clean pictures, and {damaged:.1%} of the damaged")


if __name__ == "__main__":
    main()
