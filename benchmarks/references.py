"""What references gain on real pairs and on bursts made from them, what useless ones cost, and whether one plants a
wrong character or a ghost. The damage shares no code with training.

python -m benchmarks.references PAIRS [CASE...]
"""

import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from io import BytesIO
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from numpy.random import RandomState
from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageOps

import redetail
from benchmarks.commands import SAMPLE
from benchmarks.measuring import print_header, print_row
from redetail.degrade.steps import reduce
from redetail.evaluate.kinds import kinds
from redetail.evaluate.protocols import Protocol
from redetail.imaging import colour
from redetail.imaging.arrays import picture_of
from redetail.metrics import psnr
from redetail.ops.pixels import to_pixels, to_tensor
from redetail.tasks import GENERAL_MODEL, TASKS

Picture = Image.Image
BICUBIC = Image.Resampling.BICUBIC
MARGIN, PATCH = 12, 48  # what a frame may show beyond the input, and the side of the thing that moves
HDR_WHITE = 2.5  # what a float burst reaches

load = cache(redetail.load)
BLURS = [kind for kind in kinds(1) if kind.name in ("shaken", "defocused")]


@dataclass(frozen=True)
class Scene:
    target: Picture
    other: Picture  # the pair's second photo
    unrelated: Picture
    random: RandomState


Shots = tuple[Picture, np.ndarray, list[Any]]  # the truth, the input and its references


