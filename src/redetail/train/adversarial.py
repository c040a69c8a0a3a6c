"""Two discriminators, each with the losses that its paper gives it."""

import torch
import torch.nn.functional as F
from numpy.random import RandomState
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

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
    """At each scale the image's Haar bands join a stack of residual, halving blocks. Gives one score an image.

    It is trained as in DARTS, with hinge, R1 and balanced consistency, and in fp32, since R1 is a gradient's length.
    """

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

    def generator_loss(self, generated: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        self.requires_grad_(False)
        scores: Tensor = self(generated)
        self.requires_grad_(True)
        return -scores.mean()

    def own_loss(
        self, real: Tensor, generated: Tensor, step: int, random: RandomState, dtype: torch.dtype = torch.float32
    ) -> Tensor:
        images = torch.cat([real, generated]).detach().requires_grad_(step % R1_EVERY == 0)
        scores = self(images)
        real_scores, generated_scores = scores.chunk(2)
        loss = F.relu(1 - real_scores).mean() + F.relu(1 + generated_scores).mean()
        loss = loss + 2 * CONSISTENCY_WEIGHT * F.mse_loss(self(_augmented(images.detach(), random)), scores)
        if images.requires_grad:
            (slopes,) = torch.autograd.grad(real_scores.sum(), images, create_graph=True)
            loss = loss + R1_EVERY * R1_GAMMA / 2 * slopes.square().sum() / len(real)
        return loss


class UNetDiscriminator(nn.Module):
    """Real-ESRGAN's: a U-Net with spectral norm, which scores each place. Ours halves the image first, for speed."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        widths = [width << level for level in range(3)]
        self.first = nn.Conv2d(channels, width, 4, 2, 1)
        self.downs = nn.ModuleList(spectral_norm(nn.Conv2d(w, 2 * w, 4, 2, 1, bias=False)) for w in widths)
        self.ups = nn.ModuleList(spectral_norm(conv(2 * w, w, bias=False)) for w in reversed(widths))
        self.last = spectral_norm(conv(width, width, bias=False))
        self.score = conv(width, 1)

    def forward(self, image: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        with torch.autocast(image.device.type, torch.bfloat16, dtype == torch.bfloat16):
            x, skips = F.leaky_relu(self.first((4 * image - 2).contiguous(memory_format=torch.channels_last)), 0.2), []
            for down in self.downs:
                skips.append(x)
                x = F.leaky_relu(down(x), 0.2)
            for up, skip in zip(self.ups, reversed(skips), strict=True):
                x = skip + F.interpolate(F.leaky_relu(up(x), 0.2), skip.shape[2:], mode="bilinear")
            scores: Tensor = self.score(F.leaky_relu(self.last(x), 0.2))
        return scores.float()

    def generator_loss(self, generated: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        self.requires_grad_(False)
        scores = self(generated, dtype)
        self.requires_grad_(True)
        return F.softplus(-scores).mean()

    def own_loss(
        self, real: Tensor, generated: Tensor, step: int, random: RandomState, dtype: torch.dtype = torch.float32
    ) -> Tensor:
        real_scores, generated_scores = self(torch.cat([real, generated]).detach(), dtype).chunk(2)
        return F.softplus(-real_scores).mean() + F.softplus(generated_scores).mean()


DISCRIMINATORS: dict[str, type[WaveletDiscriminator | UNetDiscriminator]] = {
    "wavelet": WaveletDiscriminator,
    "u-net": UNetDiscriminator,
}


def _augmented(images: Tensor, random: RandomState) -> Tensor:
    """Changes that should not move a score: a flip, a shift, and a little exposure."""
    reach = images.shape[-1] // 8
    top, left = random.randint(2 * reach + 1, size=2)
    moved = F.pad(images, (reach,) * 4, mode="reflect").narrow(2, top, images.shape[2]).narrow(3, left, images.shape[3])
    return (moved.flip(3) if random.rand() < 0.5 else moved) * random.uniform(0.8, 1.2)
