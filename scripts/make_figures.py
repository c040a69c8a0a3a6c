"""Makes the damaged sample, and the manual's two before-and-after pictures. It needs the `test` extra."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from skimage.data import stereo_motorcycle

import redetail

ROOT = Path(__file__).parents[1]
GAP = 6


def save_damaged(picture: Image.Image, path: Path, quality: int) -> np.ndarray:
    soft = np.array(picture.filter(ImageFilter.GaussianBlur(0.4)))
    noisy = soft + np.random.default_rng(0).normal(0, 6, soft.shape)
    Image.fromarray(noisy.round().clip(0, 255).astype(np.uint8)).save(path, quality=quality)
    return np.array(Image.open(path))


def save_figure(name: str, small: np.ndarray, box: tuple[int, int, int, int], results: dict[str, np.ndarray]) -> None:
    plain = Image.fromarray(small).resize((4 * small.shape[1], 4 * small.shape[0]))
    panels = {"The input, bicubic": plain} | {label: Image.fromarray(pixels) for label, pixels in results.items()}
    width = box[2] - box[0] + GAP
    figure = Image.new("RGB", (len(panels) * width - GAP, box[3] - box[1] + 24), "white")
    for number, (label, panel) in enumerate(panels.items()):
        figure.paste(panel.crop(box), (number * width, 24))
        ImageDraw.Draw(figure).text((number * width + 2, 3), label, "black", ImageFont.load_default(15))
    figure.save(ROOT / "docs" / name, quality=93, subsampling=0)


def main() -> None:
    model = redetail.load("atd-tiny-real-x4")
    small = save_damaged(Image.open(ROOT / "samples/coffee.png"), ROOT / "samples/damaged.jpg", 55)
    save_figure("before-after.jpg", small, (440, 320, 880, 700), {"redetail upscale": model(small)})

    left, right, _ = stereo_motorcycle()
    small = save_damaged(Image.fromarray(left[:, :740]).resize((185, 125)), scratch := ROOT / "docs/small.jpg", 80)
    scratch.unlink()
    results = {"Without a reference": model(small), "With --ref": model(small, ref=[right])}
    save_figure("reference.jpg", small, (270, 130, 560, 400), results)


if __name__ == "__main__":
    main()
