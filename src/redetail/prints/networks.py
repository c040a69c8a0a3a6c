"""Two small U-Nets: one finds marks, and one fills holes. `python -m scripts.dust` trains both."""

from collections.abc import Sequence
from functools import cache

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn

from redetail.ops.pixels import grey
from redetail.prints import WEIGHTS
from redetail.prints.pieces import folded, grown

FINDER_WIDTHS = (32, 40, 64, 64)  # of the bundled weights


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = (nn.Conv2d(width, width, 3, padding=1) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(self.first(x).relu_())


class Level(nn.Module):
    """The part of a U-Net from one resolution downwards. Each level has half the resolution of the one above."""

    def __init__(self, above: int, width: int, *below: int) -> None:
        super().__init__()
        self.down, self.before, self.after = nn.Conv2d(above, width, 2, 2), Block(width), Block(width)
        self.below = Level(width, *below) if below else nn.Identity()
        self.up = nn.ConvTranspose2d(width, above, 2, 2)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.up(self.after(self.below(self.before(self.down(x)))))


def u_net(inputs: int, outputs: int, *widths: int) -> nn.Sequential:
    """It works at half the resolution and less, which is several times quicker."""
    return nn.Sequential(
        nn.Conv2d(inputs, widths[0], 4, 2, 1),
        nn.ReLU(inplace=True),
        Level(*widths),
        Block(widths[0]),
        nn.Conv2d(widths[0], 4 * outputs, 1),
        nn.PixelShuffle(2),
    )


class DustNetworks(nn.Module):
    """Images are [N, 3, H, W] in 0..1, and masks are [N, 1, H, W]."""

    def __init__(self, finder_widths: Sequence[int] = FINDER_WIDTHS) -> None:
        super().__init__()
        self.finder = u_net(8, 1, *finder_widths)
        self.filler = u_net(7, 3, 32, 32, 48)

    def find(self, image: Tensor) -> Tensor:
        """The log odds that a pixel is better filled than kept."""
        luma = grey(image)
        light, dark = luma - grown(-grown(-luma, 2), 2), -grown(-grown(luma, 2), 2) - luma  # top-hats: what is thin
        return self.finder(_inputs(image, 8 * light, 8 * dark)).float()

    def fill(self, image: Tensor, mask: Tensor) -> Tensor:
        """What lies under the mask is never looked at."""
        smooth = _spread(image, 1 - mask)
        return smooth + mask * self.filler(_inputs(smooth, mask)) / 4


@cache
def trained(device: torch.device) -> DustNetworks:
    with torch.device("meta"):
        networks = DustNetworks()
    networks.load_state_dict(load_file(WEIGHTS), assign=True)
    return networks.to(device, torch.float32, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]


def detail(image: Tensor) -> Tensor:
    """How each pixel differs from the mean of the 5×5 round it."""
    return image - folded(image, 2, torch.add) / 25


def _inputs(image: Tensor, *more: Tensor) -> Tensor:
    """The picture and its fine detail, each with values of about 1."""
    return torch.cat([3 * (image - 0.5), 8 * detail(image), *more], 1).contiguous(memory_format=torch.channels_last)


def _spread(image: Tensor, known: Tensor) -> Tensor:
    """Pull-push interpolation (Gortler et al., 1996): each hole takes its colour from a copy of half the size."""
    if max(image.shape[2:]) == 1:
        return image
    sums, shares = (F.avg_pool2d(x, 2, ceil_mode=True) for x in (image * known, known))
    half = _spread(sums / shares.clamp(min=1e-6), (2 * shares).clamp(max=1))
    return F.interpolate(half, image.shape[2:], mode="bilinear").lerp(image, known)
