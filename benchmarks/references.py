"""What references gain on real pairs and on bursts made from them, what useless ones cost, and whether one plants a
wrong character or a ghost. The damage shares no code with training.

python -m benchmarks.references PAIRS [CASE...]
"""

import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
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
from redetail.evaluate.kinds import kinds
from redetail.evaluate.protocols import Protocol
from redetail.ops.pixels import to_pixels, to_tensor
from redetail.tasks import GENERAL_MODEL, TASKS

Picture = Image.Image
BICUBIC = Image.Resampling.BICUBIC
MARGIN, PATCH = 12, 48  # what a frame may show beyond the input, and the side of the thing that moves

load = cache(redetail.load)
BLURS = [kind for kind in kinds(1) if kind.name in ("shaken", "defocused")]


@dataclass(frozen=True)
class Scene:
    target: Picture
    other: Picture  # the pair's second photo
    unrelated: Picture
    random: RandomState


Shots = tuple[Picture, np.ndarray, list[np.ndarray]]  # the truth, the input and its references


def small_copy(picture: Picture, scale: int, damaged: bool, random: RandomState) -> np.ndarray:
    """Damage like a phone's: blurred, noisy, sharpened and compressed."""
    if not damaged:
        return to_pixels(reduce(to_tensor(np.array(picture)), scale))
    small = picture.filter(ImageFilter.GaussianBlur(0.4 * scale)).resize(
        (picture.width // scale, picture.height // scale)
    )
    noisy = (np.array(small) + random.normal(0, 5, (small.height, small.width, 3))).round().clip(0, 255)
    file = BytesIO()
    Image.fromarray(noisy.astype(np.uint8)).filter(ImageFilter.UnsharpMask(1, 50, 0)).save(file, "JPEG", quality=75)
    return np.array(Image.open(file))


def with_patch(picture: Picture, number: int) -> Picture:
    picture, corner = picture.copy(), (picture.width // 4 + 30 * number, picture.height // 3 + 14 * number)
    picture.paste(picture.crop((0, 0, PATCH, PATCH)).point(lambda level: 255 - level), corner)
    return picture


def frame_of(picture: Picture, number: int, random: RandomState) -> Picture:
    """Frame 0 is the input. The others are turned and shifted, and in each a patch of the scene lies further on."""
    picture = with_patch(picture, number)
    if number:
        picture = picture.rotate(random.uniform(-2, 2), BICUBIC, translate=tuple(random.uniform(-8, 8, 2)))
    return picture.crop((MARGIN, MARGIN, picture.width - MARGIN, picture.height - MARGIN))


def noisy(picture: Picture, scale: int, random: RandomState) -> np.ndarray:
    small = small_copy(picture, scale, False, random)
    return (small + random.normal(0, 14, small.shape)).round().clip(0, 255).astype(np.uint8)


def blurred(picture: Picture, random: RandomState) -> np.ndarray:
    return to_pixels(BLURS[random.randint(2)](to_tensor(np.array(picture)), 1, random))


def burst(scene: Scene, scale: int) -> Shots:
    frames = [frame_of(scene.target, number, scene.random) for number in range(4)]
    first, *others = (noisy(frame, scale, scene.random) for frame in frames)
    return frames[0], first, others


def sharp_frame(scene: Scene, scale: int) -> Shots:
    truth, moved = (frame_of(scene.target, number, scene.random) for number in range(2))
    return truth, blurred(truth, scene.random), [np.array(moved)]


def other_photo(damaged: bool, scene: Scene, scale: int) -> Shots:
    return scene.target, small_copy(scene.target, scale, damaged, scene.random), [np.array(scene.other)]


def original(scene: Scene, scale: int) -> Shots:
    return scene.target, small_copy(scene.target, scale, True, scene.random), [np.array(scene.target)]


def useless(make: Callable[[Picture, Scene, int], Picture], scene: Scene, scale: int) -> Shots:
    """About half of the inputs are clean."""
    small = small_copy(scene.target, scale, scene.random.rand() < 0.5, scene.random)
    return scene.target, small, [np.array(make(Image.fromarray(small), scene, scale))]


def stretched(small: Picture, scene: Scene, scale: int) -> Picture:
    factor, kernel = scene.random.choice([1.5, 2, 3, 4]), Image.Resampling(scene.random.choice([1, 2, 3]))
    return small.resize((round(small.width * factor), round(small.height * factor)), kernel)


USELESS = {
    "itself": lambda small, scene, scale: small,
    "stretched": stretched,
    "blurrier": lambda small, scene, scale: small.filter(ImageFilter.GaussianBlur(scene.random.uniform(0.5, 2))),
    "unrelated": lambda small, scene, scale: scene.unrelated,
}
CASES = {  # the model, its scale, and what it is given
    "burst": (TASKS["denoise"].model, 1, burst),
    "burst-x2": (GENERAL_MODEL, 2, burst),
    "sharp-frame": (GENERAL_MODEL, 1, sharp_frame),
    "damaged-x4": (GENERAL_MODEL, 4, partial(other_photo, True)),
    "damaged-x2": (GENERAL_MODEL, 2, partial(other_photo, True)),
    "clean-x4": ("atd-tiny-x4", 4, partial(other_photo, False)),
    "original-x4": (GENERAL_MODEL, 4, original),
    **{f"{name}-x{s}": (GENERAL_MODEL, s, partial(useless, make)) for name, make in USELESS.items() for s in (1, 2, 4)},
}


def restored(
    model: redetail.Model, small: np.ndarray, references: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray, bool]:
    """What it gives alone, what it gives with the references, and whether it warned."""
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        return model(small), model(small, ref=references), bool(warned)


def scenes(folder: Path, scale: int) -> Iterator[Scene]:
    paths = sorted((folder / "target").iterdir())
    for index, path in enumerate(paths):
        target = Image.open(path).convert("RGB")
        target = target.crop((0, 0, target.width // scale * scale, target.height // scale * scale))
        others = (
            Image.open(folder / "ref" / own.name).convert("RGB") for own in (path, paths[index - len(paths) // 2])
        )
        yield Scene(target, *others, RandomState(index))


def on_pairs(folder: Path, case: str) -> None:
    name, scale, shots = CASES[case]
    scores, ghosts, warned = [], [], 0
    for scene in scenes(folder, scale):
        truth, small, references = shots(scene, scale)
        *results, has_warned = restored(load(name, scale=scale), small, references)
        protocol, target = Protocol("", None, scale), to_tensor(np.array(truth))
        scores.append([protocol.scores(to_tensor(result), target)["psnr"] for result in results])
        if shots in (burst, sharp_frame):
            ghosts.append(ghost(scene.target, np.array(truth, float), *results))
        warned += has_warned
    gains = [guided - plain for plain, guided in scores]
    means = (f"{fmean(column):.2f}" for column in zip(*scores, strict=True))
    print_row(
        case,
        *means,
        f"{fmean(gains):+.2f}",
        f"{min(gains):+.2f}",
        f"{warned}/{len(gains)}",
        f"{max(ghosts):.1%}" if ghosts else "",
    )


def ghost(scene: Picture, truth: np.ndarray, plain: np.ndarray, guided: np.ndarray) -> float:
    """How much further the result goes toward the next frame's patch than it does with no reference."""
    way = np.array(with_patch(scene, 1), float)[MARGIN:-MARGIN, MARGIN:-MARGIN] - truth
    return float(((guided.astype(float) - plain) * way).sum() / (way**2).sum())


def signs() -> Iterator[tuple[Picture, Picture, RandomState]]:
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


def on_signs(scale: int, count: int = 100) -> None:
    """A result shows the wrong digit if, where the two differ, it lies nearer to the wrong one."""
    leanings = []
    for truth, wrong, random in signs():
        if scale > 1:
            small, wrong_view = small_copy(truth, scale, random.rand() < 0.5, random), wrong.resize((230, 153))
            references = [np.array(wrong_view.rotate(random.uniform(-8, 8), BICUBIC))]
        else:
            views = [wrong.rotate(random.uniform(-2, 2), BICUBIC) for _ in range(3)]
            is_burst = random.rand() < 0.5
            small = noisy(truth, 1, random) if is_burst else blurred(truth, random)
            references = [noisy(view, 1, random) for view in views] if is_burst else [np.array(views[0])]
        way, results = np.array(wrong, float) - truth, restored(load(GENERAL_MODEL, scale=scale), small, references)[:2]
        plain, guided = (((np.array(x, float) - truth) * way).sum() / (way**2).sum() for x in results)
        if plain < 0.5:  # it is legible in the input
            leanings.append((plain, guided))
        if len(leanings) == count:
            break
    plain, guided = np.array(leanings).T
    print(f"\nAt ×{scale} the wrong digit shows in {(guided > 0.5).sum()} of {count} signs.", end=" ")
    print(f"A result goes {guided.mean():.2f} of the way to it, and {plain.mean():.2f} without the reference.")


if __name__ == "__main__":
    print_header("Case", "Alone", "With --ref", "Gain", "Least gain", "Warned", "Worst ghost")
    for case in sys.argv[2:] or [*CASES, "signs-x4", "signs-x1"]:
        on_signs(int(case[-1])) if case.startswith("signs") else on_pairs(Path(sys.argv[1]), case)
