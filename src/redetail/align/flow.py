"""Where each place of the input lies in another frame of the same scene.

A search over turns and shifts in two thumbnails is refined from coarse to fine by Lucas and Kanade's method: first
one smooth motion for the whole frame, then what each neighbourhood adds to that, as far as its texture can tell.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from redetail.align.reference import Reference
from redetail.ops.resize import blur, resize

THUMBNAIL = 72  # the input's longest side in the search
ANGLES, ZOOMS = range(0, 360, 5), (1, 0.88, 1.14)
LEAST_LIKENESS = 0.3
CELL = 8  # pixels of a level that share one motion
SMALLEST = 24  # a picture with a shorter side holds too little to align
_SPREADS = ((4.0, 12.0), (1.3, 30.0))  # a neighbourhood's size in cells, and how firmly it is held to a wider one's


@dataclass(frozen=True)
class Flow:
    points: Tensor  # [2, rows, columns]: (x, y) in the frame, for places evenly spread from corner to corner
    size: tuple[int, int]  # the input's height and width

    def at(self, rows: Tensor, columns: Tensor) -> Tensor:
        """For places [N, H] and [N, W] in the input, which may lie outside it: [N, H, W, 2]."""
        y, x = torch.broadcast_tensors(rows[:, :, None] / self.size[0], columns[:, None] / self.size[1])
        unit = torch.stack([x, y], 3)
        inside = unit.clamp(0, 1)
        field = self.points.expand(len(rows), -1, -1, -1)
        found = F.grid_sample(field, 2 * inside - 1, align_corners=True).permute(0, 2, 3, 1)
        sides = torch.stack([self.points[:, 0, -1], self.points[:, -1, 0]]) - self.points[:, 0, 0]
        return found + (unit - inside) @ sides


def sampled(image: Tensor, points: Tensor, mode: str = "bilinear") -> Tensor:
    """[C, H, W] at points [N, h, w, 2], in its pixels: [N, C, h, w]."""
    grid = points * (2 / points.new_tensor(image.shape[:0:-1])) - 1
    return F.grid_sample(image.expand(len(points), -1, -1, -1), grid, mode, "border", align_corners=False)


def search(own: Reference, frame: Reference, zoom: float) -> tuple[float, Flow]:
    """The best turn and shift of a frame with about `zoom` pixels to one of the input's, and its correlation."""
    step = max(1, max(own.height, own.width) / THUMBNAIL)
    mine, theirs = _contrast(_reduced(own, step)), _contrast(_reduced(frame, step * zoom))
    reach = math.ceil(math.hypot(*mine.shape[1:]) / 2 * max(ZOOMS))
    size = [-(-(side + 2 * reach) // 16) * 16 for side in theirs.shape[1:]]
    line, middle = torch.arange(-reach, reach + 1.0), torch.tensor(mine.shape[:0:-1]) / 2
    offsets, spectrum = torch.stack(torch.meshgrid(line, line, indexing="xy"), 2), torch.fft.rfft2(theirs, size)
    radians = torch.tensor(ANGLES).deg2rad()
    turns = torch.stack([radians.cos(), -radians.sin(), radians.sin(), radians.cos()], 1).view(-1, 2, 2)
    best = -1.0, turns[0], middle
    for linear in (turns * factor for factor in ZOOMS):
        turned = sampled(F.pad(mine, (1, 1, 1, 1)), offsets @ linear.inverse().mT[:, None] + middle + 1)[:, 0]
        scores = torch.fft.irfft2(spectrum * torch.fft.rfft2(turned, size).conj(), size)
        scores /= turned.flatten(1).norm(dim=1)[:, None, None] * min(mine.norm(), theirs.norm()) + 1e-6
        which, y, x = torch.unravel_index(scores.argmax(), scores.shape)
        if (score := float(scores[which, y, x])) > best[0]:
            best = score, linear[which], torch.stack([(x + reach) % size[1], (y + reach) % size[0]]) + 0.5
    score, linear, centre = best
    corners = torch.tensor([[[-1.0, -1], [1, -1]], [[-1, 1], [1, 1]]]) * middle
    points = (corners @ linear.T + centre) * torch.tensor(
        [frame.width / theirs.shape[2], frame.height / theirs.shape[1]]
    )
    return score, Flow(points.permute(2, 0, 1), (own.height, own.width))


def refined(flow: Flow, own: Reference, frame: Reference, zoom: float, check_cancelled: Callable[[], None]) -> Flow:
    levels = max(0, round(math.log2(max(own.small.shape[1:]) / THUMBNAIL)))
    for level in range(levels, -1, -1):
        step = own.spacing * 2**level
        mine, theirs = _texture(_reduced(own, step)), _texture(_reduced(frame, step * zoom))
        to_level = torch.tensor([theirs.shape[2] / frame.width, theirs.shape[1] / frame.height])[:, None, None]
        height, width = mine.shape[1:]
        points = _resized(flow.points, -(-height // CELL) + 1, -(-width // CELL) + 1) * to_level
        for turn in range(8 if mine.numel() < 1e5 else 4 if mine.numel() < 1e6 else 2):
            check_cancelled()
            points = _stepped(points, mine, theirs, is_local=level < levels or turn > 4)
        flow = Flow(points / to_level, flow.size)
    return flow


def _stepped(points: Tensor, mine: Tensor, theirs: Tensor, is_local: bool) -> Tensor:
    firmness, pull = _normal_equations(points, mine, theirs)
    _, rows, columns = points.shape
    y, x = torch.meshgrid(torch.linspace(-1, 1, rows), torch.linspace(-1, 1, columns), indexing="ij")
    terms = torch.stack([torch.ones_like(x), x, y, x * x, x * y, y * y], 2)  # near enough to a homography
    places = points.permute(1, 2, 0).double()
    # The equations are along the input's axes, so they are turned to the frame's.
    axes = torch.stack([places[:, -1].mean(0) - places[:, 0].mean(0), places[-1].mean(0) - places[0].mean(0)], 1)
    inverse = torch.linalg.pinv(axes / torch.tensor(mine.shape[:0:-1]))
    firmness, terms = inverse.T @ firmness @ inverse, terms.double()
    wanted = firmness @ places[..., None] + inverse.T @ pull

    normal = torch.einsum("yxab,yxi,yxj->aibj", firmness + 1e-3 * torch.eye(2), terms, terms).reshape(12, 12)
    bending = torch.diag(torch.tensor([0, 0, 0, 2.0, 2, 2] * 2))
    right = torch.einsum("yxa,yxi->ai", wanted[..., 0] + 1e-3 * places, terms).reshape(12)
    smooth = terms @ torch.linalg.solve(normal + bending, right).view(2, 6).T
    left, own = wanted - firmness @ smooth[..., None], torch.zeros_like(wanted)
    for spread, hold in _SPREADS if is_local else ():
        near, near_left = (
            blur(z.permute(2, 3, 0, 1), spread).permute(2, 3, 0, 1) * 6 * spread**2 for z in (firmness, left)
        )
        own = torch.linalg.solve(near + hold * torch.eye(2), near_left + hold * own)
    return (smooth + own[..., 0]).permute(2, 0, 1).float()


def _normal_equations(points: Tensor, mine: Tensor, theirs: Tensor) -> tuple[Tensor, Tensor]:
    """For the pixels around each point, weighed by how well they agree: [rows, columns, 2, 2 and 1]."""
    (_, rows, columns), (_, height, width) = points.shape, mine.shape
    halves = _resized(points, height + 1, width + 1)
    places = ((halves[:, :-1, :-1] + halves[:, 1:, 1:]) / 2).permute(1, 2, 0)
    inside = ((places > 0) & (places < torch.tensor(theirs.shape[:0:-1]))).all(2)
    warped, own = sampled(theirs, places[None], "bicubic" if mine.numel() < 1e6 else "bilinear")[0, 0], mine[0]
    (down, across), error = (slope * inside for slope in torch.gradient((warped + own) / 2)), (own - warped) * inside
    products = across * across, across * down, down * down, across * error, down * error, error * error
    means = torch.cat([F.adaptive_avg_pool2d(x[None], (rows - 1, columns - 1)) for x in products]).double()
    typical = means[5][means[5] > 0].median().nan_to_num(0) + 1e-4
    # Neighbouring pixels share their errors, so a cell holds only a few independent ones.
    weighted = means[:5] * 6 * typical / (typical + means[5] / 2).square()
    xx, xy, yy, x, y = F.avg_pool2d(F.pad(weighted, (1, 1, 1, 1)), 2, 1)
    return torch.stack([xx, xy, xy, yy], 2).unflatten(2, (2, 2)), torch.stack([x, y], 2)[..., None]


def _resized(points: Tensor, rows: int, columns: int) -> Tensor:
    return F.interpolate(points[None], (rows, columns), mode="bilinear", align_corners=True)[0]


def _reduced(photo: Reference, step: float) -> Tensor:
    small, size = photo.small.float(), [max(2, round(side / step)) for side in (photo.height, photo.width)]
    return small if small.shape[1:] == tuple(size) else resize(small, *size)


def _texture(luma: Tensor) -> Tensor:
    band = blur(luma, 0.9) - blur(luma, 3.0)
    return band / (band.abs().mean() + 1e-6)


def _contrast(luma: Tensor) -> Tensor:
    """So that one bright edge cannot outvote the rest."""
    return torch.tanh(_texture(luma) / 1.5)
