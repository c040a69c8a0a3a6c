"""Holds an engine's layer to the plain one, on this machine, for `redetail doctor` and for a GPU's first use."""

import copy
import time
from typing import Any

import torch
from torch import Tensor

from redetail.backends.base import Backend, plain_class
from redetail.backends.swapping import prepare
from redetail.backends.whole import without_tf32
from redetail.networks.atd.layer import Layer
from redetail.ops.attention import dictionary_scores

CHECKED_SIDE = 16
TIMED_RUNS = 5


def tolerance(backend: Backend) -> float:
    return 1e-3 if backend.precision == "fp32" else 0.05


def disagreement(layer: Layer, backend: Backend, gradients: bool = False) -> float:
    """The worst relative error of a layer with these sizes and seeded weights. It is NaN if any number is."""
    plain = _seeded_twin(layer)
    x, dictionary = _inputs(plain, CHECKED_SIDE)
    with without_tf32(x.device), torch.set_grad_enabled(gradients):
        wanted = _results(plain, torch.float32, x, dictionary)
        found = _results(prepare(plain, backend), backend.dtype, x, dictionary)
    return torch.stack([(a - b).norm() / b.norm() for a, b in zip(found, wanted, strict=True)]).max().item()


@torch.no_grad()
def seconds(layer: Layer, backend: Backend, side: int) -> float:
    """The best of a few runs, on a map of about `side`²."""
    twin = _seeded_twin(layer)
    x, dictionary = _inputs(twin, side)
    prepare(twin, backend)
    times = []
    for _ in range(TIMED_RUNS):
        started = time.perf_counter()
        _results(twin, backend.dtype, x, dictionary)[0].sum().item()
        times.append(time.perf_counter() - started)
    return min(times)


@torch.no_grad()
def _seeded_twin(layer: Layer) -> Layer:
    """Every branch is loud in it, whatever the user's weights are."""
    twin, generator = copy.deepcopy(layer).requires_grad_(True), torch.Generator().manual_seed(0)
    for module in twin.modules():
        module.__class__ = plain_class(module)
    for name, parameter in twin.named_parameters():
        noise = torch.randn(parameter.shape, generator=generator, dtype=torch.float32, device="cpu")
        if name.endswith("log_scale"):
            parameter.fill_(-2)
        elif parameter.ndim > 1:
            parameter.copy_(noise * parameter[0].numel() ** -0.5 * (1.5 if name == "qkv.weight" else 1))
        else:
            parameter.copy_(0.2 * noise + (0 if name.endswith("bias") else 0.7))
    return twin


@torch.no_grad()
def _inputs(layer: Any, side: int) -> tuple[Tensor, Tensor]:
    """No token lies near a tie between two categories, where rounding alone would move it to another group."""
    window, (width,), device = layer.swmsa.attention.side, layer.norm.normalized_shape, layer.norm.weight.device
    height, generator = side + -side % window, torch.Generator().manual_seed(0)
    count, entries = height * (height + window), layer.acmsa.attention.entries
    dictionary, x = (
        torch.randn(1, rows, width, generator=generator, dtype=torch.float32, device="cpu").to(device)
        for rows in (entries, 2 * CHECKED_SIDE**2)
    )
    with torch.autocast(device.type, enabled=False):
        best = dictionary_scores(layer.tdca.query(layer.norm(x)), layer.tdca.keys(dictionary))[0].topk(min(2, entries))
    clear = (best.values[:, 0] - best.values[:, -1]).topk(CHECKED_SIDE**2 // 2).indices
    chosen = clear[torch.randint(len(clear), (count,), generator=generator, device="cpu").to(device)]
    return x[:, chosen].view(1, height, -1, width), dictionary


def _results(layer: Layer, dtype: torch.dtype, x: Tensor, dictionary: Tensor) -> list[Tensor]:
    """What the layer adds to the map, the next dictionary and, if they are on, the matrices' gradients."""
    inputs = [tensor.detach().requires_grad_(torch.is_grad_enabled()) for tensor in (x, dictionary)]
    with torch.autocast(x.device.type, dtype, enabled=dtype != torch.float32):
        y, dictionary = layer(*inputs)
    results = [y - inputs[0], dictionary]
    if torch.is_grad_enabled():
        matrices = [parameter for parameter in layer.parameters() if parameter.ndim > 1 and parameter.numel() > 1]
        results += torch.autograd.grad(results[0].square().sum() + dictionary.square().sum(), [*inputs, *matrices])
    return results
