"""Mirror padding, blurring, and cubic resizing as MATLAB's imresize does it."""

import torch
import torch.nn.functional as F
from torch import Tensor


def mirrored(positions: Tensor, length: int) -> Tensor:
    """Fold any position into 0..length-1, with the edge pixel repeated."""
    folded = positions % torch.full((), 2 * length, device=positions.device)
    return torch.minimum(folded, 2 * length - 1 - folded)


def mirror_to(image: Tensor, height: int, width: int) -> Tensor:
    """Extend the bottom and right of [..., H, W] by mirroring, as often as it takes."""
    for axis, size in ((-2, height), (-1, width)):
        image = image.index_select(axis, mirrored(torch.arange(size, device=image.device), image.shape[axis]))
    return image


def mirror_to_multiple(image: Tensor, multiple: int) -> Tensor:
    height, width = ((size + multiple - 1) // multiple * multiple for size in image.shape[-2:])
    return mirror_to(image, height, width)


def cubic(distance: Tensor) -> Tensor:
    """Keys' kernel with a = -0.5."""
    x = distance.abs()
    return torch.where(x <= 1, (1.5 * x - 2.5) * x * x + 1, ((-0.5 * x + 2.5) * x - 4) * x + 2) * (x < 2)


def resize_axis(image: Tensor, axis: int, size: int) -> Tensor:
    """Resize along one axis, with antialiasing and mirrored borders."""
    step = image.shape[axis] / size
    stretch = max(step, 1.0)
    centres = (_positions(0, size, image) + 0.5) * step - 0.5
    taps = (centres - 2 * stretch).ceil()[:, None] + _positions(0, int(4 * stretch) + 1, image)
    return _mix(image, axis, taps.long(), cubic((taps - centres[:, None]) / stretch))


def resize(image: Tensor, height: int, width: int) -> Tensor:
    return resize_axis(resize_axis(image, -2, height), -1, width)


def blur(image: Tensor, sigma: float) -> Tensor:
    """A Gaussian blur of [..., H, W] with mirrored borders."""
    reach = int(3 * sigma) + 1
    return filtered(image, torch.exp(-0.5 * (_positions(-reach, reach + 1, image) / sigma) ** 2))


def filtered(image: Tensor, kernel: Tensor) -> Tensor:
    """Apply an odd-sized kernel, scaled to sum to 1, along both axes."""
    for axis in (-2, -1):
        centres, offsets = (torch.arange(count, device=kernel.device) for count in (image.shape[axis], len(kernel)))
        taps = centres[:, None] + offsets - len(kernel) // 2
        image = _mix(image, axis, taps, kernel.expand_as(taps))
    return image


def _positions(start: int, stop: int, image: Tensor) -> Tensor:
    """On the image's device, so that nothing is uploaded; but MPS has no float64."""
    return torch.arange(start, stop, dtype=torch.float64, device="cpu" if image.is_mps else image.device)


def _mix(image: Tensor, axis: int, taps: Tensor, weights: Tensor) -> Tensor:
    """Each new position is a weighted mean of its taps: [positions, taps]."""
    lines = image.movedim(axis, 0)
    mixed = F.embedding_bag(
        mirrored(taps, len(lines)).to(image.device),
        lines.flatten(1).contiguous(),
        per_sample_weights=(weights / weights.sum(1, keepdim=True)).to(image),
        mode="sum",
    )
    return mixed.unflatten(1, lines.shape[1:]).movedim(0, axis)