def small_copy(picture: Picture, scale: int, damaged: bool, random: RandomState) -> np.ndarray:
    """Damage like a phone's: blurred, noisy, sharpened and compressed."""
    if not damaged:
        return to_pixels(reduce(to_tensor(np.array(picture)), scale))
    small = picture.filter(ImageFilter.GaussianBlur(0.4 * scale)).resize(
        (picture.width // scale, picture.height // scale)
    )
    noisy = (np.array(small) + random.normal(0, 5, (small.height, small.width, 3))).round().clip(0, 255)
    return np.array(saved(Image.fromarray(noisy.astype(np.uint8)).filter(ImageFilter.UnsharpMask(1, 50, 0)), 75))


def saved(picture: Picture, quality: int) -> Picture:
    file = BytesIO()
    picture.save(file, "JPEG", quality=quality)
    return Image.open(file)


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


def noisy(picture: Picture, scale: int, random: RandomState, sigma: float = 14) -> np.ndarray:
    small = small_copy(picture, scale, False, random)
    return (small + random.normal(0, sigma, small.shape)).round().clip(0, 255).astype(np.uint8)


def blurred(picture: Picture, random: RandomState) -> np.ndarray:
    return to_pixels(BLURS[random.randint(2)](to_tensor(np.array(picture)), 1, random))


def burst(scene: Scene, scale: int, sigma: float = 14) -> Shots:
    frames = [frame_of(scene.target, number, scene.random) for number in range(4)]
    first, *others = (noisy(frame, scale, scene.random, sigma) for frame in frames)
    return frames[0], first, others


def sharp_frame(scene: Scene, scale: int) -> Shots:
    truth, moved = (frame_of(scene.target, number, scene.random) for number in range(2))
    return truth, blurred(truth, scene.random), [np.array(moved)]


def other_photo(damaged: bool, scene: Scene, scale: int) -> Shots:
    return scene.target, small_copy(scene.target, scale, damaged, scene.random), [np.array(scene.other)]


def original(scene: Scene, scale: int) -> Shots:
    return scene.target, small_copy(scene.target, scale, True, scene.random), [np.array(scene.target)]


def useless(make: Callable[[Picture, Scene], Picture], scene: Scene, scale: int) -> Shots:
    """About half of the inputs are clean."""
    small = small_copy(scene.target, scale, scene.random.rand() < 0.5, scene.random)
    return scene.target, small, [np.array(make(Image.fromarray(small), scene))]


def copy_of_noisy(make: Callable[[Picture, Scene], Picture], scene: Scene, scale: int) -> Shots:
    truth, first, _ = burst(scene, scale)
    return truth, first, [np.array(make(Image.fromarray(first), scene))]


def stretched(small: Picture, scene: Scene) -> Picture:
    factor, kernel = scene.random.choice([1.5, 2, 3, 4]), Image.Resampling(scene.random.choice([1, 2, 3]))
    return small.resize((round(small.width * factor), round(small.height * factor)), kernel)


def resaved(picture: Picture, scene: Scene) -> Picture:
    return saved(picture, scene.random.randint(50, 96))


def unsharp(picture: Picture, scene: Scene) -> Picture:
    return picture.filter(ImageFilter.UnsharpMask(scene.random.uniform(1, 3), scene.random.randint(80, 301), 0))


def sepia(picture: Picture, scene: Scene) -> Picture:
    return ImageOps.colorize(picture.convert("L"), "#201008", "#fff0d8", "#a07850")


def marked(picture: Picture, scene: Scene) -> Picture:
    """As `inspect` draws a group of pixels: all the others are pale."""
    members = np.array(picture.convert("L")) + scene.random.normal(0, 30, picture.size[::-1]) < 110
    return Image.composite(picture, picture.point(lambda level: 217 + 0.15 * level), Image.fromarray(members))


def edited(picture: Picture, scene: Scene) -> Picture:
    """Cropped, resized, brightened, sharpened and saved again."""
    part = picture.crop((5, 3, picture.width - 4, picture.height - 7))
    part = ImageOps.scale(part, scene.random.choice([0.8, 1, 2])).point(lambda level: 255 * (level / 255) ** 0.8)
    return resaved(unsharp(part, scene), scene)


def changed_burst(change: Callable[[list[np.ndarray], Scene], list[np.ndarray]], scene: Scene, scale: int) -> Shots:
    """`change` gets the other frames."""
    truth, first, others = burst(scene, scale)
    return truth, first, change(others, scene)


def first_frame(make: Callable[[Picture, Scene], Picture]) -> Callable[[list[np.ndarray], Scene], list[np.ndarray]]:
    return lambda frames, scene: [np.array(make(Image.fromarray(frames[0]), scene))]


def erased(frame: Picture, scene: Scene) -> Picture:
    """Its left half is transparent, and what hides there is a little too bright."""
    pixels = np.array(frame.convert("RGBA"))
    pixels[:, : frame.width // 2] = (pixels[:, : frame.width // 2] + np.array([8, 8, 8, -255])).clip(0, 255)
    return Image.fromarray(pixels)


def in_rec_2020(frame: np.ndarray) -> Any:
    space = colour.coded_space(9, 13, 3)
    assert space is not None
    return replace(picture_of(colour.converted(np.float32(frame / 255), colour.SRGB, space).clip(0, 1)), space=space)


def float_burst(scene: Scene, scale: int) -> Shots:
    truth, first, others = burst(scene, scale)
    first, second = (np.float32(frame / 255 * HDR_WHITE) for frame in (first, others[0]))
    return truth, first, [second]


def outdone(scene: Scene, scale: int) -> Shots:
    truth, small, references = original(scene, scale)
    return truth, small, [np.array(scene.other), *references]


def bordered_burst(scene: Scene, scale: int) -> Shots:
    truth, first, others = burst(scene, scale)
    truth, *frames = (ImageOps.expand(Image.fromarray(np.array(x)), 40, "white") for x in (truth, first, *others))
    return truth, np.array(frames[0]), [np.array(frame) for frame in frames[1:]]


def dark_burst(scene: Scene, scale: int) -> Shots:
    return burst(replace(scene, target=scene.target.point(lambda level: 0.15 * level)), scale, 4)


def beside_a_copy(scene: Scene, scale: int) -> Shots:
    truth, first, others = burst(scene, scale)
    return truth, first, [np.array(resaved(Image.fromarray(first), scene)), others[0]]


def over_sharpened(shots: Callable[[Scene, int], Shots], scene: Scene, scale: int) -> Shots:
    truth, first, others = shots(scene, scale)
    return truth, first, [np.array(unsharp(Image.fromarray(others[0]), scene))]


def clean_frames(scene: Scene, scale: int) -> Shots:
    return burst(scene, scale, 1)


DENOISER = TASKS["denoise"].model
EDITS = {"resaved": resaved, "unsharp": unsharp, "sepia": sepia, "marked": marked, "edited": edited}
USELESS = {
    "itself": lambda small, scene: small,
    "stretched": stretched,
    "blurrier": lambda small, scene: small.filter(ImageFilter.GaussianBlur(scene.random.uniform(0.5, 2))),
    "unrelated": lambda small, scene: scene.unrelated,
    **EDITS,
}
FRAMES = {  # what becomes of the other frames of a burst
    "one-frame": lambda frames, scene: frames[:1],
    "frame-twice": lambda frames, scene: frames[:1] * 2,
    "clipped-frame": first_frame(lambda frame, scene: frame.point(lambda level: min(255, 1.6 * level))),
    "grey-frame": first_frame(lambda frame, scene: frame.convert("L")),
    "sepia-frame": first_frame(sepia),
    "erased-frame": first_frame(erased),
    "rec-2020-frame": lambda frames, scene: [in_rec_2020(frames[0])],
}
CASES = {  # the model, its scale, and what it is given
    "burst": (DENOISER, 1, burst),
    "burst-x2": (GENERAL_MODEL, 2, burst),
    "sharp-frame": (GENERAL_MODEL, 1, sharp_frame),
    "damaged-x4": (GENERAL_MODEL, 4, partial(other_photo, True)),
    "damaged-x2": (GENERAL_MODEL, 2, partial(other_photo, True)),
    "clean-x4": ("atd-tiny-x4", 4, partial(other_photo, False)),
    "original-x4": (GENERAL_MODEL, 4, original),
    **{name: (DENOISER, 1, partial(changed_burst, change)) for name, change in FRAMES.items()},
    "float-frame": (DENOISER, 1, float_burst),
    "outdone-x4": (GENERAL_MODEL, 4, outdone),
    "beside-a-copy": (DENOISER, 1, beside_a_copy),
    "bordered-burst": (DENOISER, 1, bordered_burst),
    "dark-burst": (DENOISER, 1, dark_burst),
    "mild-burst": (DENOISER, 1, partial(burst, sigma=4)),
    "over-sharpened-noisy": (DENOISER, 1, partial(over_sharpened, burst)),
    "over-sharpened-clean": (GENERAL_MODEL, 1, partial(over_sharpened, clean_frames)),
    "over-sharpened-for-blur": (GENERAL_MODEL, 1, partial(over_sharpened, sharp_frame)),
    "over-sharpened-x4": (GENERAL_MODEL, 4, partial(over_sharpened, original)),
    **{f"{name}-noisy": (DENOISER, 1, partial(copy_of_noisy, make)) for name, make in EDITS.items()},
    **{f"{name}-x{s}": (GENERAL_MODEL, s, partial(useless, make)) for name, make in USELESS.items() for s in (1, 2, 4)},
}


def restored(
    model: redetail.Model, small: np.ndarray, references: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray, str]:
    """What it gives alone, what it gives with the references, and its warnings."""
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        return model(small), model(small, ref=references), " ".join(str(warning.message) for warning in warned)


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
    scores, colour_gains, ghosts, said = [], [], [], []
    for scene in scenes(folder, scale):
        truth, small, references = shots(scene, scale)
        *results, words = restored(load(name, scale=scale), small, references)
        protocol, target = Protocol("", None, scale), to_tensor(np.array(truth))
        plain, guided = (to_tensor(result) / (HDR_WHITE if shots is float_burst else 1) for result in results)
        scores.append([protocol.scores(image, target)["psnr"] for image in (plain, guided)])
        colour_gains.append(psnr(guided, target) - psnr(plain, target))
        if shots in (burst, sharp_frame):
            ghosts.append(ghost(scene.target, np.array(truth, float), *results))
        said.append(words)
    gains = [guided - plain for plain, guided in scores]
    print_row(
        case,
        *(f"{fmean(column):.2f}" for column in zip(*scores, strict=True)),
        *(f"{gain:+.2f}" for gain in (fmean(gains), min(gains), min(colour_gains))),
        f"{sum(map(bool, said))}/{len(said)}",
        str(sum("copy" in words for words in said)),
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
    print_header(
        "Case", "Alone", "With --ref", "Gain", "Least gain", "Least in RGB", "Warned", "Called a copy", "Worst ghost"
    )
    for case in sys.argv[2:] or [*CASES, "signs-x4", "signs-x1"]:
        on_signs(int(case[-1])) if case.startswith("signs") else on_pairs(Path(sys.argv[1]), case)
