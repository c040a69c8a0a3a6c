"""Makes the manual's before-and-after pictures. Run it as `python -m scripts.make_figures`, with the `test` extra."""

from io import BytesIO
from pathlib import Path

import numpy as np
from numpy.random import RandomState
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from skimage.data import stereo_motorcycle

import redetail
from benchmarks.old_prints import dusty, unfaded
from benchmarks.references import BLURS, frame_of, noisy, small_copy
from redetail.ops.pixels import to_pixels, to_tensor
from redetail.prints.dust import find_dust
from redetail.prints.filling import fill

ROOT = Path(__file__).parents[1]
GAP, CAPTION = 6, 24
Box = tuple[int, int, int, int]


def panel(pixels: np.ndarray, box: Box, zoom: int = 1, smooth: bool = False) -> Image.Image:
    picture = Image.fromarray(pixels)
    kernel = Image.Resampling.BICUBIC if smooth else Image.Resampling.NEAREST
    return picture.resize((zoom * picture.width, zoom * picture.height), kernel).crop(box)


def save_figure(name: str, *rows: list[tuple[str, Image.Image]]) -> None:
    width, height = (side + more for side, more in zip(rows[0][0][1].size, (GAP, CAPTION), strict=True))
    figure = Image.new("RGB", (len(rows[0]) * width - GAP, len(rows) * height), "white")
    for y, row in enumerate(rows):
        for x, (label, picture) in enumerate(row):
            figure.paste(picture, (x * width, y * height + CAPTION))
            ImageDraw.Draw(figure).text((x * width + 2, y * height + 3), label, "black", ImageFont.load_default(15))
    figure.save(ROOT / "docs" / name, quality=92, subsampling=0)


def screenshot() -> np.ndarray:
    picture, file = Image.new("RGB", (128, 96), "white"), BytesIO()
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(12)
    pen.rectangle((0, 0, 128, 17), "#2456a6")
    pen.text((4, 1), "File  Edit  View", "white", font)
    pen.multiline_text((4, 22), "Order 20417\nTwo espressos\nTotal: 5.80", "black", font)
    picture.save(file, "JPEG", quality=60)
    return np.array(Image.open(file))


def old_print(restore: redetail.Model) -> None:
    clean = np.array(Image.open(ROOT / "samples/coffee.png"))
    scan = dusty(((95, 60, 45) + clean * (0.55, 0.58, 0.5)).round(), RandomState(0))
    found = find_dust(scan)
    steps = {
        "Made-up dust and fading": scan,
        "What --dust found": 255 * found.astype(np.uint8),
        "restore --dust --unfade": restore(unfaded(fill(scan, found))),
    }
    save_figure("old-print.jpg", [(label, panel(pixels, (0, 0, 300, 200))) for label, pixels in steps.items()])


def main() -> None:
    enlarge, restore = (redetail.load("atd-general", scale=scale) for scale in (4, 1))
    left, right, _ = stereo_motorcycle()
    scene, random = Image.fromarray(left[:, :740]), RandomState(0)

    cup, text = np.array(Image.open(ROOT / "samples/damaged.jpg")), screenshot()
    soft = np.array(scene.filter(ImageFilter.GaussianBlur(1.3)))
    boxes = (520, 400, 860, 690), (0, 0, 340, 290), (230, 110, 570, 400)
    inputs = panel(cup, boxes[0], 4, True), panel(text, boxes[1], 4, True), panel(soft, boxes[2])
    results = map(panel, (enlarge(cup), enlarge(text), restore(soft)), boxes)
    save_figure(
        "before-after.jpg",
        list(zip(("A noisy JPEG, bicubic", "A screenshot, bicubic", "A soft picture"), inputs, strict=True)),
        list(zip(("redetail upscale", "redetail upscale", "redetail restore"), results, strict=True)),
    )
    old_print(restore)

    def with_references(name: str, model: redetail.Model, given: np.ndarray, others: list, box: Box, zoom: int) -> None:
        before = panel(given, box, zoom * model.scale, model.scale > 1)
        alone, helped = (panel(model(given, ref=references), box, zoom) for references in (None, others))
        save_figure(name, [("The input", before), ("Without a reference", alone), ("With --ref", helped)])

    frames = [frame_of(scene, number, random) for number in range(4)]
    first, *others = (noisy(frame, 1, random) for frame in frames)
    with_references("burst.jpg", redetail.load("atd-tiny-camera"), first, others, (750, 570, 1040, 840), 3)
    shaken = to_pixels(BLURS[1](to_tensor(np.array(frames[0])), 1, random))
    with_references("sharp-frame.jpg", restore, shaken, [np.array(frames[1])], (660, 300, 950, 570), 2)
    with_references("reference.jpg", enlarge, small_copy(scene, 4, True, random), [right], (270, 130, 560, 400), 1)


if __name__ == "__main__":
    main()
