"""What --dust and --unfade gain over a plain `restore`, on damage that shares no code with the training's.

python -m benchmarks.old_prints SET...
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
from numpy.random import RandomState
from PIL import Image, ImageFilter

import redetail
from benchmarks.measuring import print_header, print_row
from redetail.prints.dust import find_dust
from redetail.prints.fading import Curves
from redetail.prints.filling import fill

SIDE = 224


def dusty(pixels: np.ndarray, random: RandomState, specks: int = 30, scratches: int = 3, size: float = 1) -> np.ndarray:
    """Each mark is what lies near a straight stroke, which for a speck is very short. Two in three are light."""
    places, result = np.stack(np.indices(pixels.shape[:2]), 2), pixels.astype(float)
    strokes = [(random.uniform(0.01, 2), random.uniform(0.7, 2.2)) for _ in range(specks)]
    strokes += [(random.uniform(40, 160), random.uniform(0.4, 0.9)) for _ in range(scratches)]
    for length, radius in size * np.array(strokes):
        offsets, angle = places - random.rand(2) * pixels.shape[:2], random.uniform(0, np.pi)
        along, across = offsets @ [np.cos(angle), np.sin(angle)], offsets @ [-np.sin(angle), np.cos(angle)]
        distance = np.hypot(np.maximum(np.abs(along) - length / 2, 0), across)
        cover = np.clip(0.5 + (radius - distance) / size, 0, 1)[..., None] * random.uniform(0.7, 1)
        result += cover * ((random.uniform(225, 255) if random.rand() < 2 / 3 else random.uniform(0, 35)) - result)
    return result.round().astype(np.uint8)


def faded(pixels: np.ndarray, random: RandomState) -> np.ndarray:
    black, white, gamma = (
        random.uniform(0, 100, 3),
        255 - random.uniform(0, 95, 3),
        np.exp(random.uniform(-0.3, 0.3, 3)),
    )
    return (black + (white - black) * (pixels / 255) ** gamma).round().astype(np.uint8)


def without_dust(pixels: np.ndarray) -> np.ndarray:
    return fill(pixels, find_dust(pixels))


def unfaded(pixels: np.ndarray) -> np.ndarray:
    return Curves.of(pixels).apply(pixels)


def median_filled(pixels: np.ndarray, clean: np.ndarray) -> np.ndarray:
    """Under the true mask, which no user has."""
    marked = (np.abs(pixels - clean.astype(int)) > 8).any(2, keepdims=True)
    return np.where(marked, Image.fromarray(pixels).filter(ImageFilter.MedianFilter(7)), pixels)


def plain_levels(pixels: np.ndarray) -> np.ndarray:
    """Each channel's range is stretched 70% of the way to black and white."""
    low, high = np.percentile(pixels, [0.5, 99.5], (0, 1))
    return (0.3 * pixels + 0.7 * (255 * (pixels - low) / (high - low)).clip(0, 255)).round().astype(np.uint8)


def middle(path: Path) -> np.ndarray:
    pixels = np.array(Image.open(path).convert("RGB"))
    top, left = (max(0, side - SIDE) // 2 for side in pixels.shape[:2])
    return pixels[top : top + SIDE, left : left + SIDE]


def psnr(found: np.ndarray, truth: np.ndarray) -> float:
    return -10 * np.log10(np.mean((found / 255 - truth / 255) ** 2))


def main(sets: list[Path]) -> None:
    restore, results = redetail.load("atd-general", scale=1), defaultdict(lambda: defaultdict(list))
    for folder in sets:
        for index, path in enumerate(sorted(folder.iterdir())):
            clean, random = middle(path), RandomState(index)
            marked, pale = dusty(clean, random), faded(clean, random)
            for given, cases in [
                (marked, {"Dust, `--dust`": without_dust(marked), "Dust, true mask": median_filled(marked, clean)}),
                (clean, {"No dust, `--dust`": without_dust(clean)}),
                (pale, {"Faded, `--unfade`": unfaded(pale), "Faded, plain levels": plain_levels(pale)}),
            ]:
                plain = psnr(restore(given), clean)
                for name, mended in cases.items():
                    results[f"{name} (dB)"][folder].append(psnr(restore(mended), clean) - plain)
            whole = np.array(Image.open(path).convert("RGB"))
            results["Not faded, `--unfade` (levels)"][folder].append(np.abs(unfaded(whole) - whole.astype(int)).mean())
    print("The mean, and the lowest and highest picture\n")
    print_header("Case", *(folder.name for folder in sets))
    for name, row in results.items():
        print_row(name, *(f"{np.mean(x):.1f} ({min(x):.1f} to {max(x):.1f})" for x in row.values()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path, nargs="+")
    main(parser.parse_args().sets)
