"""Three discriminators, each with the losses that go with it."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

from redetail.networks.base import conv
from redetail.ops.precision import full_precision
from redetail.ops.resize import mirror_to, mirror_to_multiple, mirrored

R1_GAMMA = 10.0
R1_EVERY = 16
CONSISTENCY_WEIGHT = 10.0  # the same for real and generated images
SCALES = 4


class Discriminator(nn.Module):
    """Scores an image, given the network's input `small`. Its losses are the logistic ones."""

    momentum = 0.95  # of its Muon

    def generator_loss(self, generated: Tensor, small: Tensor) -> Tensor:
        return F.softplus(-self._frozen(generated, small)).mean()

    def own_loss(self, real: Tensor, generated: Tensor, small: Tensor, step: int, dice: Tensor) -> Tensor:
        real_scores, generated_scores = self(torch.cat([real, generated]), torch.cat([small, small])).float().chunk(2)
        return F.softplus(-real_scores).mean() + F.softplus(generated_scores).mean()

    def _frozen(self, generated: Tensor, small: Tensor) -> Tensor:
        scores: Tensor = self.requires_grad_(False)(generated, small).float()
        self.requires_grad_(True)
        return scores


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


class WaveletDiscriminator(Discriminator):
    """At each scale the image's Haar bands join a stack of residual, halving blocks. Gives one score an image.

    It is trained as in DARTS, with hinge, R1 and balanced consistency, and in fp32, since R1 is a gradient's length.
    """

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        widths = [width << min(scale, 3) for scale in range(SCALES + 1)]
        self.from_bands = nn.ModuleList(conv(4 * channels, widths[i], kernel=1) for i in range(SCALES))
        self.blocks = nn.ModuleList(HalvingBlock(widths[i], widths[i + 1]) for i in range(SCALES))
        self.score = conv(widths[-1], 1)

    def forward(self, image: Tensor, small: Tensor) -> Tensor:
        return full_precision(self._scores, image)

    def _scores(self, image: Tensor) -> Tensor:
        coarse, x = 2 * image - 1, image.new_zeros(())
        for from_bands, block in zip(self.from_bands, self.blocks, strict=True):
            bands = haar(coarse)
            coarse = bands[:, : image.shape[1]] / 2
            x = block(x + F.leaky_relu(from_bands(bands), 0.2))
        return self.score(x).mean((1, 2, 3))

    def generator_loss(self, generated: Tensor, small: Tensor) -> Tensor:
        return -self._frozen(generated, small).mean()

    def own_loss(self, real: Tensor, generated: Tensor, small: Tensor, step: int, dice: Tensor) -> Tensor:
        images = torch.cat([real, generated]).requires_grad_(step % R1_EVERY == 0)
        scores = self(images, small)
        real_scores, generated_scores = scores.chunk(2)
        loss = F.relu(1 - real_scores).mean() + F.relu(1 + generated_scores).mean()
        loss = loss + 2 * CONSISTENCY_WEIGHT * F.mse_loss(self(_augmented(images.detach(), dice), small), scores)
        if images.requires_grad:
            (slopes,) = torch.autograd.grad(real_scores.sum(), images, create_graph=True)
            loss = loss + R1_EVERY * R1_GAMMA / 2 * slopes.square().sum() / len(real)
        return loss


def _augmented(images: Tensor, dice: Tensor) -> Tensor:
    """Changes that should not move a score: a shift, a flip, and a little exposure."""
    for axis, side in enumerate(images.shape[2:]):
        shift = ((dice[axis] - 0.5) * side / 4).round().long()
        images = images.index_select(2 + axis, mirrored(torch.arange(side, device=images.device) + shift, side))
    return images.where(dice[2] < 0.5, images.flip(3)) * (0.8 + 0.4 * dice[3])


class UNetDiscriminator(Discriminator):
    """Real-ESRGAN's: a U-Net with spectral norm, which scores each place. Ours halves the image first, for speed."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        widths = [width << level for level in range(3)]
        self.first = nn.Conv2d(channels, width, 4, 2, 1)
        self.downs = nn.ModuleList(spectral_norm(nn.Conv2d(w, 2 * w, 4, 2, 1, bias=False)) for w in widths)
        self.ups = nn.ModuleList(spectral_norm(conv(2 * w, w, bias=False)) for w in reversed(widths))
        self.last = spectral_norm(conv(width, width, bias=False))
        self.score = conv(width, 1)

    def forward(self, image: Tensor, small: Tensor) -> Tensor:
        image = mirror_to(image, *(max(16, side) for side in image.shape[2:]))  # it is halved four times
        return self.score(_through_unet(self, 4 * image - 2, "bilinear"))


class ConditionalDiscriminator(Discriminator):
    """A U-Net that sees the input too, so that it asks for the texture that this input calls for."""

    momentum = 0.8

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        steps = (width, 2 * width), (2 * width, 4 * width), (4 * width, 4 * width)
        self.first = conv(16 * channels, width)
        self.downs = nn.ModuleList(nn.Conv2d(narrow, wide, 4, 2, 1, bias=False) for narrow, wide in steps)
        self.ups = nn.ModuleList(conv(wide, narrow, bias=False) for narrow, wide in reversed(steps))
        self.last = conv(width, width, bias=False)
        self.verdict = conv(width, 8, kernel=1)  # eight outputs suit the tensor cores
        for layer in (*self.downs, *self.ups, self.last):
            nn.init.orthogonal_(layer.get_parameter("weight"), 1.3)

    def forward(self, image: Tensor, small: Tensor) -> Tensor:
        both = mirror_to_multiple(torch.cat([image, F.interpolate(small, image.shape[2:], mode="bilinear")], 1), 16)
        detail = both - F.avg_pool2d(both, 3, 1, 1, count_include_pad=False)
        parts = torch.cat([2 * both - 1, 16 * detail], 1)
        return self.verdict(_through_unet(self, F.pixel_unshuffle(parts, 2), "nearest")).mean(1)


def _through_unet(unet: UNetDiscriminator | ConditionalDiscriminator, image: Tensor, enlarging: str) -> Tensor:
    x, skips = F.leaky_relu(unet.first(image.contiguous(memory_format=torch.channels_last)), 0.2), []
    for down in unet.downs:
        skips.append(x)
        x = F.leaky_relu(down(x), 0.2)
    for up, skip in zip(unet.ups, reversed(skips), strict=True):
        x = F.leaky_relu(up(x), 0.2)
        with torch.autocast(x.device.type, enabled=False):  # which would enlarge in fp32
            x = skip + F.interpolate(x, skip.shape[2:], mode=enlarging)
    return F.leaky_relu(unet.last(x), 0.2)


DISCRIMINATORS = {"wavelet": WaveletDiscriminator, "u-net": UNetDiscriminator, "conditional": ConditionalDiscriminator}
