"""The geometry of plain and shifted windows."""

import torch
from torch import Tensor

WRAP_PENALTY = -100.0


def relative_positions(side: int, device: torch.device | None = None) -> Tensor:
    """The bias table's row for each pair in a window: [query, key]."""
    position = torch.arange(side * side, device=device)
    y, x = position // side, position % side
    return (y[:, None] - y + side - 1) * (2 * side - 1) + (x[:, None] - x + side - 1)


def partition(x: Tensor, side: int) -> Tensor:
    """[B, H, W, C] -> [B, rows of windows, columns of windows, side², C]"""
    return x.unflatten(1, (-1, side)).unflatten(3, (-1, side)).transpose(2, 3).flatten(3, 4)


def wrap_mask(side: int, shift: int, last_row: bool, last_column: bool, device: torch.device) -> Tensor:
    """The penalty for pairs that only the wrap-around brought together: [query, key]."""
    wrapped = (torch.arange(side, device=device) >= side - shift).long()
    region = (2 * last_row * wrapped[:, None] + last_column * wrapped).flatten()
    return (region[:, None] != region) * WRAP_PENALTY


def window_sets(shape: torch.Size, side: int, shift: int, bias: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Token numbers [windows, side²] with their bias. Only the last row and column of windows need a mask."""
    batch, height, width, _ = shape
    tokens = torch.arange(batch * height * width, device=bias.device).view(batch, height, width, 1)
    windows = partition(tokens.roll((-shift, -shift), (1, 2)), side).squeeze(-1)
    if not shift:
        return [(windows.flatten(0, 2), bias)]
    parts = {False: slice(-1), True: slice(-1, None)}
    return [
        (windows[:, rows, columns].flatten(0, 2), bias + wrap_mask(side, shift, last_row, last_column, bias.device))
        for last_row, rows in parts.items()
        for last_column, columns in parts.items()
    ]
