"""The ATD paper's pictures of the token dictionary, for any image."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from torch import Tensor

from redetail.errors import require
from redetail.networks.atd.layer import TDCA
from redetail.networks.base import Network
from redetail.ops.attention import category_groups, dictionary_scores
from redetail.ops.pixels import Pixels, to_pixels, to_tensor, with_channels
from redetail.ops.resize import mirror_to_multiple

LONGEST_SIDE = 768  # of a larger photo a part is drawn, since all of it is run in one piece

Drawings = dict[str, Pixels]  # by their names


@dataclass(frozen=True)
class Seen:
    """What one layer's dictionary attention was given and gave."""

    queries: Tensor  # [H, W, d_r]
    keys: Tensor  # [M, d_r]
    categories: Tensor  # [H, W]

    def shares(self) -> Tensor:
        return self.categories.flatten().bincount(minlength=len(self.keys)) / self.categories.numel()

    def largest_weights(self) -> Tensor:
        """Of each token's attention on the dictionary."""
        return torch.cat([dictionary_scores(rows, self.keys).softmax(-1).amax(-1) for rows in self.queries.split(32)])

    def evenness(self) -> float:
        """The entropy of the categories, where 1 is all entries used alike."""
        return float(torch.special.entr(self.shares()).sum()) / math.log(max(2, len(self.keys)))


def draw_dictionary(
    network: Network, pixels: Pixels, layer: int, entry: int | None, at: tuple[int, int] | None
) -> tuple[dict[str, object], Drawings]:
    """`at` is the (x, y) of the pixel whose group is drawn; by default, the middle."""
    x, y = at or (pixels.shape[1] // 2, pixels.shape[0] // 2)
    require(x < pixels.shape[1] and y < pixels.shape[0], f"{x},{y} lies outside the picture")
    top, left = (
        max(0, min(size - LONGEST_SIDE, middle - LONGEST_SIDE // 2))
        for size, middle in zip(pixels.shape, (y, x), strict=False)
    )
    image = to_tensor(pixels[top : top + LONGEST_SIDE, left : left + LONGEST_SIDE])
    layers = watch(network, with_channels(image, network.config.channels))
    require(layers, "this model has no token dictionary to draw")
    require(-len(layers) <= layer < len(layers), f"--layer must lie in 0..{len(layers) - 1}, not {layer}")
    chosen = layers[layer]
    entry = int(chosen.shares().argmax()) if entry is None else entry
    require(0 <= entry < len(chosen.keys), f"--entry must lie in 0..{len(chosen.keys) - 1}, not {entry}")
    padded_height = mirror_to_multiple(image, network.config.multiple).shape[1]

    def at_pixels(values: Tensor) -> Tensor:
        """A U-Net's lower levels, and a stem, have fewer tokens than pixels."""
        factor = padded_height // len(values)
        return values.repeat_interleave(factor, 0).repeat_interleave(factor, 1)[: image.shape[1], : image.shape[2]]

    def shown(members: Tensor) -> Pixels:
        return to_pixels(image.where(members, 0.85 + 0.15 * image))

    # Steps of the golden ratio keep neighbouring categories apart.
    drawings = {
        f"categories-layer-{number:02}": coloured(at_pixels(seen.categories) * 0.618034 % 1, "turbo")
        for number, seen in enumerate(layers)
    }
    name = f"layer-{layer % len(layers):02}"
    drawings[f"pixels-{name}-entry-{entry}"] = shown(at_pixels(chosen.categories) == entry)
    attention = torch.cat(
        [dictionary_scores(rows, chosen.keys).softmax(-1)[..., entry].clone() for rows in chosen.queries.split(32)]
    )
    drawings[f"attention-{name}-entry-{entry}"] = coloured(at_pixels(attention / attention.max()), "magma")
    if size := getattr(network.config, "group_size", 0):
        groups, places = category_groups(chosen.categories[None], size)
        group = at_pixels(places[0] // groups.shape[1])
        drawings[f"group-{name}-of-{x}-{y}"] = shown(group == group[y - top, x - left])
    weights = chosen.largest_weights()
    drawings[f"weights-{name}"] = _chart(lambda axes: _plot_weights(axes, weights))
    drawings["usage"] = _chart(lambda axes: _plot_usage(axes, layers))
    return {
        "region": f"{image.shape[2]}×{image.shape[1]} at {left},{top}",
        "layer": layer % len(layers),
        "entry": entry,
        "median largest weight": round(float(weights.median()), 3),
        "entries used": [int(seen.shares().count_nonzero()) for seen in layers],
        "evenness": [round(seen.evenness(), 2) for seen in layers],
    }, drawings


@torch.no_grad()
def watch(network: Network, image: Tensor) -> list[Seen]:
    layers = []

    def record(_tdca: TDCA, _inputs: object, results: tuple[Tensor, ...]) -> None:
        categories, queries, keys = (result[0].cpu() for result in results[1:])
        layers.append(Seen(queries, keys, categories))

    hooks = [module.register_forward_hook(record) for module in network.modules() if isinstance(module, TDCA)]
    try:
        network(image[None].to(next(network.parameters()).device))
    finally:
        for hook in hooks:
            hook.remove()
    return layers


def coloured(values: Tensor, colour_map: str) -> Pixels:
    pixels: Pixels = colormaps[colour_map](values.numpy(), bytes=True)[..., :3]
    return pixels


def _chart(plot: Callable[[Axes], None]) -> Pixels:
    canvas = FigureCanvasAgg(figure := Figure((7, 4), layout="constrained"))
    plot(figure.subplots())
    canvas.draw()  # type: ignore[no-untyped-call]
    return np.array(canvas.buffer_rgba())[..., :3]  # type: ignore[no-untyped-call]


def _plot_weights(axes: Axes, weights: Tensor) -> None:
    axes.hist(weights.flatten().numpy(), bins=50, range=(0, 1))
    axes.set(xlabel="A token's largest attention weight", ylabel="Tokens", title="How firmly tokens choose an entry")


def _plot_usage(axes: Axes, layers: list[Seen]) -> None:
    for number, seen in enumerate(layers):
        axes.plot(seen.shares().sort(descending=True).values, color=colormaps["viridis"](number / len(layers)))
    title = "Use of the dictionary; later layers are lighter"
    axes.set(xlabel="Entries, most used first", ylabel="Share of tokens", title=title)
