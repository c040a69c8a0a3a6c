"""The input's patches, and how well an affine map into the reference explains each.

An affine [2, 3] takes (x, y, 1), measured from its cell's centre in input pixels, to the reference's pixels.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from redetail.align.lens import PATCH, Lens
from redetail.align.pyramid import Pyramid, determinants, texture

STRIDE = 4
_FLAT = (0.4 / 255) ** 2  # the variance below which a patch says nothing
_CHUNK = 2048  # cells at a time


def square_offsets(side: int, spacing: float = 1.0) -> Tensor:
    """(x, y, 1) for a square of points around the origin: [side², 3]."""
    line = (torch.arange(side) - (side - 1) / 2) * spacing
    y, x = torch.meshgrid(line, line, indexing="ij")
    return torch.stack([x.flatten(), y.flatten(), torch.ones(side * side)], 1)


def moved(affines: Tensor, by: Tensor) -> Tensor:
    """The same maps, for centres that lie `by` [..., 2] further on."""
    linear = affines[..., :2]
    return torch.cat([linear, affines[..., 2:] + (linear * by[..., None, :]).sum(-1, keepdim=True)], -1)


class Cells:
    def __init__(self, luma: Tensor, stride: int = STRIDE) -> None:
        self.texture, self.stride = texture(luma), stride
        self.rows, self.columns = (-(-size // stride) for size in luma.shape[1:])
        self.index = torch.arange(self.rows * self.columns)
        self.centres = (torch.stack([self.index % self.columns, self.index // self.columns], 1) + 0.5) * stride
        self._offsets = square_offsets(PATCH)
        window = torch.exp(-self._offsets[:, :2].square().sum(1) / (2 * 3.5**2))
        # Texture, its two slopes, and where the image is: [4, rows, columns, PATCH, PATCH], as a view.
        planes = torch.cat([self.texture, _slope(self.texture), _slope(self.texture.mT).mT, torch.ones_like(luma)])
        bottom, right = (-size % stride for size in luma.shape[1:])
        edge = (PATCH - stride) // 2
        self._patches = (
            F.pad(planes, (edge, edge + right, edge, edge + bottom)).unfold(1, PATCH, stride).unfold(2, PATCH, stride)
        )
        self._roots = (self._patches[3].reshape(-1, PATCH**2) * (window / window.sum())).sqrt()
        self._own = self._patches[0].reshape(-1, PATCH**2) * self._roots
        self.variance = self._own.square().sum(1)
        slopes = self._patches[1:3].reshape(2, -1, PATCH**2).transpose(0, 1) * self._roots[:, None]
        self.structure = slopes @ slopes.mT  # how firmly a patch fixes its place in each direction: [n, 2, 2]

    def fit_lens(self, reference: Pyramid, affines: Tensor, which: Tensor) -> Lens:
        return Lens.fitted(reference.read_texture(affines, self._offsets), self._own[which], self._roots[which])

    def compare(self, reference: Pyramid, lens: Lens, affines: Tensor, which: Tensor) -> tuple[Tensor, Tensor]:
        """For the cells `which`: the correlation with the reference, and the gain that matches their contrast."""
        scores, gains = [], []
        for maps, cells in zip(affines.split(_CHUNK), which.split(_CHUNK), strict=True):
            seen = lens.on_patches(reference.read_texture(maps, self._offsets)) * self._roots[cells]
            own_variance, seen_variance = self.variance[cells] + _FLAT, seen.square().sum(1) + _FLAT
            scores.append((seen * self._own[cells]).sum(1) / (own_variance * seen_variance).sqrt())
            gains.append((own_variance / seen_variance).sqrt())
        gain = torch.cat(gains)
        # Exposure may differ, but a faint pattern is no match for a strong one.
        penalty = 0.2 * (gain.log().abs() - 0.7).clamp(min=0)
        return torch.where(_plausible(affines), torch.cat(scores) - penalty, -1), gain

    def refine(self, reference: Pyramid, lens: Lens, affines: Tensor, which: Tensor) -> Tensor:
        """One inverse-compositional Gauss-Newton step for each map (Baker and Matthews, 2004)."""
        refined = []
        for maps, cells in zip(affines.split(_CHUNK), which.split(_CHUNK), strict=True):
            roots, variance = self._roots[cells], self.variance[cells] + _FLAT
            seen = lens.on_patches(reference.read_texture(maps, self._offsets)) * roots
            error = seen * (variance / (seen.square().sum(1) + _FLAT)).sqrt()[:, None] - self._own[cells]
            slopes = self._patches[1:3, cells // self.columns, cells % self.columns].flatten(2).transpose(0, 1)
            jacobian = ((slopes * roots[:, None])[:, :, None] * self._offsets.T).flatten(1, 2)  # [n, 6, k]
            # Along a plain edge nothing fixes the map, least of all its shape, so both are held back.
            damping = variance[:, None] * torch.tensor([3.0, 3.0, 0.03] * 2)
            step = torch.linalg.solve(jacobian @ jacobian.mT + damping.diag_embed(), jacobian @ error[..., None])
            refined.append(maps - maps[:, :, :2] @ step.view(-1, 2, 3).clamp(-1, 1))
        return torch.cat(refined)


def _slope(image: Tensor) -> Tensor:
    x = F.pad(image, (2, 2), mode="replicate")
    return (8 * (x[..., 3:-1] - x[..., 1:-3]) - (x[..., 4:] - x[..., :-4])) / 11


def _plausible(affines: Tensor) -> Tensor:
    """Not mirrored, and not squashed by more than about 2.6 to 1."""
    return affines[..., :2].square().sum((-1, -2)) < 3 * determinants(affines)
