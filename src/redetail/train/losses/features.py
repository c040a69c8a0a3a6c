"""Perceptual losses: distances between what a pretrained network sees in the output and in the target."""

from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from redetail.errors import UsageError, first_line
from redetail.metrics.features import ImageNetInput, cosine_distance
from redetail.train.losses.pixel import pooled
from redetail.weights.format import fill
from redetail.weights.reading import unpickle

SHIFT = 8


def shifted(image: Tensor, dice: Tensor) -> Tensor:
    """A network's strides favour some pixels over others. Without a shift, they are learnt as a grid."""
    for axis in (2, 3) if min(image.shape[2:]) > SHIFT else ():
        kept = torch.arange(image.shape[axis] - SHIFT, device=image.device)
        image = image.index_select(axis, kept + (SHIFT * dice[axis - 2]).long())
    return image


def contrast_loss(own: list[Tensor], true: list[Tensor]) -> Tensor:
    """A cosine cannot see contrast. The local mean and deviation of the features can."""

    def moments(features: Tensor) -> Tensor:
        mean, square = pooled(features.float(), 4), pooled(features.float().square(), 4)
        return torch.cat([mean, ((square - mean.square()).clamp(min=0) + 1e-4).sqrt()])

    return torch.stack([F.l1_loss(moments(a), moments(b)) for a, b in zip(own[:3], true[:3], strict=True)]).mean()


class VGGDistance(nn.Module):
    """Of VGG16 or VGG19, whichever the weights are.

    DARTS takes the Frobenius norm at relu5_1. Real-world training takes L1 at the last convolution of each stage,
    before its ReLU. The cosine distance is taken there too, after the ReLU.
    """

    def __init__(self, form: str, weights: Path) -> None:
        super().__init__()
        self.form, self.normalise = form, ImageNetInput()
        try:
            stored = load_file(weights) if weights.suffix == ".safetensors" else unpickle(weights)
            tensors = stored if isinstance(stored, dict) else {}
            self.features = vgg_layers(4 if "features.34.weight" in tensors else 3)
            fill(self, {name: tensor for name, tensor in tensors.items() if name.startswith("features.")})
        except (OSError, SafetensorError, UsageError) as error:
            raise UsageError(f"{weights}: not the weights of VGG16 or VGG19: {first_line(error)}") from error
        pools = [index for index, layer in enumerate(self.features) if isinstance(layer, nn.MaxPool2d)]
        self.taps = [pools[3] + 2] if form == "darts" else [pool - 1 - (form == "real-world") for pool in pools]
        self.requires_grad_(False).to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, output: Tensor, target: Tensor) -> Tensor:
        own, true = self._maps(output), self._maps(target)
        if self.form == "cosine":
            return cosine_distance(own, true, floor=1e-2)
        errors = [a.float() - b.float() for a, b in zip(own, true, strict=True)]
        if self.form == "darts":
            frobenius: Tensor = errors[0].flatten(1).norm(dim=1).mean()
            return frobenius
        return torch.stack([w * error.abs().mean() for w, error in zip((0.1, 0.1, 1, 1, 1), errors, strict=True)]).sum()

    def _maps(self, image: Tensor) -> list[Tensor]:
        x, maps = self.normalise(image).to(next(self.parameters()).dtype, memory_format=torch.channels_last), []
        for index, layer in enumerate(list(self.features)[: self.taps[-1] + 1]):
            x = layer(x)
            maps += [x] * (index in self.taps)
        return maps


def vgg_layers(late_depth: int) -> nn.Sequential:
    layers, inputs = list[nn.Module](), 3
    for width, depth in (64, 2), (128, 2), (256, late_depth), (512, late_depth), (512, late_depth):
        for _ in range(depth):
            layers += [nn.Conv2d(inputs, width, 3, padding=1), nn.ReLU()]
            inputs = width
        layers.append(nn.MaxPool2d(2, ceil_mode=True))
    return nn.Sequential(*layers)
