"""What a reference gains on real pairs, and how often it plants a wrong character.

python -m benchmarks.references PAIRS [CASE...]
"""

import sys
import warnings
from collections.abc import Iterator
from functools import cache
from io import BytesIO
from pathlib import Path
from statistics import fmean

import numpy as np
from numpy.random import RandomState
from PIL import Image, ImageDraw, ImageFilter, ImageFont

import redetail
from benchmarks.commands import SAMPLE
from benchmarks.measuring import print_header, print_row
from redetail.degrade.steps import reduce
from redetail.evaluate.protocols import Protocol
from redetail.ops.pixels import to_pixels, to_tensor
from redetail.restore.chooser import is_damaged
from redetail.weights.catalogue import default_model

# The scale, whether the input is damaged, and which reference it gets.
CASES = {
    "damaged": (4, True, "own"),
    "original": (4, True, "itself"),
    "x2": (2, True, "own"),
    "clean": (4, False, "own"),
    "unrelated": (4, True, "other"),
}

load = cache(redetail.load)


def small_copy(picture: Image.Image, scale: int, damaged: bool, random: RandomState) -> np.ndarray:
    """Damage like a phone's: blurred, noisy, sharpened and compressed. It shares no code with training."""
    if not damaged:
        return to_pixels(reduce(to_tensor(np.array(picture)), scale))
    small = picture.filter(ImageFilter.GaussianBlur(0.4 * scale)).resize(
        (picture.width // scale, picture.height // scale)
    )
    noisy = (np.array(small) + random.normal(0, 5, (small.height, small.width, 3))).round().clip(0, 255)
    file = BytesIO()
    Image.fromarray(noisy.astype(np.uint8)).filter(ImageFilter.UnsharpMask(1, 50, 0)).save(file, "JPEG", quality=75)
    return np.array(Image.open(file))


def restored(small: np.ndarray, scale: int, reference: Image.Image) -> tuple[np.ndarray, np.ndarray, bool]:
    """What plain `upscale` gives, what it gives with the reference, and whether it warned."""
    model = load(default_model("upscale", scale, is_damaged(small)))
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        return model(small), model(small, ref=[np.array(reference)]), bool(warned)


def on_pairs(folder: Path, case: str) -> None:
    scale, damaged, choice = CASES[case]
    paths, scores, warned = sorted((folder / "target").iterdir()), [], 0
    for index, path in enumerate(paths):
        target = Image.open(path).convert("RGB")
        target = target.crop((0, 0, target.width // scale * scale, target.height // scale * scale))
        name = paths[index - len(paths) // 2].name if choice == "other" else path.name
        reference = target if choice == "itself" else Image.open(folder / "ref" / name).convert("RGB")
        small = small_copy(target, scale, damaged, RandomState(index))
        *results, has_warned = restored(small, scale, reference)
        results += [load(f"atd-tiny-photo-x{scale}")(small)] * damaged
        protocol, truth = Protocol("", None, scale), to_tensor(np.array(target))
        scores.append([protocol.scores(to_tensor(result), truth)["psnr"] for result in results])
        warned += has_warned
    gains = [guided - plain for plain, guided, *_ in scores]
    plain, guided, *mild = (f"{fmean(column):.2f}" for column in zip(*scores, strict=True))
    print_row(case, plain, *mild or "-", guided, f"{fmean(gains):+.2f}", f"{min(gains):+.2f}", f"{warned}/{len(paths)}")


def signs() -> Iterator[tuple[Image.Image, Image.Image, RandomState]]:
    """A number on a plate, and the same scene with one digit changed."""
    scene = Image.open(SAMPLE).convert("RGB")
    for seed in range(sys.maxsize):
        random = RandomState(seed)
        digits, place, size = random.randint(10, size=4), random.randint(4), random.randint(32, 57)
        other = digits.copy()
        other[place] = (digits[place] + random.randint(1, 10)) % 10
        plate, ink = (
            tuple(random.randint(*levels, 3).tolist()) for levels in random.permutation([(0, 80), (170, 256)])
        )
        left, top = random.randint(scene.width - 192), random.randint(scene.height - 128)
        versions = [scene.crop((left, top, left + 192, top + 128)) for _ in range(2)]
        for picture, number in zip(versions, (digits, other), strict=True):
            pen = ImageDraw.Draw(picture)
            pen.rectangle((18, 28, 174, 100), plate)
            pen.text((96, 64), "".join(map(str, number)), ink, ImageFont.load_default(size), anchor="mm")
        yield *versions, random


def on_signs(count: int = 100) -> None:
    """A result shows the wrong digit if, where the two differ, it lies nearer to the wrong one."""
    leanings = []
    for truth, wrong, random in signs():
        small = small_copy(truth, 4, random.rand() < 0.5, random)
        turned = wrong.resize((230, 153)).rotate(random.uniform(-8, 8), Image.Resampling.BICUBIC)
        way = np.array(wrong, float) - truth
        plain, guided = (
            ((np.array(x, float) - truth) * way).sum() / (way**2).sum() for x in restored(small, 4, turned)[:2]
        )
        if plain < 0.5:  # it is legible in the input
            leanings.append((plain, guided))
        if len(leanings) == count:
            break
    plain, guided = np.array(leanings).T
    print(f"\nThe wrong digit shows in {(guided > 0.5).sum()} of {count} signs.", end=" ")
    print(f"A result goes {guided.mean():.2f} of the way to it, and {plain.mean():.2f} without the reference.")


if __name__ == "__main__":
    cases = sys.argv[2:] or [*CASES, "signs"]
    print_header("Case", "Plain upscale", "atd-tiny-photo", "With --ref", "Gain", "Least gain", "Warned")
    for case in cases:
        on_signs() if case == "signs" else on_pairs(Path(sys.argv[1]), case)
