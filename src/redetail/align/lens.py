"""How much softer or sharper the input is than its reference. Like is compared only with like."""

from functools import cached_property

import torch
from torch import Tensor

from redetail.ops.resize import blur

PATCH = 12  # the side of the patches that are compared
SIGMAS = (0.55, 0.9, 1.5)  # in pixels of the input


class Lens:
    """Adds to an image a weighted sum of what each of a few blurs changes. A negative weight sharpens."""

    def __init__(self, weights: Tensor | None = None) -> None:
        self.weights = torch.zeros(len(SIGMAS)) if weights is None else weights

    def __call__(self, image: Tensor) -> Tensor:
        return image + _changes(image) @ self.weights

    def on_patches(self, patches: Tensor) -> Tensor:
        """Of flattened squares, [n, side²]."""
        return patches @ self._matrix if self.weights.any() else patches

    @cached_property
    def _matrix(self) -> Tensor:
        return self(torch.eye(PATCH**2).view(-1, PATCH, PATCH)).flatten(1)

    @classmethod
    def fitted(cls, seen: Tensor, own: Tensor, roots: Tensor) -> "Lens":
        """The one that best turns patches of the reference into the input's, each at an exposure of its own.

        `roots` are the square roots of the pixels' weights, and `own` has been multiplied by them.
        """
        changes = _changes(seen.view(-1, PATCH, PATCH)).flatten(1, 2) * roots[..., None]  # [n, k, blurs]
        seen, weights = seen * roots, torch.zeros(len(SIGMAS))
        for _ in range(3):
            # Whatever a change of exposure could explain is taken out first.
            now = seen + changes @ weights
            length = now.norm(dim=1, keepdim=True) + 1e-6
            direction = now / length
            along = (own * direction).sum(1, keepdim=True)
            error = own - along * direction
            slopes = changes - direction[..., None] * (direction[:, None] @ changes)
            # Patches that match well count most, so that what differs between two photos is not taken for blur.
            trust = (error.square().sum(1, keepdim=True) + 0.003 * along.square() + 1e-7).rsqrt()
            slopes, error = (slopes * (trust * along / length)[..., None]).flatten(0, 1), (error * trust).flatten()
            normal = slopes.T @ slopes
            ridge = 1e-5 * normal.trace() + 0.05
            weights = weights + torch.linalg.solve(
                normal + ridge * torch.eye(len(SIGMAS)), slopes.T @ error - ridge * weights
            )
        return cls(weights)


def _changes(image: Tensor) -> Tensor:
    return torch.stack([blur(image, sigma) - image for sigma in SIGMAS], -1)
