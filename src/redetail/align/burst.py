"""Merges other frames into the input, wherever they agree with it. After Hasinoff et al.'s HDR+.

Their mean with the input has less noise. A sharper frame also adds what the input's blur took from it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from redetail.align.flow import LEAST_LIKENESS, SMALLEST, Flow, refined, search
from redetail.align.frame import Frame, compared
from redetail.align.reference import COPY, Reference, pooled
from redetail.ops.pixels import Pixels, colour_of, to_pixels
from redetail.ops.resize import resize

MOST_FRAMES = 8  # of more, the likest
WIDEST_VIEW = 6  # times the input's area: the input may be a crop of such a frame
SAME_SIZE = 1.2  # frames within this factor are read as they are


@dataclass
class Burst:
    frames: dict[Reference, Frame] = field(default_factory=dict)
    aligned: dict[Reference, str] = field(default_factory=dict)  # all that show the scene, each with why it is unused
    taken: dict[Reference, Tensor] = field(default_factory=dict)  # where each frame was merged: [1, H, W] in 0..255

    def merged(self, image: Tensor, place: tuple[slice, slice]) -> Tensor:
        """`image` is that place of the input: [C, H, W]."""
        if not self.frames:
            return image
        rows, columns = (torch.arange(part.start, part.stop)[None] + 0.5 for part in place)
        own = image[None]
        change, weights, detail, sharp_weights = (torch.zeros_like(x) for x in (own, own[:, :1]) * 2)
        for reference, frame in self.frames.items():
            sharp, seen, inside = frame.views(rows, columns, len(image))
            agreement = frame.agreement(own, seen, inside)
            change += frame.weight * agreement * (seen - own)
            weights += frame.weight * agreement
            if frame.sharper:
                detail += agreement * (sharp - seen)
                sharp_weights += agreement * frame.sharper
            self.taken[reference][0][place] = (255 * min(1, frame.weight) * agreement[0, 0]).byte()
        return (own + change / (1 + weights) + detail / sharp_weights.clamp(min=1))[0]

    def left_soft(self, place: tuple[slice, slice]) -> Tensor:
        """After `merged`, how far each pixel fell short of the sharpest frame: [H, W], from 0 to 1."""
        given = [frame.sharper * self.taken[reference][0][place] / 255 for reference, frame in self.frames.items()]
        sharpest = max(frame.sharper for frame in self.frames.values())
        return (sharpest - torch.stack(given).amax(0) - 2 / 255).clamp(min=0)  # `taken` is rounded down


@torch.no_grad()
def find_frames(pixels: Pixels, references: Sequence[Reference], advance: Callable[[float], None]) -> Burst:
    """`advance` hears each finished share of the work, and may raise to stop."""
    burst, colour = Burst(), colour_of(pixels)
    if not references or min(colour.shape[:2]) < SMALLEST:
        advance(1)
        return burst
    own, found = Reference(colour), {}
    for reference in references:
        found[reference] = max((_searched(own, reference, zoom) for zoom in _zooms(own, reference)), key=lambda x: x[0])
        advance(0.2 / len(references))
    for reference, (score, flow, zoom) in sorted(found.items(), key=lambda item: -item[1][0]):
        if score >= LEAST_LIKENESS and len(burst.frames) == MOST_FRAMES:
            burst.aligned[reference] = f"only the {MOST_FRAMES} likest frames are merged"
        elif score >= LEAST_LIKENESS:
            flow = refined(flow, own, reference, zoom, lambda: advance(0))
            if frame := compared(colour, _at_our_size(reference, flow, zoom)):
                burst.aligned[reference] = "" if frame.weight > 0.2 else COPY
                if frame.weight > 0.2:
                    burst.frames[reference] = frame
                    burst.taken[reference] = torch.zeros(1, *colour.shape[:2], dtype=torch.uint8)
        advance(0.8 / len(references))
    return burst


def _zooms(own: Reference, reference: Reference) -> set[float]:
    """It shows what the input shows, in any number of pixels; or it has the same pixels, and one is a crop."""
    areas = reference.height * reference.width / (own.height * own.width)
    return {areas**0.5, 1.0} if 1 / WIDEST_VIEW < areas < WIDEST_VIEW else {areas**0.5}


def _searched(own: Reference, reference: Reference, zoom: float) -> tuple[float, Flow, float]:
    return *search(own, reference, zoom), zoom


def _at_our_size(reference: Reference, flow: Flow, zoom: float) -> Frame:
    colour = colour_of(reference.read())
    if zoom < SAME_SIZE:
        return Frame(colour, flow)
    spacing = max(1, int(zoom / 2))
    small = pooled(colour, spacing)
    height, width = (max(1, round(side * spacing / zoom)) for side in small.shape[1:])
    factors = torch.tensor([width / small.shape[2], height / small.shape[1]])[:, None, None] / spacing
    planes = [to_pixels(resize(plane[None], height, width), np.uint16) for plane in small]
    return Frame(np.dstack(planes), Flow(flow.points * factors, flow.size))
