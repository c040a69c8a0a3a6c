"""Pixel and perceptual losses. Each is a mean over samples, so a batch may be split in any way."""

from pathlib import Path

import torch
import torch.nn.functional as F
from numpy.random import RandomState
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from redetail.errors import UsageError, first_line
from redetail.metrics.features import FeatureDistance, cosine_distance, imagenet_input
from redetail.train.recipe import Recipe
from redetail.weights.format import fill
from redetail.weights.locate import locate
from redetail.weights.reading import unpickle

SHIFT = 8
CALM = 1.5 / 255  # the step between neighbours at which a target counts as half smooth


def pixel_loss(kind: str, output: Tensor, target: Tensor) -> Tensor:
    error = output - target
    if kind == "l1":
        return error.abs().mean()
    if kind == "charbonnier":
        return (error.square() + 1e-3).sqrt().mean()
    if kind == "psnr":  # easy and hard samples weigh alike; the floor, 40 dB, keeps perfect ones from ruling
        return (error.square().mean((1, 2, 3)) + 1e-4).log().mean()
    if kind == "log-l1":  # as steep as L1 at an error of 8 levels, and up to five times as steep on easy samples
        return 0.04 * (error.abs().mean((1, 2, 3)) / 0.008).log1p().mean()
    return error.square().mean()


def tone_loss(output: Tensor, target: Tensor) -> Tensor:
    return _pooled(output - target, 16).abs().mean()


def smoothness_loss(output: Tensor, target: Tensor) -> Tensor:
    """Feature losses reward any texture that is like the target's grain, and a network answers with a weave."""
    error = output - target
    loss = error.new_zeros(())
    for axis in (2, 3):
        activity = _pooled(target.diff(dim=axis).abs(), 8).mean(1, keepdim=True)
        calm = 1 / (1 + (activity / CALM).square())
        loss = loss + (calm * _pooled(error.diff(dim=axis).abs(), 8)).mean()
    return loss


def contrast_loss(own: list[Tensor], true: list[Tensor]) -> Tensor:
    """A cosine cannot see contrast. The local mean and deviation of the features can."""

    def moments(features: Tensor) -> Tensor:
        mean = _pooled(features, 4)
        return torch.cat([mean, ((_pooled(features.square(), 4) - mean.square()).clamp(min=0) + 1e-4).sqrt()])

    return torch.stack([F.l1_loss(moments(a), moments(b)) for a, b in zip(own[:3], true[:3], strict=True)]).mean()


def _pooled(image: Tensor, side: int) -> Tensor:
    return F.avg_pool2d(image, side, ceil_mode=True)


class Reconstruction(nn.Module):
    """How far an output is from its target: a recipe's pixel loss, and its perceptual one."""

    def __init__(self, recipe: Recipe, dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        self.recipe = recipe
        self.features: nn.Module | None = None
        if recipe.perceptual and recipe.perceptual_form == "resnet":
            self.features = FeatureDistance(locate(recipe.resnet)).to(dtype)
        elif recipe.perceptual:
            self.features = Perceptual(recipe.perceptual_form, locate(recipe.vgg))

    def forward(self, output: Tensor, target: Tensor, random: RandomState) -> Tensor:
        recipe = self.recipe
        loss = pixel_loss(recipe.loss, output, target)
        if recipe.tone:
            loss = loss + recipe.tone * tone_loss(output, target)
        if recipe.smoothness:
            loss = loss + recipe.smoothness * smoothness_loss(output, target)
        if not isinstance(self.features, FeatureDistance):
            return loss if self.features is None else loss + recipe.perceptual * self.features(output, target)
        if min(target.shape[2:]) > SHIFT:
            # A ResNet's strides favour some pixels over others. Without a shift, the network learns them as a grid.
            top, left = random.randint(SHIFT, size=2)
            output, target = (image[..., top : top - SHIFT, left : left - SHIFT] for image in (output, target))
        own, true = self.features.maps(output), self.features.maps(target)
        loss = loss + recipe.perceptual * cosine_distance(own, true)
        return loss + recipe.contrast * contrast_loss(own, true) if recipe.contrast else loss


class Perceptual(nn.Module):
    """A distance between VGG19 features.

    DARTS takes the Frobenius norm at relu5_1. Real-world training takes L1 at the last convolution of each stage,
    before its ReLU.
    """

    _STAGES = ((64, 2), (128, 2), (256, 4), (512, 4), (512, 4))

    def __init__(self, form: str, weights: Path | None) -> None:
        super().__init__()
        self.frobenius = form == "darts"
        self.taps = {29: 1.0} if self.frobenius else {2: 0.1, 7: 0.1, 16: 1.0, 25: 1.0, 34: 1.0}
        layers, inputs = list[nn.Module](), 3
        for width, depth in self._STAGES:
            for _ in range(depth):
                layers += [nn.Conv2d(inputs, width, 3, padding=1), nn.ReLU()]
                inputs = width
            layers.append(nn.MaxPool2d(2, ceil_mode=True))
        self.features = nn.Sequential(*layers)
        if weights is not None:
            self._load(weights)
        self.requires_grad_(False)

    def forward(self, output: Tensor, target: Tensor) -> Tensor:
        x, y = imagenet_input(output), imagenet_input(target)
        distances = []
        for index, layer in enumerate(list(self.features)[: max(self.taps) + 1]):
            x, y = layer(x), layer(y)
            if index in self.taps:
                distance = (x - y).flatten(1).norm(dim=1).mean() if self.frobenius else F.l1_loss(x, y)
                distances.append(self.taps[index] * distance)
        return torch.stack(distances).sum()

    def _load(self, path: Path) -> None:
        try:
            stored = load_file(path) if path.suffix == ".safetensors" else unpickle(path)
            tensors = stored if isinstance(stored, dict) else {}
            fill(self, {name: tensor for name, tensor in tensors.items() if name.startswith("features.")})
        except (OSError, SafetensorError, UsageError) as error:
            raise UsageError(f"{path}: not VGG19's weights: {first_line(error)}") from error
