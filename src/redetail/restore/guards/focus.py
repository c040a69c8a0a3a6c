"""Tells a soft picture, which is to be sharpened, from the soft part of a sharp one.

A network sees too little to tell them apart, and the whole picture does. If it has a sharp subject, it was focused, and
whatever is far softer was meant to be. If it has none, its few sharp edges are an overlay: a border, a caption or a
date stamp, which must not persuade the network that the photo is sharp already.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from redetail.ops.pixels import grey, ramp
from redetail.ops.resize import blur, resize_axis
from redetail.restore.guards.sharpness import Survey, slopes
from redetail.restore.guards.step import Corner, Run, Source, Step

# Between each of these pairs of sharpnesses,
FOCUSED = (2.05, 2.5)  # a picture comes to count as focused, by its subject
UNFOCUSED = (5.6, 4.0)  # or as soft all over, by its middle
SOFT = (2.4, 1.85)  # and a place in a focused picture comes to count as out of focus

DRAWN = (1.8, 2.7)  # third differences over first ones, in energy: a step has 6, and a blur of 1 pixel about 1
BOLD = (20 / 255, 30 / 255)  # slopes that neither noise nor JPEG's blocks have
OVERLAY = (25, 50)  # so many bold, drawn places of 2×2 pixels show that a tile has an overlay


class Focus(Step):
    def __init__(self, source: Source) -> None:
        survey = Survey.of(source.colour)
        self.focused = 1.0 if source.is_texture else float(ramp(survey.of_subject(), *FOCUSED))
        self._noise = survey.noise
        self.unfocused = float(ramp(survey.of_middle(), *UNFOCUSED)) * (1 - self.focused)

    def around(self, network: Run, images: Tensor) -> Tensor:
        """The photo is restored once more without its overlay, and only the overlay's edges keep the first result."""
        result = network(images)
        if not self.unfocused:
            return result
        slope, roughness = (_energy_of_differences(images, order) for order in (1, 3))
        drawn = ramp(roughness / (slope + 60 * self._noise + (2 / 255) ** 2), *DRAWN).amax(1, keepdim=True)
        slope = slope.amax(1, keepdim=True).sqrt_()
        has_overlay = ramp((drawn * ramp(slope, *BOLD)).sum((2, 3), keepdim=True), *OVERLAY)
        if not has_overlay.any():  # worth a wait for the device, since few tiles have one
            return result
        edges = _doubled(drawn, images)
        overlay = _made_of_steps(images, edges)
        # Its level is free. It is to be 0 where the photo has detail, so that the network sees the true colours there.
        detail = _doubled(slope, images) * (1 - edges) + 1e-9
        overlay -= (overlay * detail).sum((2, 3), keepdim=True) / detail.sum((2, 3), keepdim=True)
        weight = self.unfocused * has_overlay * (1 - edges)
        large = F.interpolate(torch.cat([overlay, weight], 1), result.shape[2:], mode="bilinear")
        return result.lerp_(network(images - overlay).add_(large[:, :-1]), large[:, -1:])

    def after(self, result: Tensor, image: Tensor, corner: Corner) -> Tensor:
        """Takes back the sharpening of whatever is soft in `image`, and not the cleaning."""
        if not self.focused:
            return result
        (channels, height, width), scale = image.shape, result.shape[1] // image.shape[1]
        fine, coarse = (blur(F.avg_pool2d(x.mean(1), 2, ceil_mode=True), 1.5) for x in slopes(grey(image)[None]))
        sharpness = F.max_pool2d(fine / (coarse + (0.5 / 255) ** 2), 3, 1, 1)
        # What is flat has nothing to take back, and may hold faint detail.
        weight = blur(self.focused * ramp(sharpness, *SOFT) * ramp(coarse.sqrt(), 0.3 / 255, 0.8 / 255), 0.8)
        if weight.is_cpu and weight.max() < 0.004:
            return result
        # The large picture is touched in whole rows, which is several times as quick as in squares.
        blocks = result.view(channels, height, scale, width * scale)
        soft = blur(F.avg_pool1d(blocks.mean(2), scale), 0.8)
        if scale > 1:
            soft = resize_axis(resize_axis(soft, 2, width * scale), 1, height * scale)
        weight = F.interpolate(weight[None], scale_factor=(2, 2 * scale), mode="bilinear")[0]
        blocks.lerp_(soft.unflatten(1, (height, scale)), weight[:, :height, None, : width * scale])
        return result


def _energy_of_differences(images: Tensor, order: int) -> Tensor:
    """Around each 2×2 pixels. It is for each channel, since an orange date may be as bright as its ground."""
    padded, middle = F.pad(images, [order // 2, order // 2 + 1] * 2, mode="replicate"), slice(order // 2, -order // 2)
    energy = padded[..., middle].diff(order, 2).square_() + padded[:, :, middle].diff(order, 3).square_()
    return blur(F.avg_pool2d(energy, 2, ceil_mode=True), 0.6)


def _doubled(cells: Tensor, images: Tensor) -> Tensor:
    return F.interpolate(cells, scale_factor=2, mode="bilinear")[..., : images.shape[2], : images.shape[3]]


def _made_of_steps(images: Tensor, edges: Tensor) -> Tensor:
    """The picture that has the slopes of `images` at `edges` and none elsewhere, as nearly as any can.

    This solves Poisson's equation by a Fourier transform, as in Pérez et al.'s editing of gradients.
    """
    height, width = images.shape[2:]
    across = F.pad(images.diff(dim=3) * edges[..., 1:], (1, 1)).diff(dim=3)
    divergence = across + F.pad(images.diff(dim=2) * edges[:, :, 1:], (0, 0, 1, 1)).diff(dim=2)
    for axis in (2, 3):
        divergence = torch.cat([divergence, divergence.flip(axis)], axis)
    rows, columns = (torch.arange(count, device=images.device) * (math.pi / 2) for count in (2 * height, width + 1))
    laplacian = -4 * ((rows / height).sin().square()[:, None] + (columns / width).sin().square())
    spectrum = torch.fft.rfft2(divergence) / laplacian.where(laplacian < 0, -math.inf)
    solution: Tensor = torch.fft.irfft2(spectrum, divergence.shape[2:])
    return solution[..., :height, :width]
