"""Where each place of the input lies in another frame of the same scene.

One patch's match is too noisy to merge by, and a flat patch has none. So one smooth motion is fitted to all the cells,
and each neighbourhood adds to that as far as its texture can tell.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from redetail.align.pyramid import determinants
from redetail.ops.resize import blur

_SPREADS = ((4.0, 8.0), (1.3, 20.0))  # a neighbourhood's size in cells, and how firmly it is held to a wider one's


@dataclass(frozen=True)
class Flow:
    points: Tensor  # [2, rows, columns]: (x, y) in the frame, for the centre of each cell
    stride: int  # of the cells, in pixels of the input

    @classmethod
    def fitted(cls, places: Tensor, firmness: Tensor, linear: Tensor, stride: int) -> "Flow":
        """To `places` [rows, columns, 2] in the frame, each as sure as its `firmness` [rows, columns, 2, 2] says.

        That is along the input's axes, which `linear` takes to the frame's.
        """
        y, x = torch.meshgrid(*(torch.linspace(-1, 1, count).double() for count in places.shape[:2]), indexing="ij")
        terms = torch.stack([torch.ones_like(x), x, y, x * x, x * y, y * y], 2)  # near enough to a homography
        places, firmness = linear.double().inverse() @ places.double()[..., None], firmness.double()
        held = firmness + 1e-4 * torch.eye(2)
        normal = torch.einsum("yxab,yxi,yxj->aibj", held, terms, terms).reshape(12, 12)
        right = torch.einsum("yxa,yxi->ai", (held @ places)[..., 0], terms).reshape(12)
        bending = torch.diag(torch.tensor([0, 0, 0, 1.0, 1, 1] * 2))
        smooth = (terms @ torch.linalg.solve(normal + bending, right).view(2, 6).T)[..., None]
        pull, own = firmness @ (places - smooth), torch.zeros_like(smooth)
        for spread, hold in _SPREADS:
            near, near_pull = (
                blur(z.permute(2, 3, 0, 1), spread).permute(2, 3, 0, 1) * 6 * spread**2 for z in (firmness, pull)
            )
            own = torch.linalg.solve(near + hold * torch.eye(2), near_pull + hold * own)
        return cls((linear @ (smooth + own).float())[..., 0].permute(2, 0, 1), stride)

    @cached_property
    def linear(self) -> Tensor:
        """The turn and zoom of the whole: [2, 2]."""
        return torch.stack([self.points.diff(dim=axis).mean((1, 2)) for axis in (2, 1)], 1) / self.stride

    @property
    def zoom(self) -> float:
        """How many of the frame's pixels one pixel of the input spans."""
        return float(determinants(self.linear).abs().sqrt())

    def at(self, rows: Tensor, columns: Tensor) -> Tensor:
        """For places [N, H] and [N, W] in the input, which may lie outside it: [N, H, W, 2]."""
        span = self.stride * (torch.tensor(self.points.shape[:0:-1]) - 1)
        places = torch.stack(torch.broadcast_tensors(columns[:, None], rows[:, :, None]), 3) - self.stride / 2
        inside = places.clamp(min=0).minimum(span)
        found = F.grid_sample(self.points.expand(len(rows), -1, -1, -1), 2 * inside / span - 1, align_corners=True)
        return found.permute(0, 2, 3, 1) + (places - inside) @ self.linear.T
