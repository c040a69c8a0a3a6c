"""Merges other frames into the input, wherever they agree with it. After Hasinoff et al.'s HDR+.

Their mean with the input has less noise. A sharper frame also adds what the input's blur took from it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from redetail.align import causes
from redetail.align.descent import Descent
from redetail.align.flow import Flow
from redetail.align.frame import Frame, Warp, finest
from redetail.align.judging import Patches, judged
from redetail.align.pyramid import Pyramid
from redetail.align.reference import Reference, pooled
from redetail.ops.pixels import Pixels, grey, to_pixels
from redetail.ops.resize import blur, resize

MOST_FRAMES = 8  # of more, those that match the most
SMALLEST = 24  # a picture with a shorter side holds too little to align
WIDEST_VIEW = 6  # times the input's area: the input may be a crop of such a frame
SAME_SIZE = 1.2  # frames within this factor are read as they are
LEAST_MATCHED = 0.1  # of the input
LEAST_WEIGHT = 0.25


@dataclass
class Burst:
    frames: dict[Reference, Frame] = field(default_factory=dict)
    unused: dict[Reference, str] = field(default_factory=dict)  # the others that show the scene, each with the cause
    taken: dict[Reference, Tensor] = field(default_factory=dict)  # where each frame was merged: [1, H, W] in 0..255

    def merged(self, image: Tensor, place: tuple[slice, slice]) -> Tensor:
        """`image` is that place of the input: [C, H, W]."""
        if not self.frames:
            return image
        rows, columns = (torch.arange(part.start, part.stop)[None] + 0.5 for part in place)
        own = image[None]
        # Weighted means of the coarse and the finest change, in which the input's own is 0; and of the added detail.
        sums, weights = torch.zeros(3, *image.shape), torch.zeros(3, 1, *image.shape[1:])
        for reference, frame in self.frames.items():
            gift = frame.gift(own, rows, columns)
            change = gift.change + _lost_colour(own + gift.change) if reference.has_coarse_colour else gift.change
            fine = finest(change)
            trust = frame.weight * gift.agreement, frame.weight * gift.fine_agreement, frame.sharper * gift.agreement
            sums += torch.cat(trust) * torch.cat([change - fine, fine, gift.detail])
            weights += torch.cat(trust)
            self.taken[reference][0][place] = (255 * min(1, frame.weight) * gift.agreement[0, 0]).byte()
        return image + (sums[:2] / (1 + weights[:2])).sum(0) + sums[2] / weights[2].clamp(min=1)

    def left_soft(self, place: tuple[slice, slice]) -> Tensor:
        """After `merged`, how far each pixel fell short of the sharpest frame: [H, W], from 0 to 1."""
        given = [frame.sharper * self.taken[reference][0][place] / 255 for reference, frame in self.frames.items()]
        sharpest = max(frame.sharper for frame in self.frames.values())
        return (sharpest - torch.stack(given).amax(0) - 2 / 255).clamp(min=0)  # `taken` is rounded down


@torch.no_grad()
def find_frames(
    pixels: Pixels, references: Sequence[Reference], advance: Callable[[float], None], same_size: bool
) -> Burst:
    """With `same_size`, a reference that shows the scene larger is no frame.

    `advance` hears each finished share of the work, and may raise to stop.
    """
    own = Reference(pixels)
    burst = Burst(unused={reference: causes.ITSELF for reference in references if reference.equals(own)})
    candidates = [
        reference
        for reference in references
        if reference not in burst.unused
        and min(own.height, own.width, reference.height, reference.width) >= SMALLEST
        and not (same_size and _least_zoom(own, reference) > SAME_SIZE)
    ]
    if not candidates:
        advance(1)
        return burst
    descent, found = Descent(own.outline(1.0), lambda: advance(0)), {}
    patches = Patches(own.read(), candidates[0].knee)  # every reference is in the input's space

    def outline(reference: Reference, zoom: float) -> Pyramid:
        luma = reference.outline(zoom / reference.spacing)
        return Pyramid(luma, (0, 0), reference.spacing, own.spacing * _least_zoom(own, reference))

    def add(reference: Reference, flow: Flow) -> None:
        flow = descent.follow(outline(reference, flow.zoom), flow)
        flow = replace(flow, stride=flow.stride * own.spacing)
        is_square = causes.lies_square(flow.linear, max(pixels.shape))
        frame = judged(patches, _at_our_size(reference, flow), is_square)
        if frame is None:
            return
        # A coarse JPEG of the input has lost its noise, and would pass for a cleaner frame.
        is_wiped = is_square and not frame.sharper and reference.rounding * frame.gain**2 > frame.noise
        if frame.weight < LEAST_WEIGHT or is_wiped:
            useless = causes.TOO_DIFFERENT if frame.noise else causes.NOTHING_NEW
            burst.unused[reference] = causes.COPY if is_square else useless
        elif twin := next((other for other, earlier in burst.frames.items() if frame.repeats(earlier)), None):
            burst.unused[reference] = causes.REPEATS.format(twin.name)
        else:
            burst.frames[reference] = frame
            burst.taken[reference] = torch.zeros(1, own.height, own.width, dtype=torch.uint8)

    for reference in candidates:
        found[reference] = descent.glance(outline(reference, reference.spacing))
        advance(0.2 / len(candidates))
    for reference, (share, flow) in sorted(found.items(), key=lambda item: -round(item[1][0], 1)):
        if share >= LEAST_MATCHED and not (same_size and flow.zoom > SAME_SIZE * own.spacing):
            if len(burst.frames) < MOST_FRAMES:
                add(reference, flow)
            else:
                burst.unused[reference] = causes.TOO_MANY.format(MOST_FRAMES)
        advance(0.8 / len(candidates))
    return burst


def _lost_colour(frame: Tensor) -> Tensor:
    """Most JPEGs halve their colour. A network undoes that in a JPEG, but cannot see it in a mean of several."""
    colour = frame - grey(frame)
    return 1.3 * (colour - blur(colour, 1.0))


def _least_zoom(own: Reference, reference: Reference) -> float:
    return float((reference.height * reference.width / (own.height * own.width) / WIDEST_VIEW) ** 0.5)


def _at_our_size(reference: Reference, flow: Flow) -> Warp:
    pixels = reference.read()
    if flow.zoom < SAME_SIZE:
        return Warp(pixels, flow)
    spacing = max(1, int(flow.zoom / 2))
    sides = torch.tensor(pixels.shape[:2]) // spacing * spacing
    size = (sides / flow.zoom).round().clamp(min=1)
    planes = (resize(pooled(plane, spacing), *size.long().tolist()) for plane in np.split(pixels, pixels.shape[2], 2))
    points = flow.points * (size / sides).flip(0)[:, None, None]
    return Warp(np.dstack([to_pixels(plane, np.uint16) for plane in planes]), replace(flow, points=points))
