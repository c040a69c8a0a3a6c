"""Moves a row of tiles to a device and back, once each way, and as integers if its pixels are integers."""

import numpy as np
import torch
from numpy.typing import DTypeLike
from torch import Tensor

from redetail.ops.pixels import Pixels, peak

# Torch can do little with uint16, so those bits travel as int16.
_CARRIERS = {"uint8": torch.uint8, "uint16": torch.int16}


class Upload:
    def __init__(self, pixels: Pixels, device: torch.device) -> None:
        self._peak = peak(pixels.dtype)
        own = np.array(pixels, pixels.dtype.name if self._peak > 1 else np.float32, order="C")
        self._levels = torch.from_numpy(own.view(np.int16) if own.dtype == np.uint16 else own).to(device)

    def image(self, columns: slice) -> Tensor:
        """[C, H, W] in 0..1."""
        levels = self._levels[:, columns].permute(2, 0, 1)
        if levels.dtype == torch.int16:
            levels = levels.int() & 0xFFFF
        return levels.to(torch.float32, copy=True, memory_format=torch.contiguous_format).div_(self._peak)


class Download:
    """Filled from left to right."""

    def __init__(self, shape: tuple[int, int, int], dtype: DTypeLike, device: torch.device) -> None:
        self._dtype, self._filled = np.dtype(dtype), 0
        carrier = _CARRIERS.get(self._dtype.name, torch.float32)
        self._parcel = torch.empty(shape[0] * shape[1] * shape[2] + 1, dtype=carrier, device=device)
        self._levels = self._parcel[:-1].view(shape)

    def append(self, image: Tensor) -> None:
        """`image` is [C, H, W], and is used up."""
        image.clamp_(0, 1)
        if self._dtype.kind == "u":
            image = image.mul_(peak(self._dtype)).round_()
        columns = slice(self._filled, self._filled + image.shape[2])
        for index, plane in enumerate(image):  # on a CPU, twice as quick as all planes at once
            self._levels[:, columns, index] = plane.int() if self._levels.dtype == torch.int16 else plane
        self._filled = columns.stop

    def fetch(self, flag: Tensor) -> tuple[Pixels, bool]:
        """The pixels, and the value of `flag`, which travels with them."""
        self._parcel[-1] = flag
        parcel = self._parcel.cpu().numpy()
        pixels = parcel[:-1].reshape(self._levels.shape)
        pixels = pixels.view(np.uint16) if pixels.dtype == np.int16 else pixels
        return pixels.astype(self._dtype, copy=False), bool(parcel[-1])
