"""The adversarial loss of DARTS: StyleSwin's wavelet discriminator, hinge, R1 and balanced consistency."""

import torch
import torch.nn.functional as F
from numpy.random import RandomState
from torch import Tensor, nn

from redetail.networks.base import conv

R1_GAMMA = 10.0
R1_EVERY = 16
CONSISTENCY_WEIGHT = 10.0  # the same for real and generated images
SCALES = 4


def haar(image: Tensor) -> Tensor:
    """[B, C, H, W] -> [B, 4C, H/2, W/2], the coarse band first."""
    even = F.pad(image, (0, image.shape[3] % 2, 0, image.shape[2] % 2), mode="replicate")
    a, b, c, d = (even[..., y::2, x::2] for y in (0, 1) for x in (0, 1))
    return torch.cat([a + b + c + d, a - b + c - d, a + b - c - d, a - b - c + d], 1) / 2


class HalvingBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first, self.second = conv(inputs, inputs), conv(inputs, outputs)
        self.shortcut = conv(inputs, outputs, bias=False, kernel=1)

    def forward(self, x: Tensor) -> Tensor:
        y = F.leaky_relu(self.second(F.leaky_relu(self.first(x), 0.2)), 0.2)
        return F.avg_pool2d(y + self.shortcut(x), 2, ceil_mode=True) * 0.5**0.5


class WaveletDiscriminator(nn.Module):
    """At each scale the image's Haar bands join a stack of residual, halving blocks. Gives one score an image."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        widths = [width << min(scale, 3) for scale in range(SCALES + 1)]
        self.from_bands = nn.ModuleList(conv(4 * channels, widths[i], kernel=1) for i in range(SCALES))
        self.blocks = nn.ModuleList(HalvingBlock(widths[i], widths[i + 1]) for i in range(SCALES))
        self.score = conv(widths[-1], 1)

    def forward(self, image: Tensor) -> Tensor:
        coarse, x = 2 * image - 1, image.new_zeros(())
        for from_bands, block in zip(self.from_bands, self.blocks, strict=True):
            bands = haar(coarse)
            coarse = bands[:, : image.shape[1]] / 2
            x = block(x + F.leaky_relu(from_bands(bands), 0.2))
        scores: Tensor = self.score(x)
        return scores.mean((1, 2, 3))

    def generator_loss(self, generated: Tensor) -> Tensor:
        self.requires_grad_(False)
        scores: Tensor = self(generated)
        self.requires_grad_(True)
        return -scores.mean()

    def own_loss(self, real: Tensor, generated: Tensor, step: int, random: RandomState) -> Tensor:
        images = torch.cat([real, generated]).detach().requires_grad_(step % R1_EVERY == 0)
        scores = self(images)
        real_scores, generated_scores = scores.chunk(2)
        loss = F.relu(1 - real_scores).mean() + F.relu(1 + generated_scores).mean()
        loss = loss + 2 * CONSISTENCY_WEIGHT * F.mse_loss(self(_augmented(images.detach(), random)), scores)
        if images.requires_grad:
            (slopes,) = torch.autograd.grad(real_scores.sum(), images, create_graph=True)
            loss = loss + R1_EVERY * R1_GAMMA / 2 * slopes.square().sum() / len(real)
        return loss


def _augmented(images: Tensor, random: RandomState) -> Tensor:
    """Changes that should not move a score: a flip, a shift, and a little exposure."""
    reach = images.shape[-1] // 8
    top, left = random.randint(2 * reach + 1, size=2)
    moved = F.pad(images, (reach,) * 4, mode="reflect").narrow(2, top, images.shape[2]).narrow(3, left, images.shape[3])
    return (moved.flip(3) if random.rand() < 0.5 else moved) * random.uniform(0.8, 1.2)
