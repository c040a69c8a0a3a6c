"""Groups of tokens that share a category."""

import torch
from torch import Tensor


def category_groups(categories: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Sort each image's tokens by category and cut the list into equal groups (Eq. 14).

    Returns token numbers [groups, g], and each token's place in them. The tokens that fill up a short last
    group appear twice; their place is the first.
    """
    batch, count = categories.flatten(1).shape
    size = min(size, count)
    order = categories.flatten(1).sort(stable=True).indices
    filled = torch.cat([order, order[:, count - (-count % size) :]], 1)
    image = torch.arange(batch, device=order.device)[:, None]
    places = torch.empty_like(order).scatter_(1, order, torch.arange(count, device=order.device).expand_as(order))
    return (filled + image * count).view(-1, size), (places + image * filled.shape[1]).flatten()
