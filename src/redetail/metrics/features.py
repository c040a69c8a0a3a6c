"""The feature maps of a pretrained ResNet, and the distance between two pictures' maps."""

from collections.abc import Mapping
from itertools import count, takewhile
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from redetail.errors import UsageError, first_line
from redetail.ops.pixels import with_channels

STAGES = 3


class ImageNetInput(nn.Module):
    statistics: Tensor

    def __init__(self) -> None:
        super().__init__()
        mean_and_deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
        self.register_buffer("statistics", mean_and_deviation, persistent=False)

    def forward(self, image: Tensor) -> Tensor:
        return (with_channels(image, 3) - self.statistics[0]) / self.statistics[1]


class FeatureDistance(nn.Module):
    """The cosine distance at each place, averaged over the places, then over the stem and first three stages."""

    def __init__(self, weights: Path) -> None:
        """`weights` is a safetensors file of a ResNet of any depth, with torchvision's names."""
        super().__init__()
        self.normalise = ImageNetInput()
        try:
            tensors = load_file(weights)
            self.stem = _folded(tensors, "conv1", "bn1", stride=2)
            self.stages = nn.ModuleList(_stage(tensors, number) for number in range(1, STAGES + 1))
        except (OSError, SafetensorError, KeyError) as error:
            raise UsageError(f"{weights}: not a ResNet's weights: {first_line(error)}") from error
        self.requires_grad_(False)

    def forward(self, output: Tensor, target: Tensor) -> Tensor:
        """Both are [B, C, H, W] in 0..1."""
        return cosine_distance(self.maps(output), self.maps(target))

    def maps(self, image: Tensor) -> list[Tensor]:
        x = self.normalise(image).to(self.stem.weight.dtype, memory_format=torch.channels_last)
        maps = [self.stem(x).relu_()]
        for index, stage in enumerate(self.stages):
            maps.append(stage(maps[-1] if index else F.max_pool2d(maps[0], 3, 2, 1)))
        return maps


def cosine_distance(own: list[Tensor], true: list[Tensor], floor: float = 0.0) -> Tensor:
    """With a `floor`, two places that have next to no features count as alike."""
    return 1 - torch.stack([_cosines(*pair, floor).mean() for pair in zip(own, true, strict=True)]).mean()


class _Block(nn.Module):
    def __init__(self, tensors: Mapping[str, Tensor], name: str, stride: int) -> None:
        super().__init__()
        strides = (1, stride, 1) if f"{name}.conv3.weight" in tensors else (stride, 1)
        self.convs = nn.ModuleList(
            _folded(tensors, f"{name}.conv{i}", f"{name}.bn{i}", step) for i, step in enumerate(strides, 1)
        )
        self.shortcut: nn.Module = nn.Identity()
        if f"{name}.downsample.0.weight" in tensors:
            self.shortcut = _folded(tensors, f"{name}.downsample.0", f"{name}.downsample.1", stride)

    def forward(self, x: Tensor) -> Tensor:
        *inner, last = self.convs
        y = x
        for conv in inner:
            y = conv(y).relu_()
        return F.relu_(last(y).add_(self.shortcut(x)))


def _stage(tensors: Mapping[str, Tensor], number: int) -> nn.Sequential:
    later = takewhile(lambda name: f"{name}.conv1.weight" in tensors, (f"layer{number}.{i}" for i in count(1)))
    return nn.Sequential(
        _Block(tensors, f"layer{number}.0", min(number, 2)), *(_Block(tensors, name, 1) for name in later)
    )


def _folded(tensors: Mapping[str, Tensor], conv: str, norm: str, stride: int) -> nn.Conv2d:
    """A convolution with the batch norm that follows it multiplied in."""
    weight = tensors[f"{conv}.weight"]
    gain = tensors[f"{norm}.weight"] * (tensors[f"{norm}.running_var"] + 1e-5).rsqrt()
    outputs, inputs, side, _ = weight.shape
    layer = nn.Conv2d(inputs, outputs, side, stride, side // 2, device="meta")
    layer.weight = nn.Parameter((weight * gain[:, None, None, None]).contiguous(memory_format=torch.channels_last))
    layer.bias = nn.Parameter(tensors[f"{norm}.bias"] - tensors[f"{norm}.running_mean"] * gain)
    return layer


def _cosines(first: Tensor, second: Tensor, floor: float) -> Tensor:
    """Sums are in fp32, whatever the maps are."""
    own, true = (torch.linalg.vector_norm(x, dim=1, dtype=torch.float32).square() + floor for x in (first, second))
    cosines: Tensor = ((first * second).sum(1, dtype=torch.float32) + floor) * (own * true).clamp(min=1e-12).rsqrt()
    return cosines
