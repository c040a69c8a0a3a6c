"""Turns clean scenes into scans of old prints, with and without marks, a batch at a time on the training device."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from redetail.ops.pixels import grey, quantise
from redetail.prints.pieces import folded, grown

UNMARKED = 0.2  # the share of scans with no marks at all


class Scanner:
    def __init__(self, scenes: Tensor, sheets: Tensor, batch: int, side: int) -> None:
        """`scenes` are [N, H, W, 3] and `sheets` [N, H, W], both of bytes."""
        self._scenes, self._sheets, self._batch, self._side = scenes, sheets[..., None], batch, side
        self._device = scenes.device
        eight = torch.arange(8.0, device=self._device)
        self._cosines = torch.cos((eight + 0.5) * eight[:, None] * math.pi / 8) / 2
        self._cosines[0] /= math.sqrt(2)
        self._jpeg_steps = (10 + 4 * (eight + eight[:, None]) ** 1.3).clamp(max=105) / 255  # near those of quality 50
        self._warmth = torch.tensor([0.5, 0, -0.9], device=self._device).view(3, 1, 1)

    def __call__(self) -> tuple[Tensor, Tensor, Tensor]:
        """The scan, the same without marks or compression, and how much the marks changed each pixel."""
        faded = self._chance(0.35)
        black, loss = (faded * (self._uniform(0, 0.2) + self._uniform(0, 0.15, 3)) for _ in range(2))
        printed = self._printed(self._crops(self._scenes, self._indices(len(self._scenes))))
        clean = marked = black.lerp(1 - loss, printed)
        has_marks = self._chance(1 - UNMARKED)
        for lines in (0, 1):
            for light, share in ((True, 0.7), (False, 0.5)):
                hidden = self._crops(self._sheets, self._indices(len(self._sheets) // 2) * 2 + lines)
                hidden *= 1 - self._chance(0.3) * self._uniform(0.3, 0.75)  # marks finer than the scan's pixels
                ink = self._ink(light)
                ink = ink.lerp(black.lerp(1 - loss, ink), self._chance(0.5))  # a mark on the negative has faded too
                marked = marked.lerp(ink, hidden * has_marks * self._chance(share - 0.1 * lines))

        both = torch.stack([marked, clean])
        softness = self._chance(0.5) * self._uniform(-0.7, 1)  # below 0, the scanner sharpens
        both = both.lerp(_blurred(both.flatten(0, 1)).view_as(both), softness)
        both = both.lerp(grey(both), self._chance(0.12))
        change = (both[0] - both[1]).abs().mean(1, keepdim=True)
        scan, clean = both + self._grain(0.3, 0.04)
        return quantise(scan.lerp(self._jpeg(scan), self._chance(0.4))), clean.clamp(0, 1), change

    def holes(self, count: int) -> Tensor:
        """Masks as the finder or a brush would make them."""
        layers = self._crops(self._sheets, self._indices(len(self._sheets)))
        thin = (layers[: 4 * count].unflatten(0, (count, -1)).sum(1) > 0.1).float()
        wider, wide = grown(thin, 1), grown(thin, 4)
        return thin.lerp(wider, self._chance(0.5)[:count]).lerp(wide, self._chance(0.15)[:count])

    def _printed(self, scene: Tensor) -> Tensor:
        """As lens, film and paper show it: softer or harder, grainy, and often in grey or sepia."""
        scene = scene.lerp(_blurred(scene), self._chance(0.5) * self._uniform(-1, 1)).clamp(0, 1)
        scene = scene ** torch.exp(self._chance(0.5) * self._uniform(-0.4, 0.5))
        tone = grey(scene)
        tint = self._chance(0.65) * self._uniform(0, 0.25) * (self._warmth + self._uniform(-0.2, 0.2, 3))
        scene = scene.lerp(tone + tint * (0.2 + 3 * tone * (1 - tone)), self._chance(0.35))
        return (scene + self._grain(0.4, 0.06)).clamp(0, 1)

    def _ink(self, light: bool) -> Tensor:
        shortfall = self._chance(0.7) * self._uniform(0, 1) ** 2 * 0.3
        tint = self._chance(0.3) * (self._uniform(0, 0.6) ** 2 * self._warmth + self._uniform(-0.03, 0.03, 3))
        return ((1 - shortfall if light else shortfall) + tint).clamp(0, 1)

    def _grain(self, share: float, strongest: float) -> Tensor:
        """From a sensor's noise to the coarse texture of paper, in grey or in colour."""
        noise = torch.randn(self._batch, 3, self._side, self._side, device=self._device)
        noise = noise.lerp(noise[:, :1], self._chance(0.6))
        coarse = F.interpolate(noise[..., : self._side // 2, : self._side // 2], scale_factor=2, mode="bilinear")
        noise = noise.lerp(1.5 * coarse, self._uniform(-0.5, 1.3).clamp(0, 1))
        return noise * self._chance(share) * strongest * self._uniform(0.2, 1) ** 2

    def _jpeg(self, images: Tensor) -> Tensor:
        """Much like a JPEG of quality 45 to 95, with colour at half the resolution."""
        coarseness = 0.1 * 11 ** self._uniform(0, 1)[..., None, None]

        def rounded(planes: Tensor) -> Tensor:
            blocks = planes.unflatten(-1, (-1, 8)).unflatten(-3, (-1, 8)).transpose(-2, -3)
            steps = coarseness * self._jpeg_steps
            spectra = (self._cosines @ blocks @ self._cosines.T / steps).round() * steps
            return (self._cosines.T @ spectra @ self._cosines).transpose(-2, -3).reshape(planes.shape)

        luma = grey(images)
        chroma = F.interpolate(rounded(F.avg_pool2d(images - luma, 2)), scale_factor=2, mode="bilinear")
        return rounded(luma) + chroma - grey(chroma)

    def _crops(self, bank: Tensor, indices: Tensor) -> Tensor:
        """Each from a random place, and perhaps mirrored."""
        line, room = torch.arange(self._side, device=self._device), bank.shape[1] - self._side + 1
        rows, columns = (self._indices(room)[:, None] + line for _ in range(2))
        columns = torch.where(self._chance(0.5).view(-1, 1) > 0, columns.flip(1), columns)
        return (bank[indices[:, None, None], rows[:, :, None], columns[:, None]].permute(0, 3, 1, 2) / 255).contiguous()

    def _indices(self, count: int) -> Tensor:
        return torch.randint(count, (self._batch,), device=self._device)

    def _uniform(self, low: float, high: float, channels: int = 1) -> Tensor:
        return torch.empty(self._batch, channels, 1, 1, device=self._device).uniform_(low, high)

    def _chance(self, share: float) -> Tensor:
        return torch.empty(self._batch, 1, 1, 1, device=self._device).bernoulli_(share)


def _blurred(images: Tensor) -> Tensor:
    return images.lerp(folded(images, 1, torch.add) / 9, 0.8)
