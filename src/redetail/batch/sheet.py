"""Lays out labelled pictures in rows."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from redetail.imaging.picture import Picture, Pixels

Panel = tuple[str, Image.Image]

_LABEL, _GAP = 26, 6


def on_white(picture: Picture) -> Image.Image:
    """As 8-bit RGB."""
    colour = (picture.colour / picture.white).clip(0, 1)
    if picture.has_alpha and picture.alpha == "transparency":
        colour = 1 + (colour - 1) * picture.pixels[..., -1:] / picture.white
    return Image.fromarray(np.broadcast_to((colour * 255).round(), (*colour.shape[:2], 3)).astype(np.uint8))


def sheet(panels: list[Panel], side: int, columns: int) -> Pixels:
    """No panel is wider than `side`."""
    height = max(image.height for _, image in panels) + _LABEL + _GAP
    rows, columns = -(-len(panels) // columns), min(columns, len(panels))
    paper = Image.new("RGB", (columns * (side + _GAP) - _GAP, rows * height - _GAP), "white")
    pen, font = ImageDraw.Draw(paper), ImageFont.load_default(15)
    for index, (label, image) in enumerate(panels):
        left, top = index % columns * (side + _GAP), index // columns * height
        text = " ".join(label.encode(errors="replace").decode().split())
        while pen.textlength(text, font) > side - 8:
            text = "..." + text[4:]
        pen.text((left + 4, top + 4), text, "black", font)
        paper.paste(image, (left, top + _LABEL))
    return np.array(paper)
